// What a thread or a device did during the current step, in case that step is kept as a picture.
#pragma once

#include <algorithm>
#include <vector>

#include "../model/events.hpp"
#include "../model/summary.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

class sketch {
 public:
  /// The value from the last end until `end`.
  void extend(nanos end, int32_t value) {
    if (!pieces_.empty() && pieces_.back().value == value) {
      pieces_.back().end = end;
    } else if (pieces_.size() < most_kept) {
      push(pieces_, {end, value});
    } else {
      pieces_.back() = {end, unknown};
    }
  }

  void clear() { pieces_.clear(); }

  /// With times from the start of `span`.
  [[gnu::cold]] track draw(interval span) const {
    const nanos slice = pieces_.size() <= most_drawn ? 0 : (span.end - span.start) / slices + 1;
    track drawn;
    std::vector<piece> shares;  // Of the current slice, with lengths for ends.
    nanos at = span.start;
    nanos slice_end = slice == 0 ? at : at + slice;
    for (const piece& next : pieces_) {
      while (at < std::min(next.end, span.end)) {
        const nanos until = std::min({next.end, span.end, slice == 0 ? never : slice_end});
        auto share = std::find_if(shares.begin(), shares.end(),
                                  [&](const piece& known) { return known.value == next.value; });
        if (share == shares.end())
          share = shares.size() < most_in_slice ? shares.insert(share, {0, next.value}) : share - 1;
        share->end += until - at;
        at = until;
        if (at < slice_end && at < span.end) continue;
        append(shares, drawn);
        slice_end += slice;
      }
    }
    append(shares, drawn);
    return drawn;
  }

 private:
  static constexpr size_t most_kept = size_t{1} << 14;
  static constexpr size_t most_drawn = 400;
  static constexpr nanos slices = 160;
  static constexpr size_t most_in_slice = 6;
  static constexpr int32_t unknown = -1;

  struct piece {
    nanos end;
    int32_t value;
  };

  static void append(std::vector<piece>& shares, track& drawn) {
    for (const piece& share : shares) {
      if (drawn.values.empty() || drawn.values.back() != share.value) {
        drawn.values.push_back(share.value);
        drawn.ends_ns.push_back(drawn.ends_ns.empty() ? 0 : drawn.ends_ns.back());
      }
      drawn.ends_ns.back() += share.end;
    }
    shares.clear();
  }

  std::vector<piece> pieces_;
};

}  // namespace idlescope::detail
#pragma GCC visibility pop

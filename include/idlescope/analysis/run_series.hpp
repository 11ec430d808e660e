// Running totals at evenly spaced times. The spacing doubles as the run grows.
#pragma once

#include <utility>
#include <vector>

#include "ledger.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

class run_series {
 public:
  void begin_at(nanos time) { next_ = time + width_; }
  /// The last bin is then closed by hand, however short it is.
  void end_at(nanos time) { end_ = time; }
  nanos next_time() const { return next_ < end_ ? next_ : never; }

  void add(ledger_row totals) {
    totals_.push_back(std::move(totals));
    if (totals_.size() == most_bins && next_ < end_) {
      for (size_t i = 0; i < most_bins / 2; ++i) totals_[i] = std::move(totals_[2 * i + 1]);
      totals_.resize(most_bins / 2);
      width_ *= 2;
    }
    next_ += width_;
  }

  void add_device() {
    for (ledger_row& row : totals_) row.devices.push_back(row.devices[0]);
  }

  nanos bin_width() const { return width_; }
  const std::vector<ledger_row>& totals() const { return totals_; }

 private:
  static constexpr size_t most_bins = 128;

  std::vector<ledger_row> totals_;
  nanos width_ = 100 * microsecond;
  nanos next_ = never, end_ = never;
};

}  // namespace idlescope::detail
#pragma GCC visibility pop

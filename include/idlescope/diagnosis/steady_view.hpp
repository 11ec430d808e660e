// The steady part of a run, in the terms that findings are worded in.
#pragma once

#include <string>

#include "../model/wording.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

struct steady_view {
  const summary& run;
  gpu_tally gpu;
  nanos left_out;  ///< Rest, and the time before the device's first operation.
  nanos judged;    ///< What shares are shares of.
  int64_t steps;

  explicit steady_view(const summary& whole)
      : run(whole),
        gpu(whole.steady.gpu.value_or(gpu_tally{})),
        left_out(gpu[gpu_figure::rest] + gpu[gpu_figure::startup] - gpu[gpu_figure::loading]),
        judged(gpu.measured() - left_out),
        steps(whole.steps ? whole.steps->steady.count : 0) {}

  double share(nanos time) const { return ratio(time, judged); }

  /// "68% of each step", or of the run.
  std::string of_each(nanos time) const {
    return percent(share(time)) + (steps > 0 ? " of each step" : " of the run");
  }

  /// The mean step or, without steps, all the judged time.
  nanos cycle() const {
    return (judged + gpu[gpu_figure::unmeasured]) / std::max<int64_t>(steps, 1);
  }

  /// "68.0 ms a step", for time that was measured on the GPU.
  std::string per_step(nanos time) const {
    return duration(scaled(cycle(), share(time))) + (steps > 0 ? " a step" : "");
  }

  /// "12 kernels a step".
  std::string rate(int64_t count, const char* noun) const {
    if (steps == 0) return counted(count, noun);
    const double each = ratio(count, steps);
    if (each < 9.5 && count % steps != 0)
      return say("{} {}s a step", {decimal(each, each < 1 ? 2 : 1), noun});
    return counted((count + steps / 2) / steps, noun) + " a step";
  }

  best_case gain(nanos saved) const {
    const nanos after = std::max<nanos>(scaled(cycle(), 1 - share(saved)), 1);
    return {cycle(), after, ratio(cycle(), after)};
  }

  /// The row with the most of something; null if no row has any.
  const region_share* most(int64_t (*amount)(const region_share&)) const {
    const region_share* best = nullptr;
    for (const region_share& row : run.steady.regions) {
      if (row.gpu && amount(row) > (best != nullptr ? amount(*best) : 0)) best = &row;
    }
    return best;
  }

  template <gpu_figure Figure>
  const region_share* most() const {
    return most([](const region_share& row) { return row.gpu.value_or(gpu_tally{})[Figure]; });
  }

  /// How often the loop's thread was on a CPU in a region, if it was sampled there often enough.
  std::optional<double> on_cpu(const std::string& region) const {
    const region_summary* found = region.empty() ? &run.outside : nullptr;
    for (const region_summary& known : run.regions) {
      if (known.samples > 0 && joined(known.path, "/") == region) found = &known;
    }
    if (found == nullptr || found->samples < 8) return std::nullopt;
    return ratio(found->running_samples, found->samples);
  }

  /// Bytes and time of the copies in one direction, over the whole run.
  copy_summary copies(std::string_view direction) const {
    copy_summary total;
    if (!run.work) return total;
    for (const copy_summary& copy : run.work->copies) {
      if (copy.direction != direction) continue;
      total.count += copy.count;
      total.bytes += copy.bytes;
    }
    return total;
  }
};

[[gnu::noinline]] inline void add_evidence(finding& found, std::string_view pattern,
                                           std::initializer_list<std::string_view> parts = {}) {
  found.evidence.push_back(say(pattern, parts));
}

}  // namespace idlescope::detail
#pragma GCC visibility pop

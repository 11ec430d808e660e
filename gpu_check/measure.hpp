// Runs steps whose busy time and stall are known, and prints what idlescope measured beside the
// truth, as one line of JSON.
#pragma once

#include <functional>
#include <idlescope/idlescope.hpp>

#include "../examples/known_work.hpp"

namespace known {

using clock_type = std::chrono::steady_clock;

struct truth {
  duration busy{}, stall{};
  duration launched{};  ///< By the region "work".
};

/// Waits for data, and returns the part of the wait that came after `busy_until`.
inline duration wait_for_data(duration length, clock_type::time_point busy_until) {
  IDLESCOPE_DATA("wait");
  const auto start = clock_type::now();
  sleep(length);
  return std::max<duration>(clock_type::now() - std::max(start, busy_until), {});
}

inline void measure(const char* name, const std::function<truth()>& step) {
  step();
  check(cudaDeviceSynchronize());
  const idlescope::summary before = idlescope::snapshot();
  truth total;
  for (int i = 0; i < 20; ++i) {
    IDLESCOPE_STEP("step");
    const truth one = step();
    total = {total.busy + one.busy, total.stall + one.stall, total.launched + one.launched};
    check(cudaDeviceSynchronize());
  }
  sleep(5ms);
  const idlescope::summary run = idlescope::snapshot().since(before);
  long long launched = 0;
  for (const idlescope::region_summary& region : run.regions) {
    if (region.path == std::vector<std::string>{"step", "work"})
      launched = region.launched_ns.value_or(0);
  }
  if (run.devices.empty()) {
    std::fprintf(stderr, "no GPU figures: %s\n", run.gpu.reason.c_str());
    std::exit(1);
  }
  const idlescope::device_summary& device = run.devices[0];
  std::printf(
      R"({"case": "%s", "wall": %lld, "busy": [%lld, %lld], "stall": [%lld, %lld], "launched": [%lld, %lld]})"
      "\n",
      name, static_cast<long long>(run.wall_ns), static_cast<long long>(device.busy_ns),
      static_cast<long long>(total.busy.count()), static_cast<long long>(device.idle.data),
      static_cast<long long>(total.stall.count()), launched,
      static_cast<long long>(total.launched.count()));
}

#ifdef CUDART_VERSION
/// A step that gives a library's kernels to the default stream. Their lengths are not known
/// beforehand, so events time them; they must be long enough to keep the queue from running dry.
inline truth timed_by_events(const std::function<void()>& launches) {
  cudaEvent_t start = nullptr, end = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
  {
    IDLESCOPE("work");
    check(cudaEventRecord(start));
    launches();
    check(cudaEventRecord(end));
  }
  check(cudaEventSynchronize(end));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start, end));
  const duration busy(static_cast<long long>(milliseconds * 1e6));
  return {busy, wait_for_data(10ms, {}), busy};
}
#endif

}  // namespace known

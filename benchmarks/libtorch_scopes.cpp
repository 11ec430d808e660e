// The peer: libtorch's user scopes, with its profiler off or on:
//   libtorch_scopes off|on COUNT
#include <ATen/record_function.h>
#include <torch/csrc/autograd/profiler_kineto.h>

#include "timing.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  namespace kineto = torch::autograd::profiler;
  if (argc != 3) return 2;
  const bool on = argv[1] == std::string("on");
  if (on) {
    const kineto::ProfilerConfig config(kineto::ProfilerState::KINETO);
    kineto::prepareProfiler(config, {kineto::ActivityType::CPU});
    kineto::enableProfiler(config, {kineto::ActivityType::CPU});
  }
  bench::time_scopes(std::stoll(argv[2]), 10, [](int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      RECORD_USER_SCOPE("region");
    }
  });
  const bench::nanos stop = bench::monotonic_now();
  if (on) kineto::disableProfiler();
  bench::print("exit_ms", bench::each(bench::monotonic_now() - stop, bench::millisecond));
  bench::print_peak_memory();
}

// Runs kernels and waits of known length, and prints what idlescope measured beside the truth, one
// line of JSON a case. The truth comes from the kernels' own lengths and the host's clock.
#include <functional>
#include <idlescope/idlescope.hpp>

#include "../examples/known_work.hpp"

#ifdef __CUDACC__
#include <cublas_v2.h>
#endif

namespace {

using namespace known;
using clock_type = std::chrono::steady_clock;

constexpr int steps = 20;
constexpr duration kernel = 10ms;

struct truth {
  duration busy{}, stall{};
  duration launched{};  ///< By the region "work".
};

/// Waits for data, and returns the part of the wait that came after `busy_until`.
duration wait_for_data(duration length, clock_type::time_point busy_until) {
  IDLESCOPE_DATA("wait");
  const auto start = clock_type::now();
  sleep(length);
  return std::max<duration>(clock_type::now() - std::max(start, busy_until), {});
}

/// Launches on an idle GPU, and returns when that work will end.
clock_type::time_point work(const std::function<void()>& launches, duration length) {
  IDLESCOPE("work");
  launches();
  return clock_type::now() + length;
}

void measure(const char* name, const std::function<truth()>& step) {
  step();
  check(cudaDeviceSynchronize());
  const idlescope::summary before = idlescope::snapshot();
  truth total;
  for (int i = 0; i < steps; ++i) {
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

/// A step whose kernels keep the GPU busy for `length`, with a wait that begins as they do.
std::function<truth()> step_of(const std::function<void()>& launches, duration length,
                               duration wait) {
  return [=] { return truth{length, wait_for_data(wait, work(launches, length)), length}; };
}

#ifdef __CUDACC__
/// A product's length is not known beforehand, so events time it.
truth cublas_step() {
  constexpr int size = 4096;
  static auto* const matrices = static_cast<float*>(device_memory(sizeof(float) * 2 * size * size));
  static cublasHandle_t blas = nullptr;
  static cudaEvent_t start = nullptr, end = nullptr;
  if (blas == nullptr) {
    cublasCreate(&blas);
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
  }
  {
    IDLESCOPE("work");
    launch(2ms);  // Keeps the GPU busy while the rest is queued.
    check(cudaEventRecord(start));
    const float one = 1, zero = 0;
    for (int i = 0; i < 4; ++i) {
      cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, size, size, size, &one, matrices, size, matrices,
                  size, &zero, matrices + size * size, size);
    }
    check(cudaEventRecord(end));
  }
  check(cudaEventSynchronize(end));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start, end));
  const duration busy = 2ms + duration(static_cast<long long>(milliseconds * 1e6));
  return {busy, wait_for_data(5ms, {}), busy};
}
#endif

}  // namespace

int main() {
  idlescope::start();
  cudaStream_t first = new_stream(), second = new_stream();
  cudaGraphExec_t graph = graph_of(10, kernel / 10, first);
  const auto one_kernel = [] { launch(kernel); };
  measure("hidden", step_of(one_kernel, kernel, kernel / 2));
  measure("partly hidden", step_of(one_kernel, kernel, 2 * kernel));
  measure("exposed", [&] {
    const duration stall = wait_for_data(kernel, {});
    work(one_kernel, kernel);
    return truth{kernel, stall, kernel};
  });
  measure("two streams", step_of(
                             [&] {
                               launch(kernel / 2, first);
                               launch(kernel, second);
                             },
                             kernel, 2 * kernel));
  measure("graph", step_of([&] { check(cudaGraphLaunch(graph, first)); }, kernel, 2 * kernel));
  measure("helper thread", [&] {
    clock_type::time_point end;
    {
      IDLESCOPE("work");
      std::thread([&] {
        launch(kernel);
        end = clock_type::now() + kernel;
      }).join();
    }
    return truth{kernel, wait_for_data(2 * kernel, end), kernel};
  });
#ifdef __CUDACC__
  measure("cuBLAS", cublas_step);
#endif
}

// Nanoseconds for one pass of a launch-bound loop, under one way of tracing:
//   launch_cost none | kernels | all_calls | deny_list | callbacks | idlescope
// "deny_list" and "callbacks" are the two ways of tying a kernel to its thread.
#include <algorithm>
#include <idlescope/idlescope.hpp>

#include "../examples/known_work.hpp"
#include "bare_client.hpp"

namespace {

using namespace std::chrono_literals;
using namespace idlescope::detail;

/// Does the least that a callback would have to: a clock read and a store, on entry and on exit.
void note_call(void* /*user*/, int /*domain*/, uint32_t function, const void* /*data*/) {
  static thread_local volatile uint64_t ring[256];
  ring[function % 256] = read_counter() + ring[0];
}

void trace_with(const std::string& way) {
  if (way == "idlescope") return idlescope::start();
  if (way == "none") return;
  bare::attach({cupti::kernel_kind, cupti::memcpy_kind, cupti::memset_kind}, note_call);
  if (way == "all_calls" || way == "deny_list") {
    for (const uint32_t kind : {cupti::runtime_kind, cupti::driver_kind})
      bare::require(bare::api.enable(kind), "enabling calls");
  }
  bare::for_each_function([&](int domain, uint32_t id, const char* name) {
    const call_traits traits = classify_call(name);
    if (way == "callbacks" &&
        (traits.role != call_role::none || traits.waits_for != call_class::other))
      bare::api.enable_callback(1, bare::subscriber, domain, id);
    const auto enable = domain == cupti::runtime_domain ? bare::api.enable_runtime_api
                                                        : bare::api.enable_driver_api;
    if (way == "deny_list" && enable != nullptr && is_noise(name)) enable(id, 0);
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::string way = argc > 1 ? argv[1] : "none";
  trace_with(way);
  constexpr int launches = 20'000;
  std::vector<known::duration> rounds;
  for (int round = 0; round < 9; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < launches; ++i) {
      known::launch(0ns);
      known::check(cudaGetLastError());  // Frameworks surround each launch with such calls.
    }
    known::check(cudaDeviceSynchronize());
    rounds.push_back(std::chrono::steady_clock::now() - start);
  }
  std::sort(rounds.begin(), rounds.end());
  std::printf("%lld\n", static_cast<long long>(rounds[rounds.size() / 2].count() / launches));
}

// What the simulated runtime shares with the stand-ins for the driver, CUPTI and NVML.
// STAND_IN holds words such as "shuffle,devices=2" that choose how they behave and misbehave.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <string>

#pragma GCC visibility push(default)
namespace simulation {

inline int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// The word's value, 1 if it has none, or `otherwise` if it is not there.
inline int64_t option(const std::string& word, int64_t otherwise = 0) {
  const char* set = std::getenv("STAND_IN");
  const std::string all = std::string(",") + (set != nullptr ? set : "") + ",";
  if (all.find("," + word + ",") != std::string::npos) return 1;
  const size_t at = all.find("," + word + "=");
  return at == std::string::npos ? otherwise : std::atoll(all.c_str() + at + word.size() + 2);
}

/// CUPTI's numbers for the kinds of record.
enum kind : uint32_t {
  copy = 1,
  fill = 2,
  driver_call = 4,
  runtime_call = 5,
  kernel = 10,
  overhead = 17
};

struct activity {
  kind what = kernel;
  int64_t start = 0, end = 0;
  uint32_t correlation = 0;
  uint32_t function = 0, thread = 0, result = 0;  ///< An overhead's cause is its `function`.
  uint32_t device = 0, stream = 0;
  const char* name = nullptr;
  uint64_t size = 0;
  uint8_t direction = 0, host_memory = 0;
};

struct tracer {
  void (*record)(const activity&);
  void (*before_reset)();
  void (*reset)();
};

extern std::atomic<const tracer*> attached;
extern std::atomic<int64_t> memory_held;

/// Starts the driver, as `cuInit` does.
int start();
bool is_started();
int device_count();
/// Records a call into the driver that does nothing.
void trace_driver_call(uint32_t function);

}  // namespace simulation
#pragma GCC visibility pop

// The system's clocks, in nanoseconds.
#pragma once

#include <ctime>

#include "../model/events.hpp"
#include "files.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

inline nanos read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * second + time.tv_nsec;
}

/// The time base of every live event.
inline nanos monotonic_now() { return read_clock(CLOCK_MONOTONIC); }
inline nanos thread_cpu_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }
inline nanos process_cpu_time() { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }

inline timespec to_timespec(nanos time) { return {time / second, time % second}; }

/// Whether `read_counter` ticks at one rate and agrees between cores.
inline bool counter_is_stable() {
#if defined(__x86_64__)
  // The kernel withdraws the counter from this list when it finds it wanting.
  const std::string sources =
      " " + read_file("/sys/devices/system/clocksource/clocksource0/available_clocksource");
  return sources.find(" tsc ") != std::string::npos;
#elif defined(__aarch64__)
  return true;
#else
  return false;
#endif
}

}  // namespace idlescope::detail
#pragma GCC visibility pop

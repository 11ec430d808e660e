// The processor's own counter. Needs no C++ library.
#pragma once

#include <stdint.h>

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// Unordered with respect to nearby instructions: a fence would double the cost of a scope.
[[gnu::always_inline]] inline uint64_t read_counter() noexcept {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  uint64_t ticks;
  __asm__ __volatile__("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return 0;  // Never used: counter_is_stable() is false here.
#endif
}

}  // namespace idlescope::detail
#pragma GCC visibility pop

// Bit operations that C++17 lacks.
#pragma once

#include <stdint.h>

namespace idlescope::detail {

/// The position of the highest set bit. `value` must not be 0.
constexpr int highest_bit(uint64_t value) {
#ifdef __GNUC__
  return 63 - __builtin_clzll(value);
#else
  return value > 1 ? 1 + highest_bit(value >> 1) : 0;
#endif
}

}  // namespace idlescope::detail

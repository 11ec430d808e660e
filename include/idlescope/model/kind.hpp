// The vocabulary that scopes share with the analysis. Needs no C++ library.
#pragma once

#include <stdint.h>

namespace idlescope {

/// Every time and duration is a whole number of nanoseconds.
using nanos = int64_t;

enum class region_kind : uint8_t {
  region,  ///< Any part of the program.
  step,    ///< One iteration of the loop.
  data,    ///< The loop's own thread gets its next input.
  rest,    ///< Idle on purpose.
};

namespace detail {

enum class edge_action : uint8_t {
  open,
  close,
  withdraw,  ///< Closes the step and fetch of a pass that found the end of its range.
};

/// A name's number, a kind and an action in one word: all that a scope records beside the time.
using scope_tag = uint32_t;

constexpr scope_tag make_tag(uint32_t name, region_kind kind) {
  return name << 4 | static_cast<uint32_t>(kind) << 2;
}
constexpr scope_tag with_action(scope_tag tag, edge_action action) {
  return (tag & ~3U) | static_cast<uint32_t>(action);
}
constexpr uint32_t name_of(scope_tag tag) { return tag >> 4; }
constexpr region_kind kind_of(scope_tag tag) { return static_cast<region_kind>(tag >> 2 & 3); }
constexpr edge_action action_of(scope_tag tag) { return static_cast<edge_action>(tag & 3); }

}  // namespace detail
}  // namespace idlescope

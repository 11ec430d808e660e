// idlescope: how busy was the GPU, and why was it idle? Include this, mark the loop, and read the
// summary at exit. docs/api.md is the reference.
#pragma once

#include <string>

#include "batches.hpp"
#include "model/summary.hpp"

#ifndef IDLESCOPE_DISABLE
#include "engine/entry.hpp"
#endif

namespace idlescope {

#ifndef IDLESCOPE_DISABLE
inline namespace enabled {

/// Attaches now. Otherwise the first scope does, and earlier GPU work is not seen.
inline void start() noexcept {
  if (const detail::engine_table* engine = detail::find_engine())
    engine->start(detail::start_reason::request);
}

/// Waits up to 10 s for the GPU's last records and reports now. Otherwise exit does.
/// Nothing is recorded afterwards.
inline void finish() noexcept {
  if (const detail::engine_table* engine = detail::find_engine()) engine->finish(false);
}

/// The figures so far. It does not synchronise the GPU, so work in flight is unmeasured.
inline summary snapshot() {
  std::string packed;
  if (const detail::engine_table* engine = detail::find_engine()) {
    engine->snapshot([](void* text, const char* bytes,
                        size_t size) { static_cast<std::string*>(text)->assign(bytes, size); },
                     &packed);
  }
  if (!packed.empty()) return detail::unpack(packed);
  summary nothing;
  nothing.gpu.reason = nothing.verdict.headline = "The profiler is off.";
  return nothing;
}

/// The same as `later.since(earlier)`.
inline summary between(const summary& earlier, const summary& later) {
  return detail::summary_since(later, earlier);
}

/// What is printed at exit, without colour.
inline std::string to_text(const summary& run) { return detail::render_text(run); }

inline std::string to_json(const summary& run) { return detail::render_json(run); }

}  // namespace enabled

#else
inline namespace disabled {

inline void start() noexcept {}
inline void finish() noexcept {}
inline summary snapshot() { return {}; }
inline summary between(const summary& /*earlier*/, const summary& later) { return later; }
inline std::string to_text(const summary& /*run*/) { return "idlescope: compiled out\n"; }
inline std::string to_json(const summary& /*run*/) {
  return "{\"format\": 1, \"gpu\": {\"status\": \"unknown\", \"reason\": \"The profiler is "
         "compiled out.\"}}\n";
}

}  // namespace disabled
#endif

}  // namespace idlescope

// The PyTorch profiler's traces, in every schema since 2021.
#pragma once

#include "chrome_json.hpp"
#include "recording.hpp"

namespace idlescope::tools {

/// Returns false if the event's category is none of PyTorch's.
bool read_kineto_event(const chrome_event& event, recording& run);

void read_kineto_header(const json_value& root, recording& run);

/// An event's times, which are in microseconds.
inline std::optional<detail::interval> span_of(const chrome_event& event, recording& run) {
  return run.span(parse_decimal(event[chrome_event::time], 3),
                  parse_decimal(event[chrome_event::duration], 3));
}

inline uint32_t correlation_of(const chrome_event& event) {
  return static_cast<uint32_t>(parse_decimal(event[chrome_event::correlation]).value_or(0));
}

inline detail::thread_id thread_of(const chrome_event& event, recording& run) {
  return run.thread(event[chrome_event::process], event[chrome_event::thread]);
}

/// Reads the direction and memory of a copy from a description such as "Memcpy HtoD (Pageable ->
/// Device)".
void describe_copy(detail::operation& copy, std::string_view description,
                   std::optional<int64_t> bytes);

}  // namespace idlescope::tools

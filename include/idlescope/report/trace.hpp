// A run's events as a Chrome trace. Calls and operations are written as PyTorch writes them.
#pragma once

#include <charconv>
#include <string>
#include <utility>
#include <vector>

#include "../model/catalog.hpp"
#include "json.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// Builds the text; its owner takes it from time to time and writes it out.
class trace_writer {
 public:
  /// At either limit the events stop, and the trace says so.
  static constexpr size_t most_bytes = size_t{1} << 30;
  static constexpr size_t most_backlog = size_t{64} << 20;

  trace_writer(const name_table& regions, int64_t process)
      : regions_(regions),
        process_(process),
        text_(say("{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":{},\"args\":"
                  "{\"name\":\"Host\"}}",
                  {digits(process)})) {}

  void add_edge(thread_id thread, nanos time, scope_tag tag) {
    if (is_full()) return;
    const edge_action action = action_of(tag);
    begin(action == edge_action::open ? 'B' : 'E', "idlescope",
          quoted_name(region_names_, name_of(tag), [&] { return regions_[name_of(tag)]; }),
          process_, thread, time);
    text_.append(",\"args\":{\"kind\":\"").append(kind_names[static_cast<size_t>(kind_of(tag))]);
    text_ += action == edge_action::withdraw ? "\",\"result\":\"withdrawn\"}}" : "\"}}";
  }

  [[gnu::cold]] void add(const gpu_events& events, const catalog& known) {
    if (is_full()) return;
    for (const call& event : events.calls) {
      std::string name;
      append_json_string(name, event.name);
      begin_span("cuda_runtime", name, process_, event.thread, {event.start, event.end});
      number(",\"args\":{\"correlation\":", event.correlation);
      text_ += event.failed ? ",\"result\":\"failed\"}}" : "}}";
    }
    for (const operation& work : events.operations) add(work, known);
    for (const overhead& event : events.overheads) {
      begin_span(
          "overhead",
          event.cause == overhead_class::startup ? "\"Loading or compiling\"" : "\"Tracing\"",
          process_, 0, {event.start, event.end});
      text_ += '}';
    }
    for (const interval& span : events.blind_spots) {
      // An open end would stretch a viewer's window, so it is said in words.
      const bool open_start = span.start == -never, open_end = span.end == never;
      begin_span("idlescope_blind", "\"unmeasured\"", process_, 1,
                 {open_start ? span.end : span.start, open_end ? span.start : span.end});
      text_ += open_start ? ",\"args\":{\"kind\":\"until\"}}"
               : open_end ? ",\"args\":{\"kind\":\"from\"}}"
                          : "}";
    }
  }

  void add_idle(int32_t device, interval span, gpu_figure cause) {
    if (is_full()) return;
    begin_span("idlescope_idle", say("\"idle: {}\"", {bucket_name(static_cast<size_t>(cause))}),
               lane_of(device), idle_lane, span);
    text_ += '}';
  }

  /// The summary goes with it for what is no event: devices, host counters and losses.
  [[gnu::cold]] void end(const summary& run, nanos start) {
    number("\n],\n\"idlescope\":{\"start\":", start);
    text_.append(",\"cut_short\":")
        .append(stopped_ ? "true" : "false")
        .append(",\"summary\":")
        .append(render_json(run))
        .append("}}\n");
    stopped_ = true;
  }

  size_t backlog() const { return text_.size(); }

  std::string take() {
    taken_ += text_.size();
    return std::exchange(text_, {});
  }

 private:
  static constexpr int64_t idle_lane = 1'000'000;
  /// Above any process id, so that a device has a row of its own.
  static constexpr int64_t first_device_lane = 5'000'000;

  bool is_full() {
    return stopped_ = stopped_ || taken_ + text_.size() > most_bytes || text_.size() > most_backlog;
  }

  template <class Name>
  static const std::string& quoted_name(std::vector<std::string>& cache, uint32_t number,
                                        Name name) {
    if (number >= cache.size()) cache.resize(number + 1);
    if (cache[number].empty()) append_json_string(cache[number], name());
    return cache[number];
  }

  int64_t lane_of(int32_t device) {
    const int64_t lane = first_device_lane + device;
    if (std::find(named_lanes_.begin(), named_lanes_.end(), lane) == named_lanes_.end()) {
      named_lanes_.push_back(lane);
      text_ += say(
          ",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":{},\"args\":{\"name\":\"GPU {}\"}}"
          ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":{},\"tid\":{},\"args\":{\"name\":"
          "\"idle\"}}",
          {digits(lane), digits(device), digits(lane), digits(idle_lane)});
    }
    return lane;
  }

  void add(const operation& work, const catalog& known) {
    const int64_t lane = lane_of(work.device);
    if (work.kind == work_kind::unmeasured) {
      // One that was still running is covered by the summary's time in flight.
      if (work.end == never) return;
      begin_span("idlescope_lost", "\"no times\"", lane, idle_lane + 1,
                 {std::min(work.start, work.end), work.end});
      text_ += ",\"args\":{";
    } else if (work.kind == work_kind::copy) {
      constexpr const char* routes[] = {"Memcpy HtoD", "Memcpy DtoH", "Memcpy DtoD",
                                        "Memcpy PtoP", "Memset",      "Memcpy"};
      begin_span("gpu_memcpy",
                 say("\"{} {}\"", {routes[static_cast<size_t>(work.route)],
                                   memory_names[static_cast<size_t>(work.memory)]}),
                 lane, work.stream, {work.start, work.end});
      number(",\"args\":{\"bytes\":", work.size) += ',';
    } else {
      begin_span(
          "kernel",
          quoted_name(kernel_names_, work.name,
                      [&] { return known.short_name(known.kernel_names->stored(work.name)); }),
          lane, work.stream, {work.start, work.end});
      number(",\"args\":{\"grid\":[", work.size) += "],";
    }
    number("\"device\":", work.device);
    number(",\"correlation\":", work.correlation) += "}}";
  }

  [[gnu::noinline]] std::string& number(std::string_view before, int64_t value) {
    char digits[24];
    return text_.append(before).append(
        digits,
        static_cast<size_t>(std::to_chars(digits, digits + sizeof digits, value).ptr - digits));
  }

  /// In microseconds, with three decimals.
  void time(std::string_view before, nanos value) {
    number(before, value / 1000);
    number("", 1000 + value % 1000)[text_.size() - 4] = '.';
  }

  [[gnu::noinline]] void begin(char phase, const char* category, std::string_view name,
                               int64_t process, int64_t thread, nanos at) {
    text_.append(",\n{\"ph\":\"")
        .append(1, phase)
        .append("\",\"cat\":\"")
        .append(category)
        .append("\",\"name\":")
        .append(name);
    number(",\"pid\":", process);
    number(",\"tid\":", thread);
    time(",\"ts\":", at);
  }

  void begin_span(const char* category, std::string_view name, int64_t process, int64_t thread,
                  interval span) {
    begin('X', category, name, process, thread, span.start);
    time(",\"dur\":", span.end - span.start);
  }

  const name_table& regions_;
  int64_t process_;
  std::string text_;
  size_t taken_ = 0;
  bool stopped_ = false;
  std::vector<std::string> region_names_, kernel_names_;
  std::vector<int64_t> named_lanes_;
};

}  // namespace idlescope::detail
#pragma GCC visibility pop

// The environment variables. A bad one gives one line, and its default stands.
#pragma once

#include <charconv>
#include <string>
#include <vector>

#include "../model/wording.hpp"
#include "../platform/files.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

inline std::optional<int64_t> whole_number(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() && value >= 0
             ? std::optional(value)
             : std::nullopt;
}

/// Reads "2" or "0.5" the same in every locale.
inline std::optional<nanos> seconds_in(const std::string& text) {
  const size_t point = std::min(text.find('.'), text.size());
  if (point > 9 || text.find_first_of("0123456789") == std::string::npos) return std::nullopt;
  std::string places = text.substr(std::min(point + 1, text.size()));
  if (!whole_number("0" + places.substr(0, 18))) return std::nullopt;
  places.resize(9, '0');
  return whole_number(text.substr(0, point) + places);
}

inline bool is_off(const std::string& value) {
  return value == "0" || value == "off" || value == "false";
}

struct settings {
  bool print = true;
  /// Started, directly or not, by the program that was to be profiled.
  bool is_descendant = false;
  std::string text_path, json_path, trace_path, cupti_path;
  nanos every = 0;
  std::optional<int64_t> rank, world_size;
  std::vector<std::string> complaints;

  [[gnu::cold]] explicit settings(bool is_forked) {
    is_descendant =
        is_forked || whole_number(environment("IDLESCOPE_ROOT_PID")).value_or(getpid()) != getpid();
    const std::string mode = environment("IDLESCOPE");
    if (!mode.empty() && mode != "1" && mode != "on" && mode != "true") {
      complaints.push_back(
          say("IDLESCOPE={} is neither 0 nor 1, so the profiler stays on", {mode}));
    }
    read_rank();
    print = !is_off(environment("IDLESCOPE_TEXT"));
    // A rank tells a launcher's children apart, but not a rank from its own forked child.
    const bool shares_paths = is_forked || (is_descendant && !rank);
    text_path = output_path("IDLESCOPE_TEXT", shares_paths);
    json_path = output_path("IDLESCOPE_JSON", shares_paths);
    trace_path = output_path("IDLESCOPE_TRACE", shares_paths);
    cupti_path = environment("IDLESCOPE_CUPTI");
    if (const std::string interval = environment("IDLESCOPE_EVERY"); !interval.empty()) {
      every = seconds_in(interval).value_or(-1);
      if (every != 0 && every < 10 * millisecond) {
        complaints.push_back(
            say("IDLESCOPE_EVERY={} is not a number of seconds from 0.01, so no progress is shown",
                {interval}));
        every = 0;
      }
    }
  }

 private:
  /// The innermost launcher first: torchrun may itself run under MPI or Slurm.
  void read_rank() {
    constexpr const char* variables[][2] = {{"RANK", "WORLD_SIZE"},
                                            {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                            {"PMI_RANK", "PMI_SIZE"},
                                            {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
    for (const auto& names : variables) {
      const auto own = whole_number(environment(names[0]));
      const auto all = whole_number(environment(names[1]));
      if (!own || !all || *own >= *all) continue;
      if (*all > 1) {
        rank = own;
        world_size = all;
      }
      return;
    }
  }

  /// A path that would be the same for several processes gets the rank or the id before its ending.
  [[gnu::cold]] std::string output_path(const char* variable, bool shares_paths) const {
    std::string path = environment(variable);
    if (path.empty() || is_off(path)) return "";
    const bool is_unique = path.find("%p") != std::string::npos ||
                           (path.rfind("/dev/", 0) == 0 && path.rfind("/dev/shm/", 0) != 0);
    const size_t ending = std::min(path.find('.', path.rfind('/') + 2), path.size());
    if (!is_unique && shares_paths) path.insert(ending, ".%p");
    if (!is_unique && rank && path.find("%r") == std::string::npos) path.insert(ending, ".rank%r");
    for (size_t at = 0; (at = path.find('%', at)) != std::string::npos; ++at) {
      if (path[at + 1] == 'p' || path[at + 1] == 'r')
        path.replace(at, 2, digits(path[at + 1] == 'p' ? getpid() : rank.value_or(0)));
    }
    return absolute_path(path);
  }
};

}  // namespace idlescope::detail
#pragma GCC visibility pop

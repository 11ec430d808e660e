// Sends summaries and complaints where the settings say. Use it on a quiet thread only.
#pragma once

#include <string>

#include "../report/json.hpp"
#include "../report/text.hpp"
#include "settings.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// If stderr was closed when the program began, its number may now be one of the program's files.
inline bool stderr_was_open = true;

inline void print(std::string_view text) {
  if (stderr_was_open) write_all(STDERR_FILENO, text);
}

inline void complain(std::string_view problem) {
  print(say("idlescope: {}\n", {printable(problem)}));
}

inline void complain_of_file(const std::string& path, int error) {
  complain(say("cannot write {}: {}", {path, std::strerror(error)}));
}

class output {
 public:
  explicit output(const settings& chosen) : settings_(chosen) {}

  /// Opens the file on first use and keeps it open, so that it may be a pipe.
  void append_trace(std::string_view text) {
    if (text.empty() || trace_failed_) return;
    if (trace_file_ < 0) trace_file_ = open_for_writing(settings_.trace_path, O_CREAT | O_TRUNC);
    const int error = trace_file_ < 0 ? errno : write_all(trace_file_, text);
    trace_failed_ = error != 0;
    if (trace_failed_) complain_of_file(settings_.trace_path, error);
  }

  void progress(const summary& whole, const summary& recent) {
    if (is_helper(whole)) return;
    write_json(whole);
    if (settings_.print && settings_.rank.value_or(0) == 0) print(render_progress(recent));
  }

  [[gnu::cold]] void report(const summary& run) {
    if (is_helper(run)) return;
    bool failed = !write_json(run);
    if (!settings_.text_path.empty())
      failed = !write(settings_.text_path, render_text(run)) || failed;
    if (!failed && (!settings_.print || !settings_.text_path.empty())) return;
    // One summary and a few lines, however many ranks there are.
    constexpr int64_t ranks_with_a_line = 16;
    if (settings_.rank.value_or(0) == 0) {
      print(render_text(run, wants_colour(STDERR_FILENO)));
    } else if (settings_.rank < ranks_with_a_line) {
      print(render_progress(run));
    }
  }

 private:
  /// A descendant that neither uses the GPU nor runs steps, such as a loader's worker, stays
  /// silent.
  bool is_helper(const summary& run) const {
    return settings_.is_descendant && !run.steps && run.gpu.memory_calls.value_or(0) == 0 &&
           run.gpu.any_busy_ns.value_or(0) == 0;
  }

  bool write_json(const summary& run) {
    return settings_.json_path.empty() || write(settings_.json_path, render_json(run));
  }

  bool write(const std::string& path, const std::string& text) {
    const int error = replace_file(path, text);
    if (error != 0 && path != failed_path_) complain_of_file(failed_path_ = path, error);
    return error == 0;
  }

  const settings& settings_;
  std::string failed_path_;
  int trace_file_ = -1;
  bool trace_failed_ = false;
};

}  // namespace idlescope::detail
#pragma GCC visibility pop

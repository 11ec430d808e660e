// When the profiler begins and ends: first use, exit, signals, uncaught exceptions and fork.
// It is made on first use and never destroyed, so scopes work in static constructors and
// destructors.
#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <exception>

#include "profiler.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

inline std::atomic<profiler*> the_profiler{nullptr};
inline std::atomic<bool> start_claimed{false};
inline std::atomic<bool> is_off_for_good{false};
inline std::atomic<bool> is_forked_child{false};
inline std::terminate_handler earlier_terminate = nullptr;

inline constexpr ending at_exit{3 * second, true};
inline constexpr ending on_request{10 * second, false};
inline constexpr ending at_once{0, false};

inline void end_run(ending how) {
  // An error inside the engine may lead here with its lock held.
  if (profiler* running = the_profiler; running != nullptr && !inside_engine)
    guarded([&] { running->finish(how); });
}

inline void on_signal(int signal) {
  if (handler_of(signal) != on_signal) return;  // The program's own handler is passing it on.
  const errno_guard keep;
  static std::atomic<nanos> first_at{0};
  const nanos now = monotonic_now();
  nanos earlier = 0;
  const bool is_first = first_at.compare_exchange_strong(earlier, now);
  // `timeout` and job schedulers send one signal twice, to the process and to its group. Any later
  // one is a person's second Ctrl-C, or one of the timers below, and ends the process at once.
  const bool is_echo = !is_first && now - earlier < 20 * millisecond;
  profiler* running = the_profiler;
  if ((is_first || is_echo) && running != nullptr && !running->is_reported()) {
    send_to_process_after(signal, is_first ? 5 * second : 200 * millisecond);
    running->finish_for(signal);
    if (!running->is_reported()) return;
  }
  end_by(signal);
}

[[noreturn]] inline void on_terminate() {
  end_run(at_once);
  if (earlier_terminate != nullptr) earlier_terminate();
  std::abort();
}

/// Exit handlers run newest first, and this one must run before CUDA's, so it is set again
/// whenever CUDA is seen to have got further.
inline void close_gpu_at_exit() {
  std::atexit([] {
    if (profiler* running = the_profiler) running->close_gpu(at_exit);
  });
}

/// Runs after the program's static destructors. A handler that is added now runs after those of
/// every shared library too.
[[gnu::destructor]] inline void report_at_exit() {
  if (the_profiler.load() != nullptr)
    abi::__cxa_atexit([](void* /*unused*/) { end_run(at_exit); }, nullptr, nullptr);
}

/// The child has the parent's locks but not its threads, so it forgets the profiler unread.
inline void on_fork_in_child() {
  is_forked_child = true;
  the_profiler = nullptr;
  if (start_claimed) is_off_for_good = true;
  cupti_source::abandon();
  replace_handlers(on_signal, SIG_DFL);
}

/// Every file that includes the header calls this as its module loads.
[[gnu::constructor(101)]] inline void prepare_module() {
  static bool prepared = false;
  if (std::exchange(prepared, true)) return;
  const errno_guard keep;
  stderr_was_open = is_open(STDERR_FILENO);
  pthread_atfork(nullptr, nullptr, on_fork_in_child);
}

[[gnu::cold]] inline void create_profiler(start_reason reason) {
  prepare_module();
  if (is_off(environment("IDLESCOPE"))) return;
  auto* created = new profiler(is_forked_child);
  the_profiler = created;
  close_gpu_at_exit();
  std::at_quick_exit([] { end_run(at_exit); });
  earlier_terminate = std::set_terminate(on_terminate);
  created->start(reason == start_reason::injection, {close_gpu_at_exit, [] {
                                                       if (profiler* running = the_profiler)
                                                         running->wake();
                                                     }});
  catch_if_default(on_signal);
}

/// The profiler, started if need be; null if it is off.
inline profiler* running_profiler(start_reason reason) {
  if (profiler* running = the_profiler) return running;
  if (is_off_for_good || inside_engine || (is_forked_child && reason == start_reason::first_use))
    return nullptr;
  if (!start_claimed.exchange(true)) {
    guarded([=] { create_profiler(reason); });
    if (the_profiler.load() == nullptr) is_off_for_good = true;
  }
  // Another thread is making it, and waits for nothing until it has.
  while (the_profiler.load() == nullptr && !is_off_for_good) sched_yield();
  return the_profiler;
}

}  // namespace idlescope::detail
#pragma GCC visibility pop

// The signals that end a run. All but `catch_if_default` may be called in a handler.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "clock.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

inline constexpr int ending_signals[] = {SIGINT, SIGTERM};

using signal_handler = void (*)(int);

inline signal_handler handler_of(int signal) {
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  return action.sa_handler;
}

/// Replaces `expected` by `handler`; any other disposition is the program's and stays.
inline void replace_handlers(signal_handler expected, signal_handler handler) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = handler == SIG_DFL ? 0 : SA_RESTART | SA_NODEFER;
  for (const int signal : ending_signals) {
    if (handler_of(signal) == expected) sigaction(signal, &action, nullptr);
  }
}

inline void catch_if_default(signal_handler handler) {
  // The first process of a container ignores these by default, and must go on doing so.
  if (getpid() != 1) replace_handlers(SIG_DFL, handler);
}

/// Ends the process as the signal does by default.
inline void end_by(int signal) {
  std::signal(signal, SIG_DFL);
  kill(getpid(), signal);
}

/// Has the kernel send the signal later, whatever state the process's threads are in by then.
inline void send_to_process_after(int signal, nanos delay) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = signal;
  int timer = 0;
  const itimerspec when{{}, to_timespec(delay)};
  if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0)
    syscall(SYS_timer_settime, timer, 0, &when, nullptr);
}

}  // namespace idlescope::detail
#pragma GCC visibility pop

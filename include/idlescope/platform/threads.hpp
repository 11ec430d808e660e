// Threads, and waiting between them.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <csignal>

#include "clock.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

inline thread_id this_thread_id() { return static_cast<thread_id>(syscall(SYS_gettid)); }

inline bool thread_exists(thread_id thread) {
  return syscall(SYS_tgkill, getpid(), thread, 0) == 0 || errno != ESRCH;
}

inline void pause_for(nanos time) {
  const timespec length = to_timespec(time);
  nanosleep(&length, nullptr);
}

/// `std::mutex` without the quarter second that its header adds to a compile.
class mutex {
 public:
  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

class lock {
 public:
  explicit lock(mutex& held) : held_(held) { held_.lock(); }
  ~lock() { held_.unlock(); }
  lock(const lock&) = delete;
  lock& operator=(const lock&) = delete;

 private:
  mutex& held_;
};

/// Wakes waiting threads. Unlike a condition variable, it may be used in a signal handler.
class doorbell {
 public:
  uint32_t rings() const { return rings_.load(); }

  void ring() {
    ++rings_;
    if (waiters_.load() > 0)
      syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }

  /// Returns at once if it has rung since `rings()` gave `seen`, and may return early.
  void wait(uint32_t seen, nanos longest) {
    const timespec timeout = to_timespec(longest > 0 ? longest : 0);
    ++waiters_;
    syscall(SYS_futex, &rings_, FUTEX_WAIT_PRIVATE, seen, &timeout, nullptr, 0);
    --waiters_;
  }

  /// Returns false if the time ran out first.
  template <class Condition>
  bool wait_for(Condition holds, nanos longest) {
    for (const nanos deadline = monotonic_now() + longest;;) {
      const uint32_t seen = rings();
      if (holds()) return true;
      const nanos left = deadline - monotonic_now();
      if (left <= 0) return false;
      wait(seen, left);
    }
  }

 private:
  std::atomic<uint32_t> rings_{0}, waiters_{0};
};

/// Starts a detached thread that takes none of the program's signals. A write of its own to a
/// closed pipe then fails instead of ending the process. Returns 0 or an `errno` value.
inline int start_quiet_thread(void* (*run)(void*), void* argument) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error == 0) pthread_detach(thread);
  return error;
}

inline void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

/// Calls a function with the value that a thread has set, when that thread ends.
class thread_exit_hook {
 public:
  explicit thread_exit_hook(void (*on_exit)(void*))
      : valid_(pthread_key_create(&key_, on_exit) == 0) {}
  void set(void* value) const {
    if (valid_) pthread_setspecific(key_, value);
  }

 private:
  pthread_key_t key_{};
  bool valid_;
};

}  // namespace idlescope::detail
#pragma GCC visibility pop

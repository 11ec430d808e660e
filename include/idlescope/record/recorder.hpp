// The recording path: what a scope runs on the profiled thread. Each module has its own copy of the
// variables here, all aimed at the one engine. Needs no C++ library.
#pragma once

#include <errno.h>

#include "../platform/counter.hpp"
#include "../platform/module.hpp"
#include "abi.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// Always full, so a thread's first scope takes the slow way with no test of its own.
inline ring_writer no_ring{};
inline __thread ring_writer* this_ring = &no_ring;

inline const engine_table* linked_engine = nullptr;
inline bool switched_off = false;
inline __thread uint32_t failed_searches = 0;

/// Keeps the program's `errno` across our own system calls.
struct errno_guard {
  int saved = errno;
  ~errno_guard() { errno = saved; }
};

/// The process's engine, or null while no loaded module includes the full header.
inline const engine_table* find_engine() noexcept {
  if (const engine_table* engine = __atomic_load_n(&linked_engine, __ATOMIC_ACQUIRE)) return engine;
  const errno_guard keep;
  const void* entry = find_engine_entry();
  if (entry == nullptr) return nullptr;
  const engine_table* engine =
      reinterpret_cast<const engine_table* (*)()>(const_cast<void*>(entry))();
  __atomic_store_n(&linked_engine, engine, __ATOMIC_RELEASE);
  return engine;
}

[[gnu::noinline]] inline scope_tag look_up(const char* name, size_t size, region_kind kind,
                                           bool literal) noexcept {
  const engine_table* engine = __atomic_load_n(&linked_engine, __ATOMIC_ACQUIRE);
  if (engine == nullptr) {
    // An engine may still be loaded, but a search costs far more than a scope.
    if (++failed_searches > 1024 && failed_searches % 256 != 0) return 0;
    engine = find_engine();
    if (engine == nullptr) return 0;
  }
  const scope_tag tag = engine->tag_for(name, size, kind, literal);
  if (tag == no_tag) __atomic_store_n(&switched_off, true, __ATOMIC_RELAXED);
  return tag;
}

/// Tags of 0 and `no_tag` record nothing; 0 is worth asking for again.
[[gnu::always_inline]] inline scope_tag run_time_tag(const char* name, size_t size,
                                                     region_kind kind) noexcept {
  return __atomic_load_n(&switched_off, __ATOMIC_RELAXED) ? no_tag
                                                          : look_up(name, size, kind, false);
}

[[gnu::always_inline]] inline scope_tag literal_tag(scope_tag& site, const char* name,
                                                    region_kind kind) noexcept {
  scope_tag tag = __atomic_load_n(&site, __ATOMIC_ACQUIRE);
  if (__builtin_expect(tag == 0, 0)) {
    tag = look_up(name, __builtin_strlen(name), kind, true);
    __atomic_store_n(&site, tag, __ATOMIC_RELEASE);
  }
  return tag;
}

[[gnu::always_inline]] inline void append(ring_writer& ring, uint64_t ticks,
                                          scope_tag tag) noexcept {
  const uint64_t head = ring.head;
  ring.entries[head & ring.mask] = {ticks, tag};
  __atomic_store_n(&ring.head, head + 1, __ATOMIC_RELEASE);
}

[[gnu::noinline, gnu::cold]] inline void record_slowly(scope_tag tag, uint32_t opened_on) noexcept {
  // In two statements, since nvcc 13.0 crashes on a call through the builtin's result.
  const engine_table* engine = __atomic_load_n(&linked_engine, __ATOMIC_ACQUIRE);
  engine->record(&this_ring, tag, opened_on);
}

/// Returns the thread's number, for `record_close`.
[[gnu::always_inline]] inline uint32_t record_open(scope_tag tag) noexcept {
  ring_writer& ring = *this_ring;
  if (__builtin_expect(ring.head >= ring.limit, 0)) {
    record_slowly(tag, 0);
    return this_ring->thread;
  }
  append(ring, read_counter(), tag);
  return ring.thread;
}

[[gnu::always_inline]] inline void record_close(scope_tag tag, uint32_t opened_on) noexcept {
  ring_writer& ring = *this_ring;
  if (__builtin_expect(ring.head >= ring.limit || ring.thread != opened_on, 0)) {
    record_slowly(tag, opened_on);
  } else {
    append(ring, read_counter(), tag);
  }
}

}  // namespace idlescope::detail
#pragma GCC visibility pop

// Stands in for libcupti: its buffers, its three rules for handing them back, and its faults.
// It aborts where the real one would crash, or where its client breaks a rule.
#include <dlfcn.h>
#include <sys/syscall.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "records.hpp"

namespace {

using namespace simulation;
using request_function = void (*)(uint8_t**, size_t*, size_t*);
using complete_function = void (*)(void*, uint32_t, uint8_t*, size_t, size_t);
using callback_function = void (*)(void*, int, uint32_t, const void*);

struct buffer {
  uint8_t* data = nullptr;
  size_t size = 0, used = 0;
  std::vector<activity> events;
  int64_t finished = 0;
  complete_function owner = nullptr;
};

struct library {
  const int64_t version = option("version", 130001);
  const bool per_thread = option("per_thread") != 0, lazy = option("lazy") != 0,
             shuffle = option("shuffle") != 0;
  const bool late = option("late") != 0, orphans = option("orphans") != 0;
  const int64_t zero_every = option("zero_every"), reverse_every = option("reverse_every"),
                early = option("early");
  const int64_t drop_every = option("drop_every"), step = option("clock_step"),
                keep_after = option("keep_after", INT64_MAX);
  const size_t capacity = static_cast<size_t>(option("capacity", 1 << 30));
  const int64_t step_at = now() + 150'000'000;
  const int64_t epoch = 1'700'000'000'000'000'000 - now();
  const pid_t process = getpid();

  std::mutex mutex, delivery_mutex;
  std::condition_variable work_came;
  std::map<uint32_t, buffer> open;  ///< By thread, or all under 0.
  std::list<buffer> waiting;        ///< Full, or released by a flush.
  std::vector<activity> running;    ///< Under "lazy", these have no record until they end.
  std::set<uint32_t> kinds, silenced;
  request_function request = nullptr;
  complete_function complete = nullptr;
  callback_function callback = nullptr;
  bool subscribed = false, promised_zeroes = false, watches_reset = false;
  int64_t kernels = 0, delivered = 0;
  size_t dropped = 0;
  std::mt19937 random{7};

  uint64_t stamp(int64_t time) const {
    return static_cast<uint64_t>(time + epoch + (time >= step_at ? step : 0));
  }

  void place(const activity& event) {
    const size_t size = record_size(event.what, version);
    buffer& current = open[per_thread ? static_cast<uint32_t>(syscall(SYS_gettid)) : 0];
    if (current.data != nullptr && current.used + size > std::min(current.size, capacity)) {
      waiting.push_back(std::exchange(current, {}));
      work_came.notify_one();
    }
    if (current.data == nullptr) {
      size_t most_records = 0;
      request(&current.data, &current.size, &most_records);
      if (current.data == nullptr) std::abort();
      current.owner = complete;
    }
    current.used += size;
    current.finished = std::max(current.finished, event.end);
    current.events.push_back(event);
  }

  void place_ended(int64_t time) {
    const auto ended = std::stable_partition(
        running.begin(), running.end(), [=](const activity& event) { return event.end > time; });
    std::for_each(ended, running.end(), [this](const activity& event) { place(event); });
    running.erase(ended, running.end());
  }

  void deliver(buffer& done) {
    if (++delivered > keep_after) return;
    if (promised_zeroes &&
        std::any_of(done.data, done.data + done.used, [](uint8_t byte) { return byte != 0; }))
      std::abort();
    std::memset(done.data, 0, done.used);
    if (shuffle) std::shuffle(done.events.begin(), done.events.end(), random);
    const int64_t time = now();
    uint8_t* at = done.data;
    for (const activity& event : done.events) {
      uint64_t start = event.start > time ? 0 : stamp(event.start);
      uint64_t end = event.end > time ? 0 : stamp(event.end);
      if (event.result == zeroed) start = end = 0;
      if (event.result == reversed) std::swap(start, end);
      write_record(at, event, start, end);
      at += record_size(event.what, version);
    }
    done.owner(nullptr, 0, done.data, done.size, done.used);
  }

  void deliver_ready() {
    const std::lock_guard one_at_a_time(delivery_mutex);
    std::list<buffer> ready;
    {
      const std::lock_guard lock(mutex);
      for (auto next = waiting.begin(); next != waiting.end();) {
        const auto candidate = next++;
        if (candidate->finished <= now()) ready.splice(ready.end(), waiting, candidate);
      }
    }
    for (buffer& done : ready) deliver(done);
  }

  [[noreturn]] void work() {
    for (;;) {
      {
        std::unique_lock lock(mutex);
        work_came.wait(lock, [this] { return !waiting.empty(); });
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      deliver_ready();
    }
  }

  static constexpr uint32_t zeroed = 1001, reversed = 1002;  ///< Marks in a kernel's `result`.
};

library& cupti() {
  static library* const state = [] {
    // As 13.2 does, crash if there is no working driver.
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    int version = 0;
    if (driver == nullptr ||
        reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion"))(&version) != 0)
      std::abort();
    return new library;
  }();
  if (state->process != getpid()) std::abort();  // A forked child must leave CUPTI alone.
  return *state;
}

void record(const activity& given) {
  library& state = cupti();
  const std::lock_guard lock(state.mutex);
  if (state.kinds.count(given.what) == 0 ||
      (given.what == runtime_call && state.silenced.count(given.function) > 0))
    return;
  activity event = given;
  if (event.what == kernel) {
    const auto every = [count = ++state.kernels](int64_t period) {
      return period > 0 && count % period == 0;
    };
    if (every(state.drop_every)) {
      ++state.dropped;
      return;
    }
    event.result = every(state.zero_every)      ? library::zeroed
                   : every(state.reverse_every) ? library::reversed
                                                : 0;
    event.start -= state.early;
    event.end -= state.early;
    if (state.orphans) event.correlation += 1U << 30;
  }
  if (state.lazy && event.end > now()) {
    state.running.push_back(event);
  } else {
    state.place(event);
  }
}

void before_reset() {
  const uint32_t entering = 0;
  if (cupti().watches_reset) cupti().callback(nullptr, 2, 164, &entering);
}

/// Whatever has not been handed back is gone with the device.
void reset() {
  library& state = cupti();
  const std::lock_guard lock(state.mutex);
  for (auto& [thread, current] : state.open) {
    for (activity& event : current.events)
      event.result = event.what == kernel ? library::zeroed : event.result;
  }
}

constexpr tracer hooks{record, before_reset, reset};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int cuptiGetVersion(uint32_t* version) {
  *version = static_cast<uint32_t>(cupti().version);
  return 0;
}

int cuptiSubscribe(void** subscriber, callback_function callback, void* /*user*/) {
  if (const int64_t refusal = option("refuse")) return static_cast<int>(refusal);
  if (std::exchange(cupti().subscribed, true)) return 39;
  *subscriber = &cupti();
  cupti().callback = callback;
  return 0;
}

int cuptiUnsubscribe(void* /*subscriber*/) {
  return std::exchange(cupti().subscribed, false) ? 0 : 1;
}

int cuptiEnableCallback(uint32_t enable, void* /*subscriber*/, int domain, uint32_t function) {
  if (domain == 2 && function == 164) cupti().watches_reset = enable != 0;
  return 0;
}

int cuptiGetCallbackName(int domain, uint32_t function, const char** name) {
  return get_callback_name(domain, function, name);
}

int cuptiSetThreadIdType(int type) { return type == 1 ? 0 : 1; }

int cuptiGetTimestamp(uint64_t* time) {
  *time = cupti().stamp(now());
  return 0;
}

int cuptiActivitySetAttribute(int attribute, size_t* /*size*/, void* value) {
  if (attribute == 5) cupti().promised_zeroes = *static_cast<uint8_t*>(value) != 0;
  return 0;
}

int cuptiActivityRegisterCallbacks(request_function request, complete_function complete) {
  library& state = cupti();
  const std::lock_guard lock(state.mutex);
  if (state.request == nullptr) std::thread([&state] { state.work(); }).detach();
  state.request = request;
  state.complete = complete;
  state.promised_zeroes = state.promised_zeroes && attached == nullptr;
  attached = &hooks;
  return 0;
}

int cuptiActivityEnable(uint32_t what) {
  if (what == 3) std::abort();  // This kind runs kernels one at a time.
  if (const int64_t refusal = option("refuse_enable")) return static_cast<int>(refusal);
  const std::lock_guard lock(cupti().mutex);
  cupti().kinds.insert(what);
  if (what == runtime_call) cupti().silenced.clear();
  return 0;
}

int cuptiActivityEnableRuntimeApi(uint32_t function, uint8_t enable) {
  const std::lock_guard lock(cupti().mutex);
  if (enable == 0) cupti().silenced.insert(function);
  return 0;
}

int cuptiActivityEnableDriverApi(uint32_t function, uint8_t /*enable*/) {
  return function == 307 ? 1 : 0;
}

int cuptiActivityFlushAll(uint32_t forced) {
  library& state = cupti();
  if (option("hang") != 0) std::this_thread::sleep_for(std::chrono::hours(1));
  {
    const std::lock_guard lock(state.mutex);
    state.place_ended(now());
    for (auto& [thread, current] : state.open) {
      if (current.data != nullptr && (forced != 0 || current.finished <= now()))
        state.waiting.push_back(std::exchange(current, {}));
    }
    for (buffer& held : state.waiting) held.finished = forced != 0 ? 0 : held.finished;
    if (state.late) state.work_came.notify_one();
  }
  if (!state.late) state.deliver_ready();
  return 0;
}

int cuptiActivityGetNextRecord(uint8_t* data, size_t valid, uint8_t** record) {
  static const int64_t version = cupti().version;
  const auto size_at = [](const uint8_t* at) {
    return record_size(*reinterpret_cast<const uint32_t*>(at), version);
  };
  uint8_t* next = *record == nullptr ? data : *record + size_at(*record);
  if (next >= data + valid) return 12;
  if (size_at(next) == 0) return 21;
  *record = next;
  return 0;
}

int cuptiActivityGetNumDroppedRecords(void* /*context*/, uint32_t /*stream*/, size_t* dropped) {
  const std::lock_guard lock(cupti().mutex);
  *dropped = std::exchange(cupti().dropped, 0);
  return 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

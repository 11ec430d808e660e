// Keeps the collector told of the GPU: its records, its devices, or why there are none.
// After `attach`, only the background thread uses it.
#pragma once

#include <optional>
#include <string>

#include "../sources/cupti_source.hpp"
#include "../sources/nvml.hpp"
#include "collector.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// Spaces out a periodic job so that it takes at most a set share of a core.
class pacer {
 public:
  bool is_due(nanos now) const { return now >= next_; }

  /// The next run comes after `wanted`, or later if the job would take over 1% of a core. It comes
  /// sooner, though not within `shortest`, if the job would still take under 0.05%.
  template <class Job>
  void run(nanos now, nanos shortest, nanos wanted, Job job) {
    const nanos before = thread_cpu_time();
    job();
    const nanos cost = thread_cpu_time() - before;
    next_ = now + std::max({shortest, 100 * cost, std::min(wanted, 2000 * cost)});
  }

 private:
  nanos next_ = 0;
};

class gpu_watch {
 public:
  explicit gpu_watch(collector& sink) : sink_(sink) {}

  [[gnu::cold]] void attach(const std::string& cupti_path, bool inside_driver, cupti_hooks hooks) {
    std::optional<gpu_summary> problem = driver_.load(inside_driver);
    const bool late = !problem && !inside_driver && driver_.is_started();
    if (!problem) problem = cupti_.attach(driver_, cupti_path, hooks);
    attached_ = tracing_ = !problem;
    state_ = problem.value_or(gpu_problem(gpu_status::measured, "", ""));
    state_.attached_late = late;
    sink_.begin(tracing_ ? &cupti_.kernel_names() : nullptr, monotonic_now());
    publish();
  }

  bool is_tracing() const { return tracing_; }
  bool has_seen_work() const { return has_seen_work_; }

  /// Takes the buffers that CUPTI has filled, without asking for more.
  void read() {
    if (!tracing_) return;
    cupti_.read([this](const gpu_events& events) {
      has_seen_work_ = has_seen_work_ || !events.operations.empty();

      sink_.add(events);
    });
    sink_.set_gpu_complete(cupti_.complete());
    if (cupti_.is_taken_over()) give_up();
  }

  /// `closely` also checks for a driver at work that we have heard nothing of.
  void poll(bool closely, bool forced = false) {
    if (!tracing_) return;
    cupti_.flush(closely || cupti_.has_seen_cuda() ? driver_ : cuda_driver(), forced);
    read();
  }

  /// Polls until the records up to `time` have come, `patience` has run out, or `hurry` says so.
  template <class Hurry>
  void settle(nanos time, nanos patience, bool wait_for_launches, Hurry hurry) {
    const nanos deadline = monotonic_now() + patience;
    for (nanos pause = 100 * microsecond; tracing_; pause = std::min(2 * pause, 20 * millisecond)) {
      poll(true);
      const bool done =
          cupti_.complete() >= time && !(wait_for_launches && sink_.awaits_operations());
      if (done || monotonic_now() >= deadline || hurry()) break;
      pause_for(pause);
      read();
      if (cupti_.complete() >= time && !wait_for_launches) break;
    }
    if (tracing_ && cupti_.is_bypassed()) give_up();
  }

  void sample_devices(nanos now) {
    if (!sampling_.is_due(now) || !driver_.usable() || !cupti_.has_seen_cuda()) return;
    if (!devices_) find_devices();
    if (!devices_) return;
    sampling_.run(now, 250 * millisecond, never, [this] {
      devices_->sample([this](int32_t id) { return sink_.has_work_on(id); });
    });
  }

  /// Takes the last records. Nothing calls CUPTI after this, since exit may tear it down.
  template <class Hurry>
  [[gnu::cold]] void close(nanos patience, bool process_is_ending, Hurry hurry) {
    const nanos now = monotonic_now();
    sink_.stop_clock(now);
    settle(now, patience, true, hurry);
    const nanos forced_at = monotonic_now();
    poll(true, true);
    while (tracing_ && cupti_.complete() < forced_at &&
           monotonic_now() < forced_at + 250 * millisecond) {
      pause_for(500 * microsecond);  // Buffers may come back after the flush has returned.
      read();
    }
    tracing_ = false;
    if (process_is_ending && driver_.usable() && !has_seen_work_ && !driver_.is_started()) {
      state_ = driver_.start_at_exit().value_or(state_);
    }
    if (!devices_ && attached_) {
      find_devices();
      if (devices_) devices_->sample([](int32_t /*id*/) { return false; });
    }
    publish();
  }

  [[gnu::cold]] void publish() {
    std::vector<loss> lost;
    if (attached_) {
      cupti_.count_losses(lost);
      count_loss(lost, "takeovers", taken_over_ ? 1 : 0);
      state_.clock_error_ns = cupti_.clock_error();
    }
    const bool hidden =
        driver_.usable() && !has_seen_work_ && cuda_driver::devices_are_hidden() && !devices_;
    sink_.describe_gpu(hidden ? cuda_driver::no_visible_device() : state_,

                       devices_ ? devices_->descriptions() : std::vector<device_description>(),
                       std::move(lost));
  }

 private:
  void find_devices() {
    if (const std::vector<cuda_driver::device> found = driver_.devices(); !found.empty())
      devices_.emplace(found);
  }

  [[gnu::cold]] void give_up() {
    tracing_ = false;
    taken_over_ = true;
    state_.status = has_seen_work_ ? gpu_status::measured : gpu_status::unknown;
    state_.reason =
        "CUPTI's records stopped coming, most likely because another profiler took them over. The "
        "time after that is unmeasured.";
    state_.remedy = "Run without torch.profiler or any other profiler in the same process.";
    gpu_events rest;
    rest.blind_spots.push_back({cupti_.complete(), never});
    sink_.add(rest);
    sink_.set_gpu_complete(never);
  }

  collector& sink_;
  cuda_driver driver_;
  cupti_source cupti_;
  std::optional<device_sampler> devices_;
  pacer sampling_;
  gpu_summary state_;
  bool attached_ = false, tracing_ = false, taken_over_ = false;
  bool has_seen_work_ = false;
};

}  // namespace idlescope::detail
#pragma GCC visibility pop

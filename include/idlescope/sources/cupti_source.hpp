// Traces the GPU through CUPTI's activity records. CUPTI never says when a time is complete, so
// this works it out from the flushes and the buffers that are still out. It is never detached or
// finalised, both of which can deadlock or crash the program.
#pragma once

#include <memory>
#include <string>

#include "cupti_decoder.hpp"
#include "cupti_library.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// What the source needs from its owner. Both are called on the program's threads.
struct cupti_hooks {
  void (*on_first_buffer)();
  void (*on_backlog)();
};

class cupti_source {
 public:
  /// In a forked child: CUPTI's callbacks may still come, but our locks may be held for good.
  static void abandon() { active = nullptr; }

  /// Says what is wrong if tracing cannot begin.
  [[gnu::cold]] std::optional<gpu_summary> attach(const cuda_driver& driver,
                                                  const std::string& chosen, cupti_hooks hooks) {
    uint32_t version = 0;
    if (auto problem = load_cupti(api_, version, chosen, driver.major_version())) return problem;
    void* subscriber = nullptr;
    if (const int result = api_.subscribe(&subscriber, on_api_call, nullptr))
      return refusal(result);
    hooks_ = hooks;
    decoder_ = std::make_unique<cupti_decoder>(api_, version);
    complete_ = heard_ = clock_read_ = monotonic_now();
    decoder_->set_earliest(complete_ - second);
    offsets_.current = offsets_.before_step = read_offset();
    active = this;
    api_.set_thread_id_type(cupti::system_thread_ids);
    uint8_t zeroed = 1;
    size_t size = sizeof zeroed;
    api_.set_attribute(cupti::zeroed_buffers_attribute, &size, &zeroed);
    int result = api_.register_callbacks(on_request, on_complete);
    // Copies stay on even where only kernels matter: without them, graphs leak device memory.
    for (const uint32_t kind : {cupti::kernel_kind, cupti::memcpy_kind, cupti::memset_kind,
                                cupti::runtime_kind, cupti::driver_kind}) {
      if (result == cupti::success) result = api_.enable(kind);
    }
    if (result != cupti::success) {
      api_.unsubscribe(subscriber);
      return refusal(result);
    }
    for (const uint32_t kind :
         {cupti::peer_copy_kind, cupti::overhead_kind, cupti::internal_launch_kind})
      api_.enable(kind);
    decoder_->silence_noise();
    api_.enable_callback(1, subscriber, cupti::runtime_domain, cupti::device_reset_id);
    return std::nullopt;
  }

  /// Until then, nothing calls CUPTI or the driver, so the program can still fork and use CUDA.
  bool has_seen_cuda() const { return pool_.ever_lent(); }

  /// Asks for the records so far. Only the last flush of a run may be `forced`: it takes records
  /// that are not finished, and their real ones never come.
  void flush(const cuda_driver& driver, bool forced) {
    decoder_->ignore_thread(this_thread_id(), static_cast<thread_id>(pthread_self()));
    const nanos now = monotonic_now();
    forced_ = forced;
    // This call is itself traced, so its record shows that the records still come to us.
    probed_ = driver.is_started();
    if (has_seen_cuda() && api_.flush_all(forced ? cupti::forced_flush : 0) != cupti::success)
      return;
    flushed_ = now;
  }

  /// Hands the events that have come to `receive`, a buffer at a time.
  template <class Receiver>
  void read(Receiver receive) {
    events_.clear();
    buffer_pool::state buffers = pool_.collect();
    const nanos now = monotonic_now();
    if (has_seen_cuda()) {
      follow_clock(now);
      count_dropped(now);
    }
    const int64_t own_calls = decoder_->own_calls();
    for (const activity_buffer& buffer : buffers.unread) {
      const bool spans_step = buffer.lent < stepped_at_;
      if (buffer.data == nullptr) {
        dropped_bytes_ += static_cast<int64_t>(buffer.valid);
        events_.blind_spots.push_back({buffer.lent, buffer.returned});
      } else {
        decoder_->decode(buffer,
                         {offsets_.current, spans_step ? offsets_.before_step : offsets_.current},
                         forced_, events_);
      }
      pool_.recycle(buffer);
      receive(events_);
      events_.clear();
    }
    if (!events_.blind_spots.empty()) receive(events_);
    foreign_ = buffers.foreign;
    // A buffer that was lent after the flush began, as for our own call, is not due yet.
    overdue_ = buffers.oldest_loan < flushed_ ? buffers.out : 0;
    probe_works_ = probe_works_ || decoder_->own_calls() > own_calls;
    // If probes were heard once, silence means that the records go elsewhere.
    if (!buffers.unread.empty() || !probed_ || (has_seen_cuda() && !probe_works_))
      heard_ = flushed_;
    taken_over_ = buffers.out == 0 && flushed_ - heard_ > longest_silence;
    complete_ = std::max(complete_, std::min(heard_, buffers.oldest_loan));
  }

  /// Every record that starts before this has been read, as far as can be known.
  nanos complete() const { return complete_; }
  bool is_taken_over() const { return taken_over_; }
  /// The driver is in use, and yet nothing has been recorded, not even our own call.
  bool is_bypassed() const { return probed_ && !has_seen_cuda(); }
  nanos clock_error() const { return clock_error_; }
  const name_table& kernel_names() const { return decoder_->kernel_names(); }

  void count_losses(std::vector<loss>& lost) const {
    decoder_->count_losses(lost);
    count_loss(lost, "dropped_records", dropped_);
    count_loss(lost, "dropped_record_bytes", dropped_bytes_);
    count_loss(lost, "clock_steps", clock_steps_);
    count_loss(lost, "foreign_buffers", foreign_);
    count_loss(lost, "unreturned_buffers", forced_ ? overdue_ : 0);
  }

 private:
  static constexpr nanos longest_silence = second;
  static constexpr nanos smallest_step = 200 * microsecond;
  static inline std::atomic<cupti_source*> active{nullptr};

  static void on_request(uint8_t** buffer, size_t* size, size_t* most_records) {
    cupti_source* source = active;
    const bool first = source != nullptr && !source->has_seen_cuda();
    *buffer = source != nullptr ? source->pool_.lend() : buffer_pool::allocate();
    *size = *buffer != nullptr ? buffer_pool::buffer_size : 0;
    *most_records = 0;
    if (first) source->hooks_.on_first_buffer();
  }

  static void on_complete(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/,
                          size_t valid) {
    cupti_source* source = active;
    if (source == nullptr) {
      std::free(buffer);
    } else if (source->pool_.take_back(buffer, valid) >= 2) {
      source->hooks_.on_backlog();
    }
  }

  /// A reset discards the records that are still on the device.
  static void on_api_call(void* /*user*/, int /*domain*/, uint32_t /*function*/, const void* data) {
    cupti_source* source = active;
    if (source != nullptr && *static_cast<const uint32_t*>(data) == cupti::api_entry)
      source->api_.flush_all(0);
  }

  [[gnu::cold]] static gpu_summary refusal(int result) {
    if (result == cupti::slot_taken) {
      return gpu_problem(
          gpu_status::unknown, "Another profiler holds CUPTI, which serves only one at a time.",
          "Run without Nsight, torch.profiler or TensorFlow's profiler to get GPU figures here.");
    }
    return gpu_problem(
        gpu_status::unknown, say("CUPTI would not start (error {}).", {digits(result)}),
        result == cupti::no_privileges ? "Tracing on this device needs root."
                                       : "CUPTI must not be newer than the driver, nor older than "
                                         "the GPU. IDLESCOPE_CUPTI chooses another.");
  }

  /// Registering our own clock with CUPTI gives kernels no times from 12.6 to 13.0, so its clock is
  /// read between two readings of ours instead.
  nanos read_offset() {
    nanos offset = offsets_.current;
    nanos tightest = never;
    for (int attempt = 0; attempt < 3; ++attempt) {
      uint64_t stamp = 0;
      const nanos before = monotonic_now();
      const int result = api_.get_timestamp(&stamp);
      const nanos spread = monotonic_now() - before;
      if (result != cupti::success || spread >= tightest) continue;
      tightest = spread;
      offset = before + spread / 2 - static_cast<nanos>(stamp);
    }
    if (tightest != never) clock_error_ = std::max(clock_error_, tightest / 2 + 1);
    return offset;
  }

  void follow_clock(nanos now) {
    const nanos offset = read_offset();
    const nanos change = std::abs(offset - offsets_.current);
    // Before CUDA is up, CUPTI may use another clock, in which it has stamped nothing.
    if (change > smallest_step + (now - clock_read_) / 1000 && clock_followed_) {
      ++clock_steps_;
      offsets_.before_step = offsets_.current;
      stepped_at_ = now;
      events_.blind_spots.push_back({std::min(complete_, clock_read_), now});
    } else if (change <= smallest_step) {
      clock_error_ = std::max(clock_error_, change);
    }
    offsets_.current = offset;
    clock_read_ = now;
    clock_followed_ = true;
  }

  void count_dropped(nanos now) {
    size_t dropped = 0;
    if (api_.dropped_records(nullptr, 0, &dropped) != cupti::success || dropped == 0) return;
    dropped_ += static_cast<int64_t>(dropped);
    events_.blind_spots.push_back({complete_, now});
  }

  cupti::functions api_{};
  cupti_hooks hooks_{};
  buffer_pool pool_;
  std::unique_ptr<cupti_decoder> decoder_;
  gpu_events events_;

  clock_offsets offsets_;
  nanos clock_read_ = 0, clock_error_ = 0, stepped_at_ = -never;
  bool clock_followed_ = false;

  nanos flushed_ = 0;  ///< When the last flush began.
  nanos heard_ = 0;    ///< The same, for the last one that is known to have reached us.
  nanos complete_ = 0;
  bool forced_ = false, probed_ = false, probe_works_ = false, taken_over_ = false;
  int64_t overdue_ = 0, foreign_ = 0, dropped_ = 0, dropped_bytes_ = 0, clock_steps_ = 0;
};

}  // namespace idlescope::detail
#pragma GCC visibility pop

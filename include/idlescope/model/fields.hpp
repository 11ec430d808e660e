// The one list of a summary's fields. Writing JSON, reading it back and packing a summary for
// another module are each a visitor of it.
#pragma once

#include <iterator>
#include <string>
#include <vector>

#include "wording.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// A member of an object has a name; an element of a list has none. A reader assigns to the values.
class field_visitor {
 public:
  virtual void integer(const char* name, int64_t& value) = 0;
  virtual void real(const char* name, double& value) = 0;
  virtual void flag(const char* name, bool& value) = 0;
  virtual void text(const char* name, std::string& value) = 0;
  /// Whether a value follows, given whether there is one now.
  virtual bool present(const char* name, bool has_value) = 0;
  virtual void begin_object(const char* name) = 0;
  virtual void end_object() = 0;
  /// The number of elements that follow, given the number that there is now.
  virtual size_t begin_list(const char* name, size_t size) = 0;
  virtual void end_list() = 0;
  /// Histograms matter only to `summary::since`, so JSON leaves them out.
  virtual bool wants_histograms() const { return false; }

  void operator()(const char* name, int64_t& value) { integer(name, value); }
  void operator()(const char* name, double& value) { real(name, value); }
  void operator()(const char* name, bool& value) { flag(name, value); }
  void operator()(const char* name, std::string& value) { text(name, value); }

  template <class Value>
  [[gnu::noinline]] void operator()(const char* name, std::optional<Value>& value) {
    if (present(name, value.has_value())) (*this)(name, value ? *value : value.emplace());
  }

  template <class Value>
  void operator()(const char* name, std::vector<Value>& values) {
    const size_t size = begin_list(name, values.size());
    if (size != values.size()) values = std::vector<Value>(size);
    for (Value& value : values) (*this)(nullptr, value);
    end_list();
  }

  template <class Object>
  void operator()(const char* name, Object& object) {
    begin_object(name);
    fields(*this, object);
    end_object();
  }

  template <class Enum, size_t Count>
  void operator()(const char* name, Enum& value, const char* const (&names)[Count]) {
    value = static_cast<Enum>(choice(name, static_cast<size_t>(value), names, Count));
  }

 protected:
  ~field_visitor() = default;

 private:
  size_t choice(const char* name, size_t index, const char* const* names, size_t count) {
    std::string word = names[index];
    text(name, word);
    for (size_t i = 0; i < count; ++i) {
      if (word == names[i]) return i;
    }
    return index;
  }
};

#define IDLESCOPE_FIELD(name) visit(#name, object.name)

[[gnu::cold]] inline void fields(field_visitor& visit, histogram& object) {
  IDLESCOPE_FIELD(first_bin);
  IDLESCOPE_FIELD(counts);
  IDLESCOPE_FIELD(shortest);
  IDLESCOPE_FIELD(longest);
}

[[gnu::cold]] inline void fields(field_visitor& visit, track& object) {
  IDLESCOPE_FIELD(ends_ns);
  IDLESCOPE_FIELD(values);
}

[[gnu::cold]] inline void fields(field_visitor& visit, step_timeline& object) {
  IDLESCOPE_FIELD(index);
  IDLESCOPE_FIELD(duration_ns);
  IDLESCOPE_FIELD(regions);
  IDLESCOPE_FIELD(gpu);
}

[[gnu::cold]] inline void fields(field_visitor& visit, step_series& object) {
  IDLESCOPE_FIELD(group_size);
  IDLESCOPE_FIELD(total_ns);
  IDLESCOPE_FIELD(longest_ns);
}

[[gnu::cold]] inline void fields(field_visitor& visit, time_series& object) {
  IDLESCOPE_FIELD(bin_ns);
  IDLESCOPE_FIELD(data_wait_ns);
  IDLESCOPE_FIELD(gpu_ns);
}

[[gnu::cold]] inline void fields(field_visitor& visit, gpu_summary& object) {
  visit("status", object.status, status_names);
  IDLESCOPE_FIELD(reason);
  IDLESCOPE_FIELD(remedy);
  IDLESCOPE_FIELD(calls);
  IDLESCOPE_FIELD(failed_calls);
  IDLESCOPE_FIELD(memory_calls);
  IDLESCOPE_FIELD(kernels_without_launch);
  IDLESCOPE_FIELD(any_busy_ns);
  IDLESCOPE_FIELD(clock_error_ns);
  IDLESCOPE_FIELD(attached_late);
  IDLESCOPE_FIELD(in_flight_ns);
}

[[gnu::cold]] inline void fields(field_visitor& visit, idle_causes& object) {
  for (size_t i = 0; i < std::size(idle_members); ++i)
    visit(idle_names[i], object.*idle_members[i]);
}

[[gnu::cold]] inline void fields(field_visitor& visit, device_monitor& object) {
  IDLESCOPE_FIELD(memory_total_bytes);
  IDLESCOPE_FIELD(memory_used_bytes);
  IDLESCOPE_FIELD(process_memory_bytes);
  IDLESCOPE_FIELD(utilisation);
  IDLESCOPE_FIELD(clock_mhz);
  IDLESCOPE_FIELD(other_processes);
}

[[gnu::cold]] inline void fields(field_visitor& visit, device_summary& object) {
  IDLESCOPE_FIELD(id);
  IDLESCOPE_FIELD(name);
  IDLESCOPE_FIELD(in_use);
  IDLESCOPE_FIELD(kernels);
  IDLESCOPE_FIELD(busy_ns);
  IDLESCOPE_FIELD(busy_fraction);
  IDLESCOPE_FIELD(compute_ns);
  IDLESCOPE_FIELD(communication_ns);
  IDLESCOPE_FIELD(copy_ns);
  IDLESCOPE_FIELD(idle_ns);
  IDLESCOPE_FIELD(unmeasured_ns);
  IDLESCOPE_FIELD(idle);
  IDLESCOPE_FIELD(multiprocessors);
  IDLESCOPE_FIELD(monitor);
}

[[gnu::cold]] inline void fields(field_visitor& visit, region_summary& object) {
  IDLESCOPE_FIELD(path);
  visit("kind", object.kind, kind_names);
  IDLESCOPE_FIELD(calls);
  IDLESCOPE_FIELD(wall_ns);
  IDLESCOPE_FIELD(self_ns);
  IDLESCOPE_FIELD(p50_ns);
  IDLESCOPE_FIELD(p99_ns);
  IDLESCOPE_FIELD(measured_ns);
  IDLESCOPE_FIELD(busy_ns);
  IDLESCOPE_FIELD(busy_fraction);
  IDLESCOPE_FIELD(launched_ns);
  IDLESCOPE_FIELD(kernels);
  IDLESCOPE_FIELD(adopted_kernels);
  IDLESCOPE_FIELD(data_stall_ns);
  IDLESCOPE_FIELD(samples);
  IDLESCOPE_FIELD(running_samples);
  if (visit.wants_histograms()) IDLESCOPE_FIELD(durations);
}

[[gnu::cold]] inline void fields(field_visitor& visit, gpu_tally& object) {
  constexpr const char* names[gpu_tally::size] = {
      "unmeasured_ns", "compute_ns",     "communication_ns",
      "copy_ns",       "queued_ns",      "rest_ns",
      "data_ns",       "profiler_ns",    "startup_ns",
      "alloc_ns",      "transfer_ns",    "sync_ns",
      "launch_ns",     "host_ns",        "queued_briefly_ns",
      "loading_ns",    "after_drain_ns", "after_drain_briefly_ns",
      "lost_lead_ns",  "drain_wait_ns",  "drains",
      "kernels"};
  for (size_t i = 0; i < gpu_tally::size; ++i) visit(names[i], object.values[i]);
}

[[gnu::cold]] inline void fields(field_visitor& visit, host_tally& object) {
  IDLESCOPE_FIELD(wall_ns);
  IDLESCOPE_FIELD(data_wait_ns);
}

/// Calls are counted only while the GPU is traced, so they stand with its figures.
[[gnu::cold]] inline void fields(field_visitor& visit, host_tally& object,
                                 std::optional<gpu_tally>& gpu) {
  fields(visit, object);
  if (!visit.present("gpu", gpu.has_value())) return;
  visit.begin_object("gpu");
  fields(visit, gpu ? *gpu : gpu.emplace());
  IDLESCOPE_FIELD(syncs);
  IDLESCOPE_FIELD(allocations);
  visit.end_object();
}

[[gnu::cold]] inline void fields(field_visitor& visit, region_share& object) {
  IDLESCOPE_FIELD(region);
  fields(visit, object.host, object.gpu);
  if (object.gpu) IDLESCOPE_FIELD(steps_with_gap);
}

[[gnu::cold]] inline void fields(field_visitor& visit, period& object) {
  fields(visit, object.host, object.gpu);
  IDLESCOPE_FIELD(regions);
}

[[gnu::cold]] inline void fields(field_visitor& visit, phase& object) {
  visit("when", object.when, phase_names);
  fields(visit, static_cast<region_share&>(object));
}

[[gnu::cold]] inline void fields(field_visitor& visit, episode& object) {
  IDLESCOPE_FIELD(start_ns);
  IDLESCOPE_FIELD(duration_ns);
  IDLESCOPE_FIELD(region);
  IDLESCOPE_FIELD(index);
}

[[gnu::cold]] inline void fields(field_visitor& visit, step_group& object) {
  IDLESCOPE_FIELD(count);
  IDLESCOPE_FIELD(total_ns);
  IDLESCOPE_FIELD(first_batches);
  IDLESCOPE_FIELD(first_batch_wait_ns);
  if (visit.wants_histograms()) IDLESCOPE_FIELD(durations);
}

[[gnu::cold]] inline void fields(field_visitor& visit, step_summary& object) {
  IDLESCOPE_FIELD(region);
  fields(visit, object.steady);
  IDLESCOPE_FIELD(mean_ns);
  IDLESCOPE_FIELD(p50_ns);
  IDLESCOPE_FIELD(p99_ns);
  IDLESCOPE_FIELD(deviation_ns);
  IDLESCOPE_FIELD(per_second);
  IDLESCOPE_FIELD(warm_up);
  IDLESCOPE_FIELD(slowest);
  IDLESCOPE_FIELD(series);
  IDLESCOPE_FIELD(typical);
  IDLESCOPE_FIELD(worst);
}

[[gnu::cold]] inline void fields(field_visitor& visit, kernel_summary& object) {
  IDLESCOPE_FIELD(name);
  IDLESCOPE_FIELD(count);
  IDLESCOPE_FIELD(total_ns);
}

[[gnu::cold]] inline void fields(field_visitor& visit, copy_summary& object) {
  IDLESCOPE_FIELD(direction);
  IDLESCOPE_FIELD(memory);
  IDLESCOPE_FIELD(count);
  IDLESCOPE_FIELD(bytes);
  IDLESCOPE_FIELD(total_ns);
}

[[gnu::cold]] inline void fields(field_visitor& visit, work_summary& object) {
  IDLESCOPE_FIELD(kernels);
  IDLESCOPE_FIELD(median_kernel_ns);
  IDLESCOPE_FIELD(fill);
  IDLESCOPE_FIELD(copies);
  if (!visit.wants_histograms()) return;
  IDLESCOPE_FIELD(kernel_durations);
  IDLESCOPE_FIELD(sized_ns);
  IDLESCOPE_FIELD(filled_ns);
}

[[gnu::cold]] inline void fields(field_visitor& visit, host_summary& object) {
  IDLESCOPE_FIELD(wall_ns);
  IDLESCOPE_FIELD(loop_cpu_ns);
  IDLESCOPE_FIELD(loader_cpu_ns);
  IDLESCOPE_FIELD(worker_cpu_ns);
  IDLESCOPE_FIELD(ambiguous_cpu_ns);
  IDLESCOPE_FIELD(busiest_loader_cpu_ns);
  IDLESCOPE_FIELD(loaders);
  IDLESCOPE_FIELD(workers);
  IDLESCOPE_FIELD(run_queue_ns);
  IDLESCOPE_FIELD(throttled_ns);
  IDLESCOPE_FIELD(storage_read_bytes);
  IDLESCOPE_FIELD(cores_allowed);
  IDLESCOPE_FIELD(cores_online);
  IDLESCOPE_FIELD(core_quota);
}

[[gnu::cold]] inline void fields(field_visitor& visit, best_case& object) {
  IDLESCOPE_FIELD(before_ns);
  IDLESCOPE_FIELD(after_ns);
  IDLESCOPE_FIELD(speedup);
}

[[gnu::cold]] inline void fields(field_visitor& visit, finding& object) {
  visit("cause", object.cause, cause_names);
  IDLESCOPE_FIELD(detail);
  IDLESCOPE_FIELD(region);
  IDLESCOPE_FIELD(share);
  IDLESCOPE_FIELD(headline);
  IDLESCOPE_FIELD(evidence);
  IDLESCOPE_FIELD(remedy);
  IDLESCOPE_FIELD(gain);
}

[[gnu::cold]] inline void fields(field_visitor& visit, run_verdict& object) {
  fields(visit, static_cast<finding&>(object));
  IDLESCOPE_FIELD(tentative);
  IDLESCOPE_FIELD(doubts);
  IDLESCOPE_FIELD(findings);
  IDLESCOPE_FIELD(notes);
}

[[gnu::cold]] inline void fields(field_visitor& visit, loss& object) {
  IDLESCOPE_FIELD(name);
  IDLESCOPE_FIELD(count);
}

/// All but `lost`, whose keys in JSON are its data.
[[gnu::cold]] inline void fields(field_visitor& visit, summary& object) {
  IDLESCOPE_FIELD(verdict);
  IDLESCOPE_FIELD(gpu);
  IDLESCOPE_FIELD(start_ns);
  IDLESCOPE_FIELD(wall_ns);
  object.data_wait_measured = visit.present("data_wait_ns", object.data_wait_measured);
  if (object.data_wait_measured) IDLESCOPE_FIELD(data_wait_ns);
  IDLESCOPE_FIELD(devices);
  IDLESCOPE_FIELD(regions);
  IDLESCOPE_FIELD(outside);
  IDLESCOPE_FIELD(steps);
  IDLESCOPE_FIELD(steady);
  IDLESCOPE_FIELD(warm_up);
  IDLESCOPE_FIELD(phases);
  IDLESCOPE_FIELD(longest_gaps);
  IDLESCOPE_FIELD(series);
  IDLESCOPE_FIELD(work);
  IDLESCOPE_FIELD(host);
  IDLESCOPE_FIELD(remarks);
  IDLESCOPE_FIELD(profiler_cpu_ns);
  IDLESCOPE_FIELD(rank);
  IDLESCOPE_FIELD(world_size);
}

#undef IDLESCOPE_FIELD

}  // namespace idlescope::detail
#pragma GCC visibility pop

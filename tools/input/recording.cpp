#include "recording.hpp"

#include <algorithm>

#include "idlescope/analysis/summarise.hpp"
#include "idlescope/diagnosis/verdict.hpp"
#include "idlescope/model/name_pattern.hpp"
#include "idlescope/sources/cuda_names.hpp"
#include "input_error.hpp"

namespace idlescope::tools {

using namespace detail;

recording::recording(region_rules rules) : rules_(std::move(rules)) {
  known.region_names = &region_names_;
  known.kernel_names = &kernel_names_;
  known.short_name = short_kernel_name;
}

thread_id recording::thread(std::string_view process, std::string_view name) {
  thread_key_.assign(process).append(1, '\0').append(name);
  const auto [place, is_new] =
      thread_numbers_.try_emplace(thread_key_, static_cast<thread_id>(threads_.size() + 1));
  if (is_new) threads_.emplace_back();
  return place->second;
}

std::optional<region_kind> recording::chosen_kind(std::string_view name) const {
  if (find_match(rules_.data, name) != nullptr) return region_kind::data;
  if (find_match(rules_.steps, name) != nullptr) return region_kind::step;
  return std::nullopt;
}

std::optional<interval> recording::span(std::optional<nanos> start, std::optional<nanos> duration) {
  // PyTorch writes zeros for records that CUPTI could not time.
  const bool valid = start && duration && *start > -longest_window && *start < latest_time &&
                     *duration >= 0 && *duration < longest_window &&
                     (*start != 0 || *duration != 0);
  if (valid) return interval{*start, *start + *duration};
  ++invalid_times_;
  return std::nullopt;
}

scope_tag recording::tag_for(std::string_view name, region_kind kind) {
  for (const auto* patterns : {&rules_.data, &rules_.steps}) {
    if (const std::string* pattern = find_match(*patterns, name)) {
      return make_tag(region_names_.add(stem_of(*pattern)),
                      patterns == &rules_.data ? region_kind::data : region_kind::step);
    }
  }
  // Leave room for the steps and waits, however many other names there are.
  return make_tag(
      region_names_.add(name, name_table::capacity - (kind == region_kind::region ? 64 : 0)), kind);
}

void recording::add_region(thread_id on, interval time, std::string_view name, region_kind kind) {
  const scope_tag tag = tag_for(name, kind);
  threads_[on - 1].regions.push_back({time, tag});
  if (kind_of(tag) == region_kind::step) loop_thread_ = on;
}

void recording::add_wait_of_loop(interval time, std::string_view name) {
  waits_of_loop_.push_back({time, tag_for(name, region_kind::data)});
}

void recording::include(interval time) {
  window = window ? interval{std::min(window->start, time.start), std::max(window->end, time.end)}
                  : time;
}

void recording::add_edge(thread_id on, nanos time, std::string_view name, region_kind kind,
                         edge_action action) {
  threads_[on - 1].edges.push_back({time, with_action(tag_for(name, kind), action)});
}

void recording::add_call(thread_id on, interval time, std::string_view name, uint32_t correlation,
                         bool failed) {
  const call_traits traits = classify_call(name);
  events.calls.push_back(
      {time.start, time.end, on, correlation, traits.waits_for, traits.role, failed});
}

operation& recording::add_operation(std::optional<interval> time, int32_t device,
                                    uint32_t correlation, work_kind kind) {
  operation& work = events.operations.emplace_back();
  work.start = time ? time->start : never;
  work.end = time ? time->end : never;
  work.device = device;
  work.correlation = correlation;
  work.kind = time ? kind : work_kind::unmeasured;
  return work;
}

void recording::add_kernel(std::optional<interval> time, int32_t device, uint32_t correlation,
                           std::string_view name, int64_t blocks) {
  operation& work = add_operation(time, device, correlation, kernel_kind(name));
  work.name = kernel_names_.add(name);
  work.size = std::max<int64_t>(blocks, 0);
}

/// Turns intervals into edges in order of time. Of two that start together, the longer is outside.
void recording::nest(thread_events& own) {
  std::stable_sort(own.regions.begin(), own.regions.end(), [](const region& a, const region& b) {
    return a.time.start != b.time.start ? a.time.start < b.time.start : a.time.end > b.time.end;
  });
  std::vector<const region*> open;  // A heap: the earliest end, and then the innermost, on top.
  const auto ends_later = [](const region* a, const region* b) {
    return a->time.end != b->time.end ? a->time.end > b->time.end : a < b;
  };
  const auto close_until = [&](nanos time) {
    for (; !open.empty() && open.front()->time.end <= time; open.pop_back()) {
      own.edges.push_back(
          {open.front()->time.end, with_action(open.front()->tag, edge_action::close)});
      std::pop_heap(open.begin(), open.end(), ends_later);
    }
  };
  for (const region& next : own.regions) {
    close_until(next.time.start);
    own.edges.push_back({next.time.start, next.tag});
    open.push_back(&next);
    std::push_heap(open.begin(), open.end(), ends_later);
  }
  close_until(never);
  own.regions = {};
}

interval recording::extent() const {
  interval all = window.value_or(interval{never, -never});
  const auto include = [&](nanos start, nanos end) {
    all = {std::min(all.start, start), std::max(all.end, end)};
  };
  for (const thread_events& own : threads_) {
    for (const edge& event : own.edges) include(event.time, event.time);
  }
  for (const call& event : events.calls) include(event.start, event.end);
  for (const overhead& event : events.overheads) include(event.start, event.end);
  for (const operation& event : events.operations) {
    if (event.kind != work_kind::unmeasured) include(event.start, event.end);
  }
  return all;
}

/// An operation without times is taken to end when the next one that was launched begins.
void recording::place_untimed_operations() {
  const auto is_untimed = [](const operation& work) { return work.start == never; };
  if (std::none_of(events.operations.begin(), events.operations.end(), is_untimed)) return;
  std::stable_sort(events.operations.begin(), events.operations.end(),
                   [](const operation& a, const operation& b) {
                     return std::pair(a.device, a.correlation) < std::pair(b.device, b.correlation);
                   });
  const operation* next = nullptr;
  const nanos end = extent().end;
  for (auto work = events.operations.rbegin(); work != events.operations.rend(); ++work) {
    if (!is_untimed(*work)) {
      next = &*work;
    } else {
      work->start = work->end = next != nullptr && next->device == work->device ? next->start : end;
    }
  }
}

void recording::decide_status() {
  if (live) {
    known.gpu = live->gpu;
    known.remarks = live->remarks;
    known.data_wait_measured = live->data_wait_measured;
    for (const device_summary& device : live->devices) {
      known.devices.push_back(
          {static_cast<int32_t>(device.id), device.name, device.multiprocessors, device.monitor});
    }
    return;
  }
  const auto launches = [](const call& event) {
    return event.role == call_role::kernel_launch && !event.failed;
  };
  const bool has_launches = std::any_of(events.calls.begin(), events.calls.end(), launches);
  if (!events.operations.empty() || (!events.calls.empty() && !has_launches && !ends_early)) {
    known.gpu.status = gpu_status::measured;
    return;
  }
  known.gpu.reason = has_launches ? "The trace holds kernel launches, but none of the kernels."
                                  : "The trace holds no GPU activity.";
  known.gpu.remedy = "Record again with GPU tracing on (ProfilerActivity.CUDA in PyTorch).";
}

void recording::take_from_live_run(summary& run) const {
  if (!live) return;
  run.rank = live->rank;
  run.world_size = live->world_size;
  if (ends_early) return;
  run.host = live->host;
  run.lost = live->lost;
  std::map<std::vector<std::string>, const region_summary*> sampled{{{}, &live->outside}};
  for (const region_summary& own : live->regions) sampled.emplace(own.path, &own);
  const auto take_samples = [&](region_summary& own) {
    const auto found = sampled.find(own.path);
    if (found == sampled.end()) return;
    own.samples = found->second->samples;
    own.running_samples = found->second->running_samples;
  };
  std::for_each(run.regions.begin(), run.regions.end(), take_samples);
  take_samples(run.outside);
}

void recording::check_rules() {
  for (const auto* patterns : {&rules_.data, &rules_.steps}) {
    for (const std::string& pattern : *patterns) {
      if (region_names_.find(stem_of(pattern)) != name_table::missing) continue;
      std::vector<std::string> names;
      for (uint32_t name = name_table::other + 1; name < region_names_.size() && names.size() < 12;
           ++name)
        names.push_back(named(region_names_[name]));
      warnings.push_back(say("no region is named '{}'; it has {}",
                             {pattern, names.empty() ? "none" : joined(names, ", ")}));
    }
  }
}

summary recording::analyse() {
  for (const region& wait : waits_of_loop_) threads_[loop_thread_ - 1].regions.push_back(wait);
  for (thread_events& own : threads_) nest(own);
  const interval all = extent();
  if (all.start == never)
    throw input_error("it holds no region, CUDA call or GPU operation that can be read");
  if (all.end - all.start > longest_window)
    throw input_error("its events span more than a year, so some of their times must be wrong");
  place_untimed_operations();
  decide_status();
  check_rules();
  count_loss(known.lost, "invalid_times", invalid_times_);

  nanos last_work = all.start;
  std::set<int32_t> used;
  for (const operation& work : events.operations) {
    if (work.kind != work_kind::unmeasured) last_work = std::max(last_work, work.end);
    used.insert(work.device);
  }
  // The host's events may have been written first, so the GPU's later work is missing, not absent.
  if (ends_early) complete = std::min(complete, last_work);
  for (const device_description& device : devices) {
    if (used.count(device.id) > 0) known.devices.push_back(device);
  }

  analyser figures(analyser_limits::none());
  if (known.gpu.status != gpu_status::measured) {
    figures.ignore_devices();
    events.clear();
  }
  figures.observe(all.start);
  figures.observe(all.end);
  for (size_t index = 0; index < threads_.size(); ++index) {
    figures.add_scopes(static_cast<thread_id>(index + 1), [&](auto add) {
      for (const edge& event : threads_[index].edges) add(event.time, event.tag);
    });
    threads_[index] = {};
  }
  figures.add(events);
  events = {};
  figures.finish(complete);
  summary run = summarise(figures, known).figures;
  run.rank = rank;
  run.world_size = world_size;
  take_from_live_run(run);
  run.verdict = diagnose(run);
  return run;
}

}  // namespace idlescope::tools

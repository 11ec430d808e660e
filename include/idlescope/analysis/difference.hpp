// The figures between two snapshots of one run.
#pragma once

#include <utility>
#include <vector>

#include "../model/derive.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// Takes from each row the earlier one with the same identity. Rows keep their order, so the search
/// goes on from the last match.
template <class Row, class Same, class Subtract>
void subtract_rows(std::vector<Row>& later, const std::vector<Row>& earlier, Same same,
                   Subtract take) {
  size_t at = 0;
  for (Row& row : later) {
    for (size_t tried = 0; tried < earlier.size(); ++tried, at = (at + 1) % earlier.size()) {
      if (!same(row, earlier[at])) continue;
      take(row, earlier[at]);
      break;
    }
  }
}

inline void subtract(region_summary& later, const region_summary& earlier) {
  later.calls -= earlier.calls;
  later.wall_ns -= earlier.wall_ns;
  later.self_ns -= earlier.self_ns;
  later.samples -= earlier.samples;
  later.running_samples -= earlier.running_samples;
  later.durations.merge(earlier.durations, -1);
  for (const auto figure : {&region_summary::measured_ns, &region_summary::busy_ns,
                            &region_summary::launched_ns, &region_summary::kernels,
                            &region_summary::adopted_kernels, &region_summary::data_stall_ns}) {
    subtract(later.*figure, earlier.*figure);
  }
}

inline void merge(region_share& into, const region_share& other, int64_t sign) {
  into.host.merge(other.host, sign);
  if (into.gpu && other.gpu) into.gpu->merge(*other.gpu, sign);
  into.steps_with_gap += sign * other.steps_with_gap;
}

inline void merge(period& into, const period& other, int64_t sign) {
  into.host.merge(other.host, sign);
  if (into.gpu && other.gpu) into.gpu->merge(*other.gpu, sign);
  subtract_rows(
      into.regions, other.regions,
      [](const region_share& a, const region_share& b) { return a.region == b.region; },
      [sign](region_share& row, const region_share& change) { merge(row, change, sign); });
}

/// Two snapshots may put the end of the warm-up at different steps, so the steady part of the
/// interval is found from the totals.
inline void subtract_steady(summary& later, const summary& earlier) {
  if (!later.steps) {
    merge(later.steady, earlier.steady, -1);
    return;
  }
  if (!earlier.steps || earlier.steps->region != later.steps->region) return;
  step_summary& steps = *later.steps;
  const bool warm_up_is_over =
      steps.warm_up.count <= earlier.steps->warm_up.count + earlier.steps->steady.count;
  step_group& group = warm_up_is_over ? steps.steady : steps.warm_up;
  period& part = warm_up_is_over ? later.steady : later.warm_up;
  if (warm_up_is_over) {
    merge(group, std::exchange(steps.warm_up, {}));
    merge(part, std::exchange(later.warm_up, {}), 1);
  }
  merge(group, earlier.steps->warm_up, -1);
  merge(group, earlier.steps->steady, -1);
  merge(part, earlier.warm_up, -1);
  merge(part, earlier.steady, -1);
}

inline void subtract_phases(summary& later, const summary& earlier) {
  const bool stepped = later.steps && later.steps->steady.count + later.steps->warm_up.count > 0;
  for (phase& apart : later.phases) {
    for (const phase& old : earlier.phases) {
      // What followed the last step then lies between steps now.
      const phase::part now =
          stepped && old.when == phase::part::after_steps ? phase::part::outside_steps : old.when;
      if (old.region == apart.region && now == apart.when) merge(apart, old, -1);
    }
  }
}

inline void drop_before(std::vector<episode>& episodes, nanos time) {
  episodes.erase(std::remove_if(episodes.begin(), episodes.end(),
                                [=](const episode& event) { return event.start_ns < time; }),
                 episodes.end());
}

inline void subtract(work_summary& later, const work_summary& earlier) {
  subtract_rows(
      later.kernels, earlier.kernels,
      [](const kernel_summary& a, const kernel_summary& b) { return a.name == b.name; },
      [](kernel_summary& row, const kernel_summary& old) {
        row.count -= old.count;
        row.total_ns -= old.total_ns;
      });
  subtract_rows(
      later.copies, earlier.copies,
      [](const copy_summary& a, const copy_summary& b) {
        return a.direction == b.direction && a.memory == b.memory;
      },
      [](copy_summary& row, const copy_summary& old) {
        row.count -= old.count;
        row.bytes -= old.bytes;
        row.total_ns -= old.total_ns;
      });
  later.kernel_durations.merge(earlier.kernel_durations, -1);
  later.sized_ns -= earlier.sized_ns;
  later.filled_ns -= earlier.filled_ns;
}

/// The interval begins where the earlier snapshot's GPU figures end, so consecutive intervals lose
/// none of the work that was in flight between them.
[[gnu::cold]] inline summary difference(summary later, const summary& earlier) {
  const nanos settled = earlier.wall_ns - earlier.gpu.in_flight_ns;
  later.start_ns = earlier.start_ns + settled;
  later.wall_ns -= settled;
  later.data_wait_ns -= earlier.data_wait_ns;
  for (const auto figure :
       {&gpu_summary::calls, &gpu_summary::failed_calls, &gpu_summary::memory_calls,
        &gpu_summary::kernels_without_launch, &gpu_summary::any_busy_ns}) {
    subtract(later.gpu.*figure, earlier.gpu.*figure);
  }
  for (device_summary& device : later.devices) {
    device_summary old;
    old.idle.startup = settled;  // If it was not known yet, it had done nothing.
    old.unmeasured_ns = earlier.gpu.in_flight_ns;
    for (const device_summary& known : earlier.devices) {
      if (known.id == device.id) old = known;
    }
    device.kernels -= old.kernels;
    device.compute_ns -= old.compute_ns;
    device.communication_ns -= old.communication_ns;
    device.copy_ns -= old.copy_ns;
    device.unmeasured_ns -= old.unmeasured_ns - earlier.gpu.in_flight_ns;
    nanos owed = 0;  // Carried on, so that no cause goes below zero and the sum holds.
    for (int round = 0; round < 2; ++round) {
      for (const auto cause : idle_members) {
        owed += round == 0 ? old.idle.*cause : 0;
        const nanos taken = std::min(owed, device.idle.*cause);
        device.idle.*cause -= taken;
        owed -= taken;
      }
    }
    device.unmeasured_ns -= owed;
  }
  subtract_rows(
      later.regions, earlier.regions,
      [](const region_summary& a, const region_summary& b) {
        return a.kind == b.kind && a.path == b.path;
      },
      [](region_summary& row, const region_summary& old) { subtract(row, old); });
  later.regions.erase(std::remove_if(later.regions.begin(), later.regions.end(),
                                     [](const region_summary& region) {
                                       return region.calls == 0 && region.wall_ns == 0;
                                     }),
                      later.regions.end());
  subtract(later.outside, earlier.outside);
  subtract_steady(later, earlier);
  subtract_phases(later, earlier);
  // Pictures cannot be subtracted.
  later.series = {};
  if (later.steps) {
    later.steps->series = {};
    later.steps->typical = later.steps->worst = std::nullopt;
    drop_before(later.steps->slowest, later.start_ns);
  }
  drop_before(later.longest_gaps, later.start_ns);
  if (later.work && earlier.work) subtract(*later.work, *earlier.work);
  if (later.host && earlier.host) subtract(*later.host, *earlier.host);
  if (later.host && later.host->wall_ns == 0) later.host.reset();
  for (const loss& old : earlier.lost) count_loss(later.lost, old.name, -old.count);
  subtract(later.profiler_cpu_ns, earlier.profiler_cpu_ns);
  derive(later);
  return later;
}

}  // namespace idlescope::detail
#pragma GCC visibility pop

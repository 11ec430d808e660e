// Why input is slow: preprocessing, storage or a starved CPU, where the host's counters decide it.
#pragma once

#include <string>

#include "steady_view.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// The host's counters as shares of the sampled time, where 1 is one core.
struct loader_signs {
  double loop, ambiguous, loaders, busiest, run_queue, throttled;
  double loop_in_wait = 0;  ///< How much of its wait the loop's thread was on a CPU.
  bool reads_storage;

  loader_signs(const steady_view& view, const host_summary& host, const std::string& region)
      : loop(ratio(host.loop_cpu_ns, host.wall_ns)),
        ambiguous(ratio(host.ambiguous_cpu_ns, host.wall_ns)),
        loaders(ratio(host.loader_cpu_ns + host.worker_cpu_ns, host.wall_ns) - ambiguous),
        busiest(ratio(host.busiest_loader_cpu_ns, host.wall_ns)),
        run_queue(ratio(host.run_queue_ns.value_or(0), host.wall_ns)),
        throttled(ratio(host.throttled_ns.value_or(0), host.wall_ns)),
        reads_storage(ratio(host.storage_read_bytes.value_or(0), host.wall_ns) * 1e9 >=
                      256 * 1024) {
    // The CPU clock bounds it: at least what the rest of the step cannot hold, and at most all of
    // it.
    const double waiting = ratio(view.run.steady.host.data_wait_ns, view.run.steady.host.wall_ns);
    if (waiting <= 0) return;
    loop_in_wait =
        std::min({std::max((loop - 1 + waiting) / waiting, view.on_cpu(region).value_or(0)),
                  loop / waiting, 1.0});
  }
};

/// The largest region that does not belong to the loop's thread, as a clue to what loaders do.
inline std::string costliest_loader_region(const summary& run) {
  const region_summary* best = nullptr;
  for (const region_summary& region : run.regions) {
    bool on_loop =
        region.samples > 0 || region.kernels.value_or(0) > 0 || region.kind != region_kind::region;
    if (on_loop || region.calls < 2 || region.self_ns < run.wall_ns / 4 ||
        (best != nullptr && region.self_ns <= best->self_ns))
      continue;
    for (const region_share& row : run.steady.regions)
      on_loop = on_loop || row.region == joined(region.path, "/");
    if (!on_loop) best = &region;
  }
  return best != nullptr ? named(joined(best->path, "/")) : "";
}

[[gnu::cold]] inline std::string describe_limits(const host_summary& host,
                                                 const loader_signs& signs) {
  std::string limits =
      say("{} of {} allowed", {digits(host.cores_allowed), counted(host.cores_online, "core")});
  if (host.core_quota) limits += say(", quota {} cores", {decimal(*host.core_quota, 1)});
  if (host.throttled_ns) limits += say(", throttled {}", {percent(signs.throttled)});
  return limits + (host.run_queue_ns
                       ? say(", {} threads waiting for one", {decimal(signs.run_queue, 2)})
                       : ", run queue not measured");
}

[[gnu::cold]] inline void blame_preprocessing(finding& found, const steady_view& view,
                                              const host_summary& host, const loader_signs& signs) {
  found.detail = "preprocessing";
  const std::string region = costliest_loader_region(view.run);
  const std::string cheaper = region.empty()
                                  ? "make preprocessing cheaper (cache it, or do it on the GPU)"
                                  : say("make {} cheaper", {region});
  if (signs.busiest < 0.7) {
    add_evidence(found,
                 "The loop's own thread makes each batch: it was on a CPU for {} of the wait.",
                 {percent(signs.loop_in_wait)});
    found.remedy =
        say("Load in parallel workers that prefetch (num_workers, tf.data's prefetch), or {}.",
            {cheaper});
    return;
  }
  const int64_t loaders = std::max<int64_t>(host.loaders + host.workers, 1);
  add_evidence(found, "{} kept {} cores busy, the busiest {} of the time.",
               {host.workers > 0 ? counted(host.workers, "worker process")
                                 : counted(loaders, "loader thread"),
                decimal(signs.loaders, 1), percent(std::min(signs.busiest, 1.0))});
  const auto needed = static_cast<int64_t>(
      static_cast<double>(loaders) * (found.gain ? found.gain->speedup : 2) + 0.9);
  const auto cores = static_cast<int64_t>(
      std::min(static_cast<double>(host.cores_allowed), host.core_quota.value_or(1e9)));
  found.remedy = needed <= cores
                     ? say("Raise the loaders from {} to about {}, or {}.",
                           {digits(loaders), digits(needed), cheaper})
                     : say("It would take about {} loaders, with only {} to run them: {}.",
                           {counted(needed), counted(cores, "core"), cheaper});
}

/// Adds the detail, its evidence and a remedy to a finding about input.
[[gnu::cold]] inline void explain_input(finding& found, const steady_view& view) {
  found.detail = "unknown";
  found.remedy =
      "Prefetch batches in parallel workers (num_workers, tf.data's prefetch). If that is done, "
      "time reading and decoding apart.";
  if (!view.run.host) {
    add_evidence(found,
                 "No host counters were sampled, so preprocessing, storage and a starved CPU all "
                 "remain possible.");
    return;
  }
  const host_summary& host = *view.run.host;
  const loader_signs signs(view, host, found.region);
  const std::string limits = describe_limits(host, signs);
  const std::string reads =
      host.storage_read_bytes ? byte_rate(*host.storage_read_bytes, host.wall_ns) : "not measured";
  const double used = signs.loop + signs.loaders + signs.ambiguous;
  const bool confined = host.cores_allowed < host.cores_online &&
                        used >= 0.9 * static_cast<double>(host.cores_allowed);
  if (signs.throttled >= 0.1 || confined || signs.run_queue >= std::max(0.25, 0.5 * used)) {
    found.detail = "cpu_starved";
    add_evidence(found, "Loading is short of CPU: the program kept {} cores busy, with {}.",
                 {decimal(used, 1), limits});
    found.remedy = signs.throttled >= 0.1
                       ? "Raise the container's CPU limit. More workers would not help."
                   : confined ? "Widen the CPU affinity (taskset, --cpus-per-task, the MPI "
                                "binding). More workers would not help."
                   : used >= 0.9 * static_cast<double>(host.cores_allowed)
                       ? "Every core is taken, so more workers would not help. Make preprocessing "
                         "cheaper (cache it, or do it on the GPU), or get more cores."
                       : "Other processes are taking the cores: stop or move them. More workers "
                         "would not help.";
    return;
  }
  if (signs.busiest >= 0.7 || signs.loop_in_wait >= 0.7) {
    blame_preprocessing(found, view, host, signs);
  } else if (signs.ambiguous >= 0.7) {
    add_evidence(found,
                 "Cause unknown: other threads kept {} cores busy, but they may be OpenMP's, which "
                 "spin when idle. A scope in a loader's thread marks it as one.",
                 {decimal(signs.ambiguous, 1)});
  } else if (signs.reads_storage) {
    found.detail = "storage";
    add_evidence(found,
                 "Loading waits for storage: {} came from it, while the busiest loader was on a "
                 "CPU {} of the time.",
                 {reads, percent(std::max(signs.busiest, signs.loop_in_wait))});
    found.remedy =
        "Move the data to an SSD or into memory, pack small files into large ones, or read with "
        "more workers at once.";
    return;
  } else {
    add_evidence(found,
                 "Loading is mostly asleep (the busiest loader is on a CPU {} of the time), cause "
                 "unknown: a network, a lock or a sleep would look like this.",
                 {percent(std::max(signs.busiest, signs.loop_in_wait))});
  }
  add_evidence(found, "Storage reads: {}. CPU: {}.", {reads, limits});
}

}  // namespace idlescope::detail
#pragma GCC visibility pop

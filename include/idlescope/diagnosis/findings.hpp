// Each way of losing GPU time: how much is lost, the evidence, and the remedy that fits it.
#pragma once

#include <string>

#include "input.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// Whether syncs that drain the queue come many times a step, rather than once or twice.
inline bool syncs_often(const gpu_tally& gpu, int64_t steps) {
  return gpu[gpu_figure::drains] >=
         (steps > 0 ? 4 * steps : std::max<int64_t>(gpu[gpu_figure::kernels] / 20, 8));
}

inline nanos loss_to(verdict_cause cause, const gpu_tally& gpu, int64_t steps) {
  const nanos after_syncs = syncs_often(gpu, steps) ? gpu[gpu_figure::after_drain_briefly] : 0;
  switch (cause) {
    case verdict_cause::input_bound: return gpu[gpu_figure::data];
    case verdict_cause::launch_bound:
      return gpu[gpu_figure::launch] + gpu[gpu_figure::queued_briefly] - after_syncs;
    case verdict_cause::host_bound: return gpu[gpu_figure::host] + gpu[gpu_figure::loading];
    case verdict_cause::sync_bound: return gpu[gpu_figure::sync] + after_syncs;
    case verdict_cause::transfer_bound: return gpu[gpu_figure::copy] + gpu[gpu_figure::transfer];
    case verdict_cause::alloc_bound: return gpu[gpu_figure::alloc];
    case verdict_cause::communication_bound: return gpu[gpu_figure::communication];
    case verdict_cause::device_wait:
      return gpu[gpu_figure::queued] - gpu[gpu_figure::queued_briefly];
    default: return 0;
  }
}

inline void place(finding& found, const region_share* row) {
  if (row != nullptr) found.region = row->region;
}

[[gnu::cold]] inline void word_input(finding& found, const steady_view& view, nanos lost) {
  place(found, view.most<gpu_figure::data>());
  found.headline = say("The GPU sat idle waiting for {} for {}.",
                       {found.region.empty() ? "data" : named(found.region), view.of_each(lost)});
  const nanos wait = std::max(scaled(view.run.steady.host.data_wait_ns,
                                     ratio(view.gpu.measured(), view.run.steady.host.wall_ns)),
                              lost);
  add_evidence(found,
               "The loop waits {} for input: {} of that leaves the GPU idle, and {} is hidden "
               "behind GPU work.",
               {view.per_step(wait), percent(lost, wait), percent(wait - lost, wait)});
  explain_input(found, view);
  if (!view.run.steps) return;
  const step_group& steps = view.run.steps->steady;
  const double first = ratio(steps.first_batch_wait_ns, view.run.steady.host.data_wait_ns);
  if (first < 0.25 || steps.first_batches * 4 > steps.count) return;
  add_evidence(found,
               "{} of the wait is for the first batch of a pass over the data ({}, {} each).",
               {percent(first), counted(steps.first_batches, "pass"),
                duration(steps.first_batch_wait_ns / steps.first_batches)});
  if (first >= 0.5)
    found.remedy =
        "Keep the loader's workers alive between epochs (persistent_workers), or make epochs "
        "longer.";
}

[[gnu::cold]] inline void word_launch(finding& found, const steady_view& view, nanos lost) {
  place(found, view.most<gpu_figure::launch>());
  found.headline = say("Short gaps between kernels take {}.", {view.of_each(lost)});
  const work_summary* work = view.run.work ? &*view.run.work : nullptr;
  add_evidence(found,
               "CUDA works, but the host issues kernels more slowly than the GPU runs them: {}, "
               "median {}{}.",
               {view.rate(view.gpu[gpu_figure::kernels], "kernel"),
                duration(work != nullptr ? work->median_kernel_ns.value_or(0) : 0),
                work != nullptr && work->fill
                    ? say(", filling {} of the multiprocessors", {percent(*work->fill)})
                    : ""});
  found.remedy =
      "Give each kernel more work with larger batches, or launch fewer: CUDA graphs, "
      "torch.compile, XLA, fused optimisers.";
}

[[gnu::cold]] inline void word_host(finding& found, const steady_view& view, nanos lost) {
  if (view.gpu[gpu_figure::loading] > view.gpu[gpu_figure::host]) {
    found.detail = "compilation";
    place(found, view.most<gpu_figure::loading>());
    found.headline =
        say("The GPU waited for kernels to be compiled or loaded for {}.", {view.of_each(lost)});
    add_evidence(found, "It goes on after the first kernel and the warm-up, mostly in {}.",
                 {named(found.region)});
    found.remedy =
        "Keep input shapes fixed, since new ones need new kernels, and build for this GPU's "
        "architecture.";
    return;
  }
  const region_share* row = view.most<gpu_figure::host>();
  place(found, row);
  const std::string where = named(found.region);
  found.headline =
      say("The GPU waited on the host for {}, most of all in {}.", {view.of_each(lost), where});
  if (row == nullptr || !row->gpu) return;
  const bool step_after_step = row->steps_with_gap * 3 > view.steps * 2;
  const bool now_and_then = !step_after_step && row->steps_with_gap > 0 &&
                            (*row->gpu)[gpu_figure::host] / row->steps_with_gap >= view.cycle() / 2;
  const std::optional<double> running = view.on_cpu(found.region);
  add_evidence(
      found, "The GPU idles {} in {}{}.{}",
      {view.per_step((*row->gpu)[gpu_figure::host]), where,
       now_and_then                        ? say(", all in one step of every {}",
                                                 {counted((view.steps + row->steps_with_gap / 2) / row->steps_with_gap)})
       : view.steps > 1 && step_after_step ? ", step after step"
                                           : "",
       !running ? ""
       : *running >= 0.5
           ? say(" The thread is on a CPU there ({} of samples).", {percent(*running)})
           : say(" The thread is asleep there ({} of samples).", {percent(1 - *running)})});
  const copy_summary out = view.copies("device to host");
  const int64_t all_steps = view.steps + (view.run.steps ? view.run.steps->warm_up.count : 0);
  const bool round_trip = !now_and_then && view.steps > 0 && out.bytes / all_steps >= 64 * 1024 &&
                          view.copies("host to device").bytes >= out.bytes / 4 &&
                          view.gpu[gpu_figure::after_drain] * 2 >= lost;
  if (round_trip) {
    found.detail = "cpu_round_trip";
    add_evidence(found,
                 "The gap follows a wait for the GPU, and each step copies {} to the host: part of "
                 "the model seems to run on the CPU.",
                 {bytes(out.bytes / all_steps)});
    found.remedy =
        say("Keep that part on the GPU: look for .cpu(), NumPy or an operator without a CUDA "
            "kernel in {}.",
            {where});
  } else if (found.region.empty() || (view.run.steps && found.region == view.run.steps->region)) {
    found.remedy =
        view.run.data_wait_ns == 0
            ? "Put scopes around the parts of the loop to see which it is. No data wait is marked, "
              "so it may well be the loader."
            : "Put scopes around the parts of the loop that have none, to see which it is.";
  } else {
    found.remedy =
        say(now_and_then ? "Do {} less often, or on another thread."
                         : "Make {} faster, or overlap it with GPU work on another thread.",
            {where});
  }
}

inline constexpr const char* sync_remedy =
    "Keep values on the GPU and read them every N steps (.item(), .cpu(), print); copy from pinned "
    "memory without blocking.";

[[gnu::cold]] inline void word_sync(finding& found, const steady_view& view, nanos lost) {
  const region_share* row = view.most([](const region_share& share) { return share.host.syncs; });
  place(found, row != nullptr ? row : view.most<gpu_figure::drains>());
  found.headline = say("Synchronising with the GPU leaves it idle for {}.", {view.of_each(lost)});
  add_evidence(found, "There are {}, most in {}; {} return just as the GPU runs out of work.",
               {view.rate(view.run.steady.host.syncs, "sync call"), named(found.region),
                view.rate(view.gpu[gpu_figure::drains], "blocking call")});
  found.remedy = sync_remedy;
}

[[gnu::cold]] inline void word_transfer(finding& found, const steady_view& view, nanos lost) {
  found.headline = say("Copies hold up the kernels for {}.", {view.of_each(lost)});
  copy_summary largest;
  if (view.run.work) {
    for (const copy_summary& copy : view.run.work->copies) {
      if (copy.total_ns > largest.total_ns) largest = copy;
    }
  }
  const bool uses_host = largest.direction.find("host") != std::string::npos;
  if (largest.count > 0) {
    add_evidence(
        found, "Most copy time is {}: {} in the whole run{}.",
        {describe_route(largest), counted(largest.count, "transfer"),
         largest.bytes > 0
             ? say(", {} at {}", {bytes(largest.bytes), byte_rate(largest.bytes, largest.total_ns)})
             : ""});
  }
  found.remedy = largest.memory == "pageable"
                     ? "Use pinned host memory (pin_memory, cudaMallocHost), and copy "
                       "on a second stream while the previous batch computes."
                 : uses_host
                     ? "Copy on a second stream while the previous batch computes, or copy less "
                       "(bytes instead of floats)."
                     : "Copy less on the device: write results in place, and merge small copies.";
}

[[gnu::cold]] inline void word_alloc(finding& found, const steady_view& view, nanos lost) {
  place(found, view.most<gpu_figure::alloc>());
  found.headline = say("The GPU sat idle in memory allocation for {}.", {view.of_each(lost)});
  add_evidence(
      found, "There are {}; they cost most in {}.",
      {view.rate(view.run.steady.host.allocations, "allocator call"), named(found.region)});
  found.remedy =
      "Allocate once and reuse, or use a pool (cudaMallocAsync). Do not empty a framework's cache "
      "in the loop.";
}

[[gnu::cold]] inline void word_communication(finding& found, const steady_view& view, nanos lost) {
  found.headline = say("Only NCCL was running for {}.", {view.of_each(lost)});
  add_evidence(
      found,
      "NCCL kernels spin while they wait for other ranks, so they read as busy. Compute takes {}.",
      {view.per_step(view.gpu[gpu_figure::compute])});
  found.remedy =
      "Compare the ranks (idlescope report FILE...): the one that waits least is the straggler. If "
      "all wait alike, overlap or reduce communication.";
}

inline int64_t other_processes(const summary& run) {
  int64_t most = -1;
  for (const device_summary& device : run.devices) {
    if (device.in_use) most = std::max(most, device.monitor.other_processes.value_or(-1));
  }
  return most;
}

[[gnu::cold]] inline void word_device_wait(finding& found, const steady_view& view, nanos lost) {
  found.headline =
      say("Work was queued but the GPU did not start it for {}.", {view.of_each(lost)});
  if (const int64_t others = other_processes(view.run); others > 0) {
    found.detail = "shared_gpu";
    add_evidence(found, "The host is not to blame: this GPU is shared with {}.",
                 {counted(others, "other process")});
    found.remedy = "Give the job a GPU of its own; nvidia-smi lists the other processes.";
    return;
  }
  add_evidence(found,
               "The host is not to blame. The work waited for another stream, a host callback{} or "
               "kernels that are missing from the records.",
               {other_processes(view.run) == 0 ? "" : ", another process"});
  found.remedy =
      "Look for cudaStreamWaitEvent and host callbacks ahead of the waiting work, and check that "
      "the GPU is not shared.";
}

[[gnu::cold]] inline finding describe_loss(verdict_cause cause, const steady_view& view,
                                           nanos lost) {
  constexpr void (*words[])(finding&, const steady_view&, nanos) = {
      word_input,    word_launch, word_host,          word_sync,
      word_transfer, word_alloc,  word_communication, word_device_wait};
  finding found;
  found.cause = cause;
  found.share = view.share(lost);
  found.gain = view.gain(lost);
  words[static_cast<size_t>(cause) - static_cast<size_t>(verdict_cause::input_bound)](found, view,
                                                                                      lost);
  return found;
}

// Two causes that hide behind others.

/// Without the draining calls, a step takes at best the longer of the GPU's time and the host's.
inline nanos saved_without_drains(const steady_view& view) {
  const nanos gpu_time =
      view.gpu.busy() + view.gpu[gpu_figure::copy] + view.gpu[gpu_figure::queued];
  return view.gpu[gpu_figure::after_drain] > 0
             ? std::min(view.judged - gpu_time, view.gpu[gpu_figure::drain_wait])
             : 0;
}

[[gnu::cold]] inline finding describe_drain(const steady_view& view, nanos saved) {
  finding found;
  found.cause = verdict_cause::sync_bound;
  found.detail = "drained_queue";
  found.share = view.share(saved);
  found.gain = view.gain(saved);
  place(found, view.most<gpu_figure::drain_wait>());
  found.headline = say("A wait for the GPU in {} drains its queue, so host and GPU take turns.",
                       {named(found.region)});
  add_evidence(found, "There are {}. The host waits {} in them, and the GPU then idles {}.",
               {view.rate(view.gpu[gpu_figure::drains], "such call"),
                view.per_step(view.gpu[gpu_figure::drain_wait]),
                view.per_step(view.gpu[gpu_figure::after_drain])});
  found.remedy = sync_remedy;
  return found;
}

[[gnu::cold]] inline finding describe_hidden_fetch(const steady_view& view, nanos saved) {
  finding found;
  found.cause = verdict_cause::input_bound;
  found.detail = "hidden_fetch";
  found.share = view.share(saved);
  found.gain = view.gain(saved);
  found.headline =
      say("GPU work hides the fetch, but it costs the host its lead: {}.", {view.of_each(saved)});
  add_evidence(found, "After a hidden fetch the GPU runs out of work and idles {}.",
               {view.per_step(saved)});
  found.remedy = "Prefetch on another thread, so that the loop gets each batch at once.";
  return found;
}

}  // namespace idlescope::detail
#pragma GCC visibility pop

#include "tensorflow.hpp"

#include <algorithm>

#include "idlescope/model/derive.hpp"
#include "idlescope/platform/process_counters.hpp"
#include "idlescope/sources/cuda_names.hpp"
#include "kineto.hpp"

namespace idlescope::tools {
namespace {

using namespace detail;

/// From "size:4096" in a copy's details, or "grid:8,2,1" in a kernel's.
int64_t size_in(std::string details) {
  if (const auto bytes = number_after(details, "size:")) return *bytes;
  std::replace(details.begin(), details.end(), ',', ' ');
  int64_t blocks = 1;
  for (int axis = 0; axis < 3; ++axis)
    blocks *= std::clamp<int64_t>(number_after(details, "grid:", axis).value_or(0), 0, 1 << 20);
  return blocks;
}

/// Only a device's own lanes begin so; "/job:.../device:GPU:0" is the host scheduling its
/// operators.
std::optional<int32_t> gpu_of(const std::string& process) {
  const size_t at = process.find("/device:GPU:");
  if (at == std::string::npos || (at > 0 && process[at - 1] != ' ')) return std::nullopt;
  return static_cast<int32_t>(number_after(process, "/device:GPU:").value_or(0));
}

}  // namespace

void tensorflow_reader::read(const chrome_event& event, recording& run) {
  const std::string& name = event[chrome_event::name];
  if (event[chrome_event::phase] == "M" && name == "process_name") {
    processes_[event[chrome_event::process]].name = event[chrome_event::label];
  } else if (event[chrome_event::phase] == "M" && name == "thread_name") {
    processes_[event[chrome_event::process]].lanes[event[chrome_event::thread]].name =
        event[chrome_event::label];
  } else if (event[chrome_event::phase] == "X" &&
             (event[chrome_event::category].empty() || event[chrome_event::category] == "Op")) {
    const std::string& details = event[chrome_event::details];
    if (const auto time = span_of(event, run)) {
      processes_[event[chrome_event::process]].lanes[event[chrome_event::thread]].events.push_back(
          {&*names_.insert(name).first, *time, correlation_of(event), size_in(details),
           contains(details, "pageable") ? " pageable"
           : contains(details, "pinned") ? " pinned"
                                         : "",
           !event[chrome_event::step_number].empty()});
    }
  }
}

bool tensorflow_reader::has_merged_streams(int32_t device) const {
  return std::any_of(processes_.begin(), processes_.end(), [=](const auto& entry) {
    const std::string& name = entry.second.name;
    return gpu_of(name) == device && contains(name, "/stream:all");
  });
}

void tensorflow_reader::add_host_lane(const lane& own, thread_id thread, recording& run) {
  for (const held_event& event : own.events) {
    const std::string& name = *event.name;
    if (event.is_step) {
      run.add_region(thread, event.time, name.substr(0, name.find(' ')),
                     region_kind::step);  // "train 7"
    } else if (starts_with(name, "IteratorGetNext") && contains(name, "::DoCompute")) {
      run.add_wait_of_loop(event.time, "IteratorGetNext");
    } else if (event.correlation != 0) {
      // A launch carries the name of what it launched.
      run.add_call(thread, event.time,
                   starts_with(name, "cu")       ? name
                   : starts_with(name, "Memcpy") ? "cuMemcpy"
                                                 : "",
                   event.correlation);
    } else if (run.chosen_kind(name)) {
      run.add_region(thread, event.time, name, region_kind::region);
    } else {
      run.include(event.time);
    }
  }
}

void tensorflow_reader::add_device_lane(const lane& own, int32_t device, bool copies_only,
                                        recording& run) {
  for (const held_event& event : own.events) {
    if (copies_only || starts_with_any(*event.name, {"MEMCPY", "Memcpy", "MEMSET", "Memset"})) {
      describe_copy(run.add_operation(event.time, device, event.correlation, work_kind::copy),
                    *event.name + event.memory, event.size);
    } else {
      run.add_kernel(event.time, device, event.correlation, *event.name, event.size);
    }
  }
}

void tensorflow_reader::finish(recording& run) const {
  for (const auto& [id, own] : processes_) {
    const std::optional<int32_t> device = gpu_of(own.name);
    if (!device && !contains(own.name, "/host:") && !contains(own.name, "/job:")) continue;

    const bool has_streams = contains(own.name, "/stream:") ||
                             std::any_of(own.lanes.begin(), own.lanes.end(), [](const auto& entry) {
                               return starts_with(entry.second.name, "Stream #");
                             });
    for (const auto& [thread, each] : own.lanes) {
      // TensorFlow 2 derives its other lanes from the streams. TensorFlow 1 repeats its streams on
      // "memcpy" and "stream:all", which alone tell copies from kernels.
      const bool copies_only = contains(own.name, "/memcpy");
      if (!device) {
        add_host_lane(each, run.thread(id, thread), run);
      } else if (starts_with(each.name, "Stream #") || copies_only ||
                 contains(own.name, "/stream:all") ||
                 (contains(own.name, "/stream:") && !has_merged_streams(*device))) {
        add_device_lane(each, *device, copies_only, run);
      } else if (!has_streams) {
        // Something ran, but on a lane of a kind that is not known.
        for (const held_event& event : each.events) run.events.blind_spots.push_back(event.time);
        count_loss(run.known.lost, "unknown_gpu_events", static_cast<int64_t>(each.events.size()));
      }
    }
  }
}

}  // namespace idlescope::tools

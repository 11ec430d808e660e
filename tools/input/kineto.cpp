#include "kineto.hpp"

#include <strings.h>

#include "idlescope/sources/cuda_names.hpp"

namespace idlescope::tools {
namespace {

using namespace detail;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

void read_region(const chrome_event& event, recording& run, bool is_annotation) {
  const std::string& name = event[chrome_event::name];
  const bool is_step = starts_with(name, "ProfilerStep#");
  const bool is_data = starts_with(name, "enumerate(Data");
  // The 2021 schema files annotations among the operators.
  if (!is_annotation && !is_step && !is_data && !starts_with(name, "Optimizer.") &&
      !run.chosen_kind(name))
    return;
  if (const auto time = span_of(event, run)) {
    run.add_region(thread_of(event, run), *time, is_step ? "step" : std::string_view(name),
                   is_step   ? region_kind::step
                   : is_data ? region_kind::data
                             : region_kind::region);
  }
}

void read_overhead(const chrome_event& event, recording& run) {
  const std::string& name = event[chrome_event::name];
  if (contains(name, "Command Buffer")) return;  // The GPU was ahead of the host.
  const bool is_startup =
      contains(name, "Loading") || contains(name, "Compil") || contains(name, "JIT");
  if (const auto time = span_of(event, run)) {
    run.events.overheads.push_back(
        {time->start, time->end, is_startup ? overhead_class::startup : overhead_class::profiler});
  }
}

int32_t device_of(const chrome_event& event) {
  const std::string& stated = event[chrome_event::device];
  return static_cast<int32_t>(
      parse_decimal(stated.empty() ? event[chrome_event::process] : stated).value_or(0));
}

}  // namespace

void describe_copy(operation& copy, std::string_view description, std::optional<int64_t> bytes) {
  const auto says = [&](std::string_view a, std::string_view b) {
    return contains(description, a) || contains(description, b);
  };
  copy.route = says("Memset", "MEMSET") ? copy_route::fill
               : says("Hto", "H2D")     ? copy_route::to_device
               : says("toH", "D2H")     ? copy_route::to_host
               : says("PtoP", "P2P")    ? copy_route::between_devices
               : says("DtoD", "D2D")    ? copy_route::on_device
                                        : copy_route::other;
  copy.pageable = says("Pageable", "pageable");
  copy.size = std::clamp<int64_t>(bytes.value_or(0), 0, int64_t{1} << 44);
}

bool read_kineto_event(const chrome_event& event, recording& run) {
  const auto is = [&](std::string_view category) {
    const std::string& own = event[chrome_event::category];
    return own.size() == category.size() &&
           strncasecmp(own.data(), category.data(), own.size()) == 0;
  };
  if (event[chrome_event::phase] != "X") return false;
  if (is("cpu_op") || is("operator") || is("user_annotation")) {
    read_region(event, run, is("user_annotation"));
  } else if (is("cuda_runtime") || is("cuda_driver") || is("runtime")) {
    if (const auto time = span_of(event, run))
      run.add_call(thread_of(event, run), *time, event[chrome_event::name], correlation_of(event));
  } else if (is("kernel")) {
    run.add_kernel(span_of(event, run), device_of(event), correlation_of(event),
                   event[chrome_event::name], event.blocks);
  } else if (is("gpu_memcpy") || is("memcpy") || is("gpu_memset") || is("memset")) {
    describe_copy(run.add_operation(span_of(event, run), device_of(event), correlation_of(event),
                                    work_kind::copy),
                  event[chrome_event::name], parse_decimal(event[chrome_event::bytes]));
  } else if (is("overhead")) {
    read_overhead(event, run);
  } else {
    return is("python_function") || is("gpu_user_annotation") || is("cuda_sync") || is("trace");
  }
  return true;
}

void read_kineto_header(const json_value& root, recording& run) {
  for (const json_value& device : root["deviceProperties"].items) {
    run.devices.push_back({static_cast<int32_t>(device["id"].integer().value_or(0)),
                           device["name"].text,
                           device["numSms"].integer(),
                           {}});
  }
  run.rank = root["distributedInfo"]["rank"].integer();
  run.world_size = root["distributedInfo"]["world_size"].integer();
}

}  // namespace idlescope::tools

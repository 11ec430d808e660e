// Finds and loads CUPTI. Only call this with a working driver: without one, CUPTI 13.2 crashes.
#pragma once

#include <string>
#include <vector>

#include "cuda_driver.hpp"
#include "cupti_abi.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// In order: a copy that the process has already, since two must not be active; the user's choice;
/// the one that belongs to the loaded runtime; the system's. `driver_major` is 0 if it is unknown.
[[gnu::cold]] inline library find_cupti(const std::string& chosen, int driver_major) {
  constexpr const char* sonames[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so.11.8"};
  for (const char* soname : sonames) {
    if (const library loaded = library::already_loaded(soname)) return loaded;
  }
  if (!chosen.empty()) return library::load(chosen);

  std::vector<std::string> folders;
  if (std::string runtime = library::loaded_path("libcudart"); !runtime.empty()) {
    runtime.erase(runtime.rfind('/'));
    for (const char* beside : {"/", "/../../cuda_cupti/lib/", "/../extras/CUPTI/lib64/",
                               "/../../../extras/CUPTI/lib64/"})
      folders.push_back(runtime + beside);
  }

  folders.emplace_back();
  for (const std::string& toolkit : {environment("CUDA_HOME"), std::string("/usr/local/cuda")}) {
    if (toolkit.empty()) continue;
    for (const char* inside : {"/lib64/", "/extras/CUPTI/lib64/"})
      folders.push_back(toolkit + inside);
  }
  for (const std::string& folder : folders) {
    int major = 13;
    for (const char* soname : sonames) {
      const bool too_new = driver_major != 0 && major > driver_major;
      --major;
      if (too_new) continue;
      if (const library loaded = library::load(folder + soname)) return loaded;
    }
  }
  return {};
}

/// Says what is wrong if the library cannot be used.
[[gnu::cold]] inline std::optional<gpu_summary> load_cupti(cupti::functions& api, uint32_t& version,
                                                           const std::string& chosen,
                                                           int driver_major) {
  constexpr const char* install =
      "Install CUPTI (it comes with the CUDA toolkit and with PyTorch's wheels), or set "
      "IDLESCOPE_CUPTI to its libcupti.so.";
  const library found = find_cupti(chosen, driver_major);
  if (!found) {
    return gpu_problem(
        gpu_status::unknown,
        chosen.empty() ? "CUPTI, the library that traces the GPU, was not found."
                       : say("IDLESCOPE_CUPTI could not be loaded ({}).", {library::last_error()}),
        install);
  }
  const bool whole = found.bind(api.get_version, "cuptiGetVersion") &&
                     found.bind(api.subscribe, "cuptiSubscribe") &&
                     found.bind(api.unsubscribe, "cuptiUnsubscribe") &&
                     found.bind(api.enable_callback, "cuptiEnableCallback") &&
                     found.bind(api.get_callback_name, "cuptiGetCallbackName") &&
                     found.bind(api.set_thread_id_type, "cuptiSetThreadIdType") &&
                     found.bind(api.get_timestamp, "cuptiGetTimestamp") &&
                     found.bind(api.set_attribute, "cuptiActivitySetAttribute") &&
                     found.bind(api.register_callbacks, "cuptiActivityRegisterCallbacks") &&
                     found.bind(api.enable, "cuptiActivityEnable") &&
                     found.bind(api.flush_all, "cuptiActivityFlushAll") &&
                     found.bind(api.next_record, "cuptiActivityGetNextRecord") &&
                     found.bind(api.dropped_records, "cuptiActivityGetNumDroppedRecords");
  if (!whole)
    return gpu_problem(gpu_status::unknown,
                       say("The library is not CUPTI ({}).", {library::last_error()}), install);
  found.bind(api.enable_runtime_api, "cuptiActivityEnableRuntimeApi");
  found.bind(api.enable_driver_api, "cuptiActivityEnableDriverApi");
  if (api.get_version(&version) != cupti::success || version < cupti::oldest_version ||
      version >= cupti::first_unknown_version) {
    return gpu_problem(
        gpu_status::unknown,
        say("CUPTI's version is {}, and only the records of CUDA 11.8 to 13.x can be read.",
            {digits(version)}),
        "Set IDLESCOPE_CUPTI to a CUPTI of one of those releases.");
  }
  return std::nullopt;
}

}  // namespace idlescope::detail
#pragma GCC visibility pop

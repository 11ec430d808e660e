// A CUPTI client with nothing of the profiler but its declarations, for looking at CUPTI itself.
#pragma once

#include <functional>
#include <idlescope/sources/cuda_names.hpp>
#include <idlescope/sources/cupti_library.hpp>
#include <mutex>

namespace bare {

using namespace idlescope::detail;

inline cupti::functions api;
inline uint32_t version = 0;
inline void* subscriber = nullptr;
inline std::mutex mutex;
/// Called for each buffer, under `mutex`.
inline std::function<void(uint8_t* data, size_t valid)> on_buffer;

inline void require(int result, const char* what) {
  if (result == 0) return;
  std::fprintf(stderr, "%s failed with %d\n", what, result);
  std::exit(1);
}

inline void attach(std::initializer_list<uint32_t> kinds, cupti::api_callback* callback) {
  cuda_driver driver;
  auto problem = driver.load(false);
  if (!problem)
    problem = load_cupti(api, version, environment("IDLESCOPE_CUPTI"), driver.major_version());
  if (problem) require(1, problem->reason.c_str());
  require(api.subscribe(&subscriber, callback, nullptr), "subscribing");
  require(api.set_thread_id_type(cupti::system_thread_ids), "choosing thread ids");
  require(
      api.register_callbacks(
          [](uint8_t** data, size_t* size, size_t* most_records) {
            *data = static_cast<uint8_t*>(std::malloc(*size = size_t{1} << 20));
            *most_records = 0;
          },
          [](void* /*context*/, uint32_t /*stream*/, uint8_t* data, size_t /*size*/, size_t valid) {
            const std::lock_guard lock(mutex);
            if (on_buffer) on_buffer(data, valid);
            std::free(data);
          }),
      "registering callbacks");
  for (const uint32_t kind : kinds) require(api.enable(kind), "enabling a kind");
}

inline void for_each_function(
    const std::function<void(int domain, uint32_t id, const char* name)>& visit) {
  for (const int domain : {cupti::driver_domain, cupti::runtime_domain}) {
    for (uint32_t id = 0; id < 1536; ++id) {
      if (const char* name = nullptr; api.get_callback_name(domain, id, &name) == 0)
        visit(domain, id, name);
    }
  }
}

}  // namespace bare

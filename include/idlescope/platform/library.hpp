// Shared libraries loaded at run time. None is ever unloaded: its threads and callbacks may live
// on.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <string>

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

class library {
 public:
  static library load(const std::string& name) {
    return library(dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL));
  }
  static library already_loaded(const std::string& name) {
    return library(dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD));
  }

  /// Why the last `load` on this thread failed.
  static std::string last_error() {
    const char* error = dlerror();
    return error != nullptr ? error : "unknown error";
  }

  /// The path of a loaded module whose file name begins so, or an empty string.
  static std::string loaded_path(const char* prefix) {
    struct search {
      const char* prefix;
      std::string path;
    } state{prefix, {}};
    dl_iterate_phdr(
        [](dl_phdr_info* module, size_t /*size*/, void* context) {
          auto& wanted = *static_cast<search*>(context);
          const char* slash = std::strrchr(module->dlpi_name, '/');
          if (slash == nullptr ||
              std::strncmp(slash + 1, wanted.prefix, std::strlen(wanted.prefix)) != 0)
            return 0;
          wanted.path = module->dlpi_name;
          return 1;
        },
        &state);
    return state.path;
  }

  library() = default;
  explicit operator bool() const { return handle_ != nullptr; }

  template <class Function>
  bool bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    return function != nullptr;
  }

 private:
  explicit library(void* handle) : handle_(handle) {}

  void* handle_ = nullptr;
};

}  // namespace idlescope::detail
#pragma GCC visibility pop

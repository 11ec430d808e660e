// A shared object with scopes. With WITH_ENGINE it includes the full header, and otherwise the
// light one.
#ifdef WITH_ENGINE
#include <idlescope/idlescope.hpp>
#else
#include <idlescope/scope.hpp>
#endif

namespace {

const struct loaded_and_unloaded {
  loaded_and_unloaded() noexcept { IDLESCOPE("plugin_loaded"); }
  ~loaded_and_unloaded() { IDLESCOPE("plugin_unloaded"); }
} lifetime;

}  // namespace

/// Returns the number of regions that its own snapshot shows.
extern "C" [[gnu::visibility("default")]] int plugin_work() {
  {
    IDLESCOPE("plugin_work");
  }
#ifdef WITH_ENGINE
  return static_cast<int>(idlescope::snapshot().regions.size());
#else
  return 0;
#endif
}

#include <idlescope/scope.hpp>

[[gnu::visibility("default")]] void scopes_in_library(int64_t count) {
  for (int64_t i = 0; i < count; ++i) IDLESCOPE("in_library");
}

// What must hold for a summary of any events whatever.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "idlescope/report/json.hpp"
#include "idlescope/report/text.hpp"

namespace test {

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "it does not hold that %s\n", what);
  std::abort();
}

inline void check_invariants(const idlescope::summary& run) {
  using namespace idlescope::detail;
  for (const idlescope::device_summary& device : run.devices) {
    idlescope::nanos sum = 0;
    for (const auto cause : idle_members) {
      require(device.idle.*cause >= 0, "no cause is negative");
      sum += device.idle.*cause;
    }
    require(device.unmeasured_ns >= 0 && device.busy_ns >= 0, "no bucket is negative");
    require(sum + device.busy_ns + device.copy_ns + device.unmeasured_ns == run.wall_ns,
            "the buckets add up");
  }
  require(!render_text(run).empty() && !render_json(run).empty(), "it can be printed");
}

}  // namespace test

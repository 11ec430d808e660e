// NVTX ranges, with no tool or under `idlescope run`:
//   nvtx_ranges COUNT
#include <nvtx3/nvToolsExt.h>

#include "timing.hpp"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  bench::time_scopes(std::stoll(argv[1]), 10, [](int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      nvtxRangePushA("region");
      nvtxRangePop();
    }
  });
  bench::print_peak_memory();
}

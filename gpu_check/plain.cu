// A CUDA program that knows nothing of idlescope, for `idlescope run`: 30 steps that each wait 10
// ms for data and then compute for 5.
#include <nvtx3/nvToolsExt.h>

#include "../examples/known_work.hpp"

int main() {
  using namespace known;
  for (int step = 0; step < 30; ++step) {
    nvtxRangePushA("iteration");
    nvtxRangePushA("load");
    sleep(10ms);
    nvtxRangePop();
    launch(5ms);
    check(cudaDeviceSynchronize());
    nvtxRangePop();
  }
}

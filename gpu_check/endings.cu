// Runs 20 kernels of 2 ms and then ends in the way that its argument names, without a last sync.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <idlescope/idlescope.hpp>
#include <stdexcept>

#include "../examples/known_work.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace known;
  const std::string ending = argc > 1 ? argv[1] : "return";
  idlescope::start();
  if (ending == "last_device") {
    int devices = 0;
    check(cudaGetDeviceCount(&devices));
    check(cudaSetDevice(devices - 1));
  }
  for (int step = 0; step < 20; ++step) {
    IDLESCOPE_STEP("step");
    launch(2ms);
    if (ending != "fork" || step != 10) continue;
    const pid_t child = fork();
    if (child == 0) std::exit(0);
    waitpid(child, nullptr, 0);
  }
  IDLESCOPE("last");
  if (ending == "exit") std::exit(3);
  if (ending == "return" || ending == "fork" || ending == "last_device") return 0;
  check(cudaDeviceSynchronize());  // These endings do not wait for the GPU.
  if (ending == "reset") check(cudaDeviceReset());
  if (ending == "exception") throw std::runtime_error("planted");
  if (ending == "interrupt") std::raise(SIGINT);
  if (ending == "terminate") std::raise(SIGTERM);
}

// Learns to tell noisy sine waves from square waves. The loader is the slow part.
#include <idlescope/idlescope.hpp>

#include "toy_model.hpp"

int main() {
  toy::loader loader(/*batches=*/300);
  toy::classifier model;
  for (const toy::batch& batch : idlescope::batches(loader)) {  // A step, with its data wait.
    {
      IDLESCOPE("forward");
      model.forward(batch);
    }
    IDLESCOPE("backward");
    model.backward(batch);
  }
  model.print_accuracy();
}  // The summary appears on stderr.

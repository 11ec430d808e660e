// libtorch's forward and backward passes, the second of which runs on a thread of its own.
#include <ATen/ops/mm.h>
#include <ATen/ops/ones.h>

#include "measure.hpp"

int main() {  // NOLINT(bugprone-exception-escape)
  idlescope::start();
  const at::Tensor inputs = at::ones({4096, 4096}, at::kCUDA);
  const at::Tensor weights = inputs.clone().requires_grad_();
  known::measure("libtorch", [&] {
    return known::timed_by_events([&] {
      at::Tensor outputs = inputs;
      for (int layer = 0; layer < 4; ++layer) outputs = at::mm(outputs, weights);
      outputs.sum().backward();
    });
  });
}

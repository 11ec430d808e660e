// A libtorch loop over its own data loader, on the GPU where there is one:
//   libtorch_training [WORKERS]
#include <torch/torch.h>

#include <idlescope/idlescope.hpp>

#include "toy_model.hpp"

namespace {

struct waves : torch::data::Dataset<waves> {
  torch::data::Example<> get(size_t index) override {
    IDLESCOPE("decode");
    std::mt19937 random(static_cast<unsigned>(index));
    const torch::Tensor spectrum = torch::empty(toy::features);
    float label = 0;
    toy::make_sample(random, spectrum.data_ptr<float>(), label);
    return {spectrum, torch::tensor(static_cast<int64_t>(label))};
  }

  std::optional<size_t> size() const override { return 8192; }
};

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  idlescope::start();              // Before the model moves, so that those copies are seen too.
  const torch::Device device(torch::cuda::is_available() ? torch::kCUDA : torch::kCPU);
  torch::manual_seed(1);
  torch::nn::Sequential model(torch::nn::Linear(toy::features, 256), torch::nn::ReLU(),
                              torch::nn::Linear(256, 2));
  model->to(device);
  torch::optim::SGD optimiser(model->parameters(), 0.1);
  const auto loader = torch::data::make_data_loader(
      waves().map(torch::data::transforms::Stack<>()),
      torch::data::DataLoaderOptions(64).workers(argc > 1 ? std::stoul(argv[1]) : 0));

  for (int epoch = 1; epoch <= 2; ++epoch) {
    torch::Tensor loss;
    for (auto& batch : idlescope::batches(*loader)) {
      {
        IDLESCOPE("forward");
        loss = torch::nn::functional::cross_entropy(model->forward(batch.data.to(device)),
                                                    batch.target.to(device));
      }
      {
        IDLESCOPE("backward");
        optimiser.zero_grad();
        loss.backward();
      }
      idlescope::timed("optimiser", [&] { optimiser.step(); });
    }
    std::printf("epoch %d: loss %.3f\n", epoch, loss.item<double>());
  }
}

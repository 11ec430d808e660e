// Trains a two-layer classifier with cuBLAS, fed by a prefetch thread:
//   cuda_training slow    decodes every sample afresh, and copies from pageable memory
//   cuda_training fast    reads decoded samples from a cache, and copies from pinned memory
#include <cublas_v2.h>

#include <algorithm>
#include <idlescope/idlescope.hpp>
#include <string>

#include "known_work.hpp"
#include "prefetcher.hpp"
#include "toy_model.hpp"

namespace {

using known::check;

constexpr int batch_size = 2048;
constexpr int features = toy::features;
constexpr int hidden = 32768;
constexpr size_t batch_floats =
    size_t{batch_size} * (features + 1);  // The inputs, then the labels.
using batch = std::vector<float>;

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  std::fprintf(stderr, "cuBLAS failed with status %d\n", static_cast<int>(status));
  std::exit(1);
}

batch decode(std::mt19937& random) {
  IDLESCOPE("decode");
  batch made(batch_floats);
  for (size_t i = 0; i < batch_size; ++i)
    toy::make_sample(random, &made[i * features], made[size_t{batch_size} * features + i]);
  return made;
}

__global__ void relu(float* values) {
  float& value = values[size_t{blockIdx.x} * blockDim.x + threadIdx.x];
  value = fmaxf(value, 0);
}

/// Replaces each logit by its error, and counts the right answers.
__global__ void errors(float* logits, const float* labels, int* correct) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  logits[i] = 1 / (1 + expf(-logits[i])) - labels[i];
  if (fabsf(logits[i]) < 0.5F) atomicAdd(correct, 1);
}

/// Replaces each activation by the gradient at its input.
__global__ void hidden_gradient(float* activations, const float* out_weights,
                                const float* sample_errors) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  activations[i] = activations[i] > 0 ? out_weights[i % hidden] * sample_errors[i / hidden] : 0;
}

float* device_floats(size_t count) {
  return static_cast<float*>(known::device_memory(count * sizeof(float)));
}

float* random_weights(size_t count, float deviation) {
  std::mt19937 random(2);
  std::normal_distribution<float> small(0, deviation);
  std::vector<float> values(count);
  std::generate(values.begin(), values.end(), [&] { return small(random); });
  float* weights = device_floats(count);
  check(cudaMemcpy(weights, values.data(), count * sizeof(float), cudaMemcpyHostToDevice));
  return weights;
}

/// Matrices are column-major, with a column for each sample.
class model {
 public:
  model() {
    check(cublasCreate(&blas_));
    check(cudaMemset(correct_, 0, sizeof(int)));
  }

  void upload(const float* host) {
    IDLESCOPE("upload");
    check(cudaMemcpyAsync(inputs_, host, batch_floats * sizeof(float), cudaMemcpyHostToDevice,
                          nullptr));
  }

  void forward() {
    IDLESCOPE("forward");
    check(cublasSgemm(blas_, CUBLAS_OP_N, CUBLAS_OP_N, hidden, batch_size, features, &one_,
                      in_weights_, hidden, inputs_, features, &zero_, activations_, hidden));
    relu<<<hidden / 256 * batch_size, 256>>>(activations_);
    check(cublasSgemv(blas_, CUBLAS_OP_T, hidden, batch_size, &one_, activations_, hidden,
                      out_weights_, 1, &zero_, logits_, 1));
    errors<<<batch_size / 256, 256>>>(logits_, inputs_ + size_t{batch_size} * features, correct_);
  }

  void backward() {
    IDLESCOPE("backward");
    const float out_step = -0.001F / batch_size, in_step = -0.1F / batch_size;
    check(cublasSgemv(blas_, CUBLAS_OP_N, hidden, batch_size, &out_step, activations_, hidden,
                      logits_, 1, &one_, out_weights_, 1));
    hidden_gradient<<<hidden / 256 * batch_size, 256>>>(activations_, out_weights_, logits_);
    check(cublasSgemm(blas_, CUBLAS_OP_N, CUBLAS_OP_T, hidden, features, batch_size, &in_step,
                      activations_, hidden, inputs_, features, &one_, in_weights_, hidden));
    check(cudaGetLastError());
  }

  /// Waits for the GPU, so it is not for every step.
  int take_correct() {
    int count = 0;
    check(cudaMemcpy(&count, correct_, sizeof count, cudaMemcpyDeviceToHost));
    check(cudaMemset(correct_, 0, sizeof(int)));
    return count;
  }

 private:
  const float one_ = 1, zero_ = 0;
  cublasHandle_t blas_ = nullptr;
  float* inputs_ = device_floats(batch_floats);
  float* in_weights_ = random_weights(size_t{hidden} * features, 0.1F);
  float* out_weights_ = random_weights(hidden, 0.003F);
  float* activations_ = device_floats(size_t{hidden} * batch_size);
  float* logits_ = device_floats(batch_size);
  int* correct_ = static_cast<int*>(known::device_memory(sizeof(int)));
};

}  // namespace

int main(int argc, char** argv) {
  const std::string speed = argc == 2 ? argv[1] : "";
  if (speed != "slow" && speed != "fast") {
    std::fputs("usage: cuda_training slow|fast\n", stderr);
    return 2;
  }
  const bool fast = speed == "fast";
  idlescope::start();
  model classifier;

  std::mt19937 random(1);
  std::vector<batch> cache(fast ? 8 : 0);
  for (batch& decoded : cache) decoded = decode(random);
  prefetcher<batch> loader(1,
                           [&] { return fast ? cache[random() % cache.size()] : decode(random); });

  // A pinned buffer is reused only when the copy from it has finished.
  constexpr int slots = 4, steps = 100, report_every = 50;
  float* pinned = nullptr;
  check(cudaMallocHost(&pinned, slots * batch_floats * sizeof(float)));
  cudaEvent_t copied[slots];
  for (cudaEvent_t& event : copied) check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));

  for (int step = 0; step < steps; ++step) {
    IDLESCOPE_STEP("step");
    const batch next = [&] {
      IDLESCOPE_DATA("next_batch");
      return loader.next();
    }();
    const float* source = next.data();
    if (fast) {
      float* slot = pinned + static_cast<size_t>(step % slots) * batch_floats;
      check(cudaEventSynchronize(copied[step % slots]));
      std::copy(next.begin(), next.end(), slot);
      source = slot;
    }
    classifier.upload(source);
    check(cudaEventRecord(copied[step % slots], nullptr));
    classifier.forward();
    classifier.backward();
    if (step % report_every == report_every - 1) {
      std::printf("step %d: accuracy %.0f%%\n", step + 1,
                  100.0 * classifier.take_correct() / (report_every * batch_size));
    }
  }
}

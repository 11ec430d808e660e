// A data loader and a two-layer classifier, small enough to need no library.
#pragma once

#include <array>
#include <cmath>
#include <cstdio>
#include <random>

namespace toy {

constexpr size_t batch_size = 64;
constexpr size_t features = 32;

struct batch {
  std::array<std::array<float, features>, batch_size> inputs;
  std::array<float, batch_size> labels;
};

/// The spectrum of a noisy sine wave (label 0) or square wave (label 1), computed the slow way.
inline void make_sample(std::mt19937& random, float* spectrum, float& label, size_t length = 128) {
  constexpr float turn = 6.2831853F;
  std::normal_distribution<float> noise(0, 0.3F);
  label = static_cast<float>(random() % 2);
  const auto pitch = static_cast<float>(2 + random() % 6);
  std::array<float, features> real{}, imaginary{};
  for (size_t i = 0; i < length; ++i) {
    const float angle = turn * static_cast<float>(i) / static_cast<float>(length);
    const float sine = std::sin(pitch * angle);
    const float value = (label > 0 ? std::copysign(0.8F, sine) : sine) + noise(random);
    for (size_t k = 0; k < features; ++k) {
      real[k] += value * std::cos(static_cast<float>(k) * angle);
      imaginary[k] += value * std::sin(static_cast<float>(k) * angle);
    }
  }
  for (size_t k = 0; k < features; ++k)
    spectrum[k] = 8 * std::hypot(real[k], imaginary[k]) / static_cast<float>(length);
}

/// A single-pass range that makes each batch when it is asked for.
class loader {
 public:
  explicit loader(int batches) : batches_(batches) {}

  struct iterator {
    loader* source;
    int index;

    const batch& operator*() const { return source->make(); }
    void operator++() { ++index; }
    bool operator!=(const iterator& other) const { return index != other.index; }
  };

  iterator begin() { return {this, 0}; }
  iterator end() { return {this, batches_}; }

 private:
  const batch& make() {
    for (size_t i = 0; i < batch_size; ++i)
      make_sample(random_, current_.inputs[i].data(), current_.labels[i]);
    return current_;
  }

  int batches_;
  std::mt19937 random_{1};
  batch current_{};
};

class classifier {
 public:
  classifier() {
    std::mt19937 random(2);
    std::normal_distribution<float> small(0, 0.1F);
    for (unit& hidden : units_) {
      for (float& weight : hidden.in) weight = small(random);
      hidden.out = small(random);
    }
  }

  void forward(const batch& data) {
    for (size_t i = 0; i < batch_size; ++i) {
      float logit = 0;
      for (unit& hidden : units_) {
        float sum = hidden.bias;
        for (size_t k = 0; k < features; ++k) sum += hidden.in[k] * data.inputs[i][k];
        hidden.active[i] = std::fmax(sum, 0.0F);
        logit += hidden.out * hidden.active[i];
      }
      errors_[i] = 1 / (1 + std::exp(-logit)) - data.labels[i];
      accuracy_ += 0.002F * ((std::fabs(errors_[i]) < 0.5F ? 1.0F : 0.0F) - accuracy_);
    }
  }

  void backward(const batch& data) {
    constexpr float rate = 0.2F / batch_size;
    for (unit& hidden : units_) {
      for (size_t i = 0; i < batch_size; ++i) {
        if (hidden.active[i] <= 0) continue;
        const float step = rate * errors_[i] * hidden.out;
        for (size_t k = 0; k < features; ++k) hidden.in[k] -= step * data.inputs[i][k];
        hidden.bias -= step;
        hidden.out -= rate * errors_[i] * hidden.active[i];
      }
    }
  }

  void print_accuracy() const {
    std::printf("accuracy on recent batches: %.0f%%\n", 100.0 * accuracy_);
  }

 private:
  struct unit {
    std::array<float, features> in{};
    float bias = 0, out = 0;
    std::array<float, batch_size> active{};
  };

  std::array<unit, 256> units_;
  std::array<float, batch_size> errors_{};
  float accuracy_ = 0.5F;
};

}  // namespace toy

#pragma once

#include <vector>

#include "cpu/kernels/blend.h"
#include "ops/resize.h"
#include "runtime/step.h"

namespace sardonyx::cpu {

/// What each output place along one axis is made of.
struct ResizedAxis {
  int64_t input = 1;
  int64_t output = 1;
  std::vector<Sample> samples;  ///< Empty if the axis stays as it is.
  std::vector<double> weights;

  Sample operator[](int64_t place) const { return samples.empty() ? Sample{place, 1, 0} : samples[place]; }
  double weight(const Sample& sample, int64_t tap) const {
    return weights.empty() ? 1 : weights[sample.weights + tap];
  }
};

/// One for each axis of a Resize node's input.
std::vector<ResizedAxis> resized_axes(const Binding& binding);

}  // namespace sardonyx::cpu

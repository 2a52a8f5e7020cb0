#pragma once

// Pools and Resize are separable. They first blend whole input lines into one, and then blend that line's
// pixels.

#include <cstdint>
#include <span>

#include "sardonyx/dtype.h"

namespace sardonyx::cpu {

/// `repeats` runs of `width` elements, each made from the runs at the same place in all the sources.
struct Blend {
  enum class Kind : uint8_t {
    kMax,       ///< NaN propagates.
    kSum,       ///< Over `divisor`.
    kWeighted,  ///< A sum, with one of `weights` for each source.
  };

  Kind kind = Kind::kMax;
  DType dtype = DType::kFloat32;         ///< Float or double or, for kMax, a byte.
  std::span<const void* const> sources;  ///< With none, the maximum is the lowest value.
  const double* weights = nullptr;
  double divisor = 1;
  int64_t width = 0;
  int64_t repeats = 1;
  int64_t source_stride = 0;  ///< In elements, from one run to the next. The output is dense.
  void* out = nullptr;
};

void blend(const Blend& job);

/// An output place along a resized axis: a weighted sum of neighbouring input places.
struct Sample {
  int64_t first = 0;
  int64_t count = 0;    ///< Zero if it lies outside the input.
  int64_t weights = 0;  ///< Where its own start, in the axis's list.
};

/// Samples of at most two taps, for pixels of one float, laid out for vectors.
struct SamplePairs {
  const int32_t* places[2];
  const float* weights[2];
};

void resample_pairs(const float* line, const SamplePairs& samples, int64_t count, float* out);

/// Makes one pixel of `width` floats or doubles for each sample.
void resample(DType dtype, const void* line, std::span<const Sample> samples, const double* weights,
              int64_t width, void* out);

}  // namespace sardonyx::cpu

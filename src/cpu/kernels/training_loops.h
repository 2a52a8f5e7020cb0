#pragma once

// The vector loops of the backward pass and of the optimizers, for float and double.

#include <cstdint>

namespace sardonyx::cpu {

/// One optimizer step's coefficients. Both optimizers follow PyTorch's.
struct UpdateRule {
  double gradient_scale;
  double learning_rate;
  double weight_decay;
  double beta1, beta2, epsilon;
  double correction1, correction2;  ///< 1 - beta^step
};

template <class T>
struct TrainingLoops {
  /// sums[i] += factor * x[i]
  void (*add_scaled)(const T* x, T factor, int64_t count, T* sums);
  /// sums[i] += the sum over rows of a[i] * b[i], where each moves on by its own stride.
  void (*add_products)(const T* a, int64_t a_stride, const T* b, int64_t b_stride, int64_t rows,
                       int64_t count, T* sums);
  /// sums[i] = the sum over dense rows of (a[i] - a0[i]) * (b[i] - b0[i])
  void (*comoments)(const T* a, const T* b, const T* a0, const T* b0, int64_t rows, int64_t count, T* sums);
  /// Adds each dy[i] to dx at the first of the offsets where x has y[i].
  void (*route_maxima)(const T* x, const T* y, const T* dy, const int64_t* offsets, int64_t taps,
                       int64_t count, T* dx);
  /// For one row: writes dx, and adds to d_scale and d_bias. dx may be dy.
  void (*layer_norm_row)(const T* x, const T* dy, const T* scale, int64_t count, T epsilon, bool centered,
                         T* dx, T* d_scale, T* d_bias);
  T (*sum_of_squares)(const T* x, int64_t count);
  void (*sgd)(const UpdateRule& rule, const T* gradient, int64_t count, T* weights, T* velocity);
  void (*adamw)(const UpdateRule& rule, const T* gradient, int64_t count, T* weights, T* mean, T* square);
};

template <class T>
const TrainingLoops<T>& training_loops();

}  // namespace sardonyx::cpu

#pragma once

#include <limits>
#include <optional>

#include "ir/builder.h"
#include "ops/window.h"

namespace sardonyx {

/// A matrix product or a channels-last convolution of 8-bit integers, and all that follows it up to the next
/// 8-bit tensor. How far it goes depends on the inputs that are present:
///
///   sum   = sum of (x - x_zero) * (w - w_zero), plus offset    int32, exact but for wrapping
///   real  = sum * scale + bias                                 float32, if there is a scale
///   y     = Quantize(clamp(real), 1, y_zero)                   if there is a y_zero too
///   total = Quantize(clamp(Dequantize(y) + Dequantize(addend)))  if there is an addend too
///
/// x_zero and y_zero have one element. w_zero, offset, scale and bias have one, or one for each column of the
/// result. The addend has the type of the result.
struct IntegerProduct {
  enum Input : uint8_t {
    kX,
    kWeights,
    kXZero,
    kWeightsZero,
    kOffset,
    kScale,
    kBias,
    kYZero,
    kAddend,
    kInputCount
  };

  /// In steps of the quantized value that follows, counted from its zero point.
  struct Clamp {
    float low = -std::numeric_limits<float>::infinity();
    float high = std::numeric_limits<float>::infinity();
    bool operator==(const Clamp&) const = default;
  };

  struct Addition {
    float y_scale = 1;
    float addend_scale = 1;
    int addend_zero = 0;
    float total_scale = 1;
    int total_zero = 0;
    Clamp clamp;
    bool operator==(const Addition&) const = default;
  };

  static const OpDef def;
  /// Set for a convolution, whose weights are laid out as Conv's. Padding counts as x_zero. Otherwise x is
  /// [..., M, K], and the weights are [K, N] or a stack of those with the leading sizes of x.
  std::optional<Window> window;
  int64_t groups = 1;
  bool transpose_weights = false;  ///< They are [N, K].
  Clamp clamp;
  Addition addition;

  std::string describe() const;
  bool operator==(const IntegerProduct&) const = default;
};

/// The inputs of an IntegerProduct by name, in their order.
struct IntegerOperands {
  Val x, weights, x_zero, weights_zero, offset, scale, bias, y_zero, addend;

  static IntegerOperands of(Builder& builder, const Node& node);
};

Val integer_product(IntegerProduct op, const IntegerOperands& operands);
/// NumPy's matmul, which takes vectors too and broadcasts stacks.
Val integer_matmul(IntegerOperands operands);

}  // namespace sardonyx

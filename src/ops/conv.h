#pragma once

// Convolutions take and give channels-last tensors, [N, spatial..., C], with any number of spatial axes.
// Weights keep ONNX's layout, so that a back end packs them straight from the file.

#include "ir/builder.h"
#include "ops/window.h"

namespace sardonyx {

/// (x, weights, bias, scale): the sums of products, times `scale`, plus `bias`. Weights are
/// [M, C / groups, taps...]. The last two are [M] or absent. A scale is what remains of a batch
/// normalization: it is always a constant, and a back end multiplies it into the weights as it packs them.
struct Conv {
  /// How much worse than a plain sum of products the result may round. A back end's own pass sets it.
  enum class Precision : uint8_t { kExact, kClose, kCoarse };

  static const OpDef def;
  Window window;
  int64_t groups = 1;
  Precision precision = Precision::kClose;

  std::string describe() const;
  bool operator==(const Conv&) const = default;
};

/// (x, weights, bias, scale), as for Conv, but weights are [C, M / groups, taps...]. The window's pads are
/// cut from the output.
struct ConvTranspose {
  static const OpDef def;
  Window window;
  int64_t groups = 1;
  Shape output_padding;  ///< Added after each spatial axis.
  Shape output_sizes;    ///< If not empty, the output's spatial sizes, from which the pads follow.

  std::string describe() const;
  bool operator==(const ConvTranspose&) const = default;
};

/// The counterpart of `slide`. A pad is negative where the output reaches past what any input touches.
WindowAxis spread(const ConvTranspose& op, int axis, const Dim& size, const Dim& taps);

inline Val conv(Val x, Val weights, Val bias, Window window, int64_t groups = 1) {
  return x.builder().add(Conv{std::move(window), groups}, {x, weights, bias});
}

}  // namespace sardonyx

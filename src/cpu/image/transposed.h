#pragma once

// A transposed convolution of stride s is s ordinary ones of stride 1 on each axis, one for each phase: the
// outputs whose places leave the same remainder. With 4 taps a b c d and stride 2,
//
//   y[2i]     = a x[i] + c x[i - 1]
//   y[2i + 1] = b x[i] + d x[i - 1]
//
// so no product with an inserted zero is ever made.

#include "cpu/image/filter.h"
#include "cpu/image/geometry.h"
#include "ops/conv.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {

/// Of a ConvTranspose node. In its axes, input i and tap k meet output `start(i) + k * dilation`.
Geometry transposed_geometry(const Binding& binding);

FilterLayout transposed_layout(const ConvTranspose& op, const Shape& weights);

/// For float32.
Kernel prepare_transposed(Preparation& preparation);

}  // namespace sardonyx::cpu

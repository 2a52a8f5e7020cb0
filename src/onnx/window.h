#pragma once

#include "onnx/import.h"
#include "ops/window.h"

namespace sardonyx::onnx {

/// Reads strides, dilations, pads, auto_pad and ceil_mode, for `x` in ONNX's layout, [N, C, spatial...].
Window window_attrs(const Import& n, Val x);
/// The same, for this many spatial axes.
Window window_attrs(const Import& n, int rank);

}  // namespace sardonyx::onnx

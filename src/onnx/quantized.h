#pragma once

// What the quantized operators of the standard and of com.microsoft share.

#include "onnx/import.h"
#include "ops/quantize.h"

namespace sardonyx::onnx {

Val import_quantize_linear(Import& n);
Val import_dequantize_linear(Import& n);
Val import_qlinear_conv(Import& n);

/// (a - a.zero) times (b - b.zero), as NumPy's matmul. A zero point may be absent. It and the scale are one
/// element, or one for each row of a or column of b. With scales the result is float32, and without them
/// int32.
Val quantized_matmul(Quantized a, Quantized b);

/// An LSTM node's outputs, with these in place of its inputs W and R.
Vals lstm_with_weights(const Import& n, Val weights, Val recurrence);

}  // namespace sardonyx::onnx

#pragma once

// `_core.DeviceTensor`, a Tensor in a GPU's memory. It is what an OrtValue on "cuda" holds.

#include "arrays.h"

namespace sardonyx::python {

void bind_device_tensor(nb::module_& module);

/// `number` is ONNX's. Throws if there is no such element type.
DType to_dtype(int number);
/// The host if `gpu` is negative.
Device to_device_of(int gpu);

}  // namespace sardonyx::python

#pragma once

// Tensors in a GPU's memory. A session on that GPU reads them in place as inputs, and can leave its outputs
// there: see `Session::run_into`. To wrap memory that you already have, use Tensor's constructor.

#include "sardonyx/tensor.h"

namespace sardonyx {

/// With its elements left unset. Strings exist only on the host.
Tensor allocate_on(Device device, DType dtype, Shape shape);

/// Overwrites the elements of `to`, which must have the dtype and the shape of `from`. Either may be on any
/// device. The copy comes after the work on that GPU's default stream, and is done when this returns.
void copy_elements(const Tensor& from, const Tensor& to);

/// The tensor itself if it is on `device`, else a copy there.
Tensor to_device(const Tensor& tensor, Device device);

/// Where a run puts one of its outputs. Anything but a tensor of numbers stays on the host.
struct Destination {
  Device device;
  /// If set, the output is written here, whatever `device` is, and must have its dtype and shape.
  Tensor memory;
};

}  // namespace sardonyx

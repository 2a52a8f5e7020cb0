#pragma once

#include "runtime/backend.h"

namespace sardonyx {

/// The tensor itself if it is on `device`, else a copy there. `queue` belongs to the side that is not the
/// host.
Tensor move_to(const Tensor& tensor, Device device, Queue& queue);

/// A copy on `device`, even if the tensor is there already.
Tensor copy_to(const Tensor& tensor, Device device, Queue& queue);

}  // namespace sardonyx

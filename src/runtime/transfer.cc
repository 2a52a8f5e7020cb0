#include "runtime/transfer.h"

namespace sardonyx {

Tensor move_to(const Tensor& tensor, Device device, Queue& queue) {
  return tensor.device() == device ? tensor : copy_to(tensor, device, queue);
}

Tensor copy_to(const Tensor& tensor, Device device, Queue& queue) {
  std::shared_ptr<void> memory =
      device.is_host() ? allocate(tensor.byte_size()) : queue.allocate(tensor.byte_size());
  void* data = memory.get();
  queue.copy(data, device, tensor.data(), tensor.device(), tensor.byte_size());
  return {tensor.dtype(), tensor.shape(), data, std::move(memory), device};
}

}  // namespace sardonyx

#include "sardonyx/device.h"

#include <cstring>
#include <map>
#include <mutex>

#include "api/providers.h"

namespace sardonyx {
namespace {

/// Calls `fn` with a GPU's queue for work outside any session.
template <class Fn>
auto with_queue(Device device, Fn fn) {
  static std::mutex mutex;
  // Never destroyed, as the driver may be gone by the time that statics are.
  static auto& queues = *new std::map<int, std::unique_ptr<Queue>>;
  const std::lock_guard lock(mutex);
  std::unique_ptr<Queue>& queue = queues[device.index];
  if (queue == nullptr) {
    const Provider provider{"CUDAExecutionProvider", {{"device_id", std::to_string(device.index)}}};
    queue = make_backends({provider}).front()->make_queue();
  }
  return fn(*queue);
}

}  // namespace

Tensor allocate_on(Device device, DType dtype, Shape shape) {
  if (device.is_host()) return {dtype, std::move(shape)};
  require(dtype != DType::kString, "strings cannot lie on a GPU");
  const int64_t bytes = checked_mul(element_count(shape), static_cast<int64_t>(element_size(dtype)));
  const std::shared_ptr<void> memory =
      with_queue(device, [&](Queue& queue) { return queue.allocate_arena(static_cast<size_t>(bytes)); });
  return {dtype, std::move(shape), memory.get(), memory, device};
}

void copy_elements(const Tensor& from, const Tensor& to) {
  require(from.dtype() == to.dtype() && from.shape() == to.shape(), "cannot copy {}{} into {}{}",
          from.dtype(), from.shape(), to.dtype(), to.shape());
  require(from.dtype() != DType::kString, "cannot copy strings into a tensor");
  if (from.size() == 0) return;
  const Device remote = to.device().is_host() ? from.device() : to.device();
  if (remote.is_host()) {
    std::memmove(to.data(), from.data(), from.byte_size());
    return;
  }
  const Tensor source = from.device() == remote ? from : to_device(from, Device());
  with_queue(remote, [&](Queue& queue) {
    queue.copy(to.data(), to.device(), source.data(), source.device(), source.byte_size());
    queue.finish();
  });
}

Tensor to_device(const Tensor& tensor, Device device) {
  if (tensor.device() == device) return tensor;
  Tensor copy = allocate_on(device, tensor.dtype(), tensor.shape());
  copy_elements(tensor, copy);
  return copy;
}

}  // namespace sardonyx

#include "ir/constant.h"

#include <cstring>

#include "base/check.h"

namespace sardonyx {

Constant::Constant(Tensor tensor)
    : description_(tensor.dtype(), tensor.shape(), nullptr), tensor_(std::move(tensor)), in_memory_(true) {}

Constant::Constant(DType dtype, Shape shape, Source source)
    : description_(dtype, std::move(shape), nullptr), source_(std::move(source)) {}

void Constant::read(int64_t first, int64_t count, void* destination) const {
  ensure(first >= 0 && count >= 0 && first + count <= size(), "a read stays inside its constant");
  if (count == 0) return;
  const size_t offset = static_cast<size_t>(first) * element_size(dtype());
  const size_t bytes = static_cast<size_t>(count) * element_size(dtype());
  if (in_memory()) {
    std::memcpy(destination, static_cast<const std::byte*>(tensor_.data()) + offset, bytes);
  } else {
    source_(offset, bytes, destination);
  }
}

const Tensor& Constant::tensor() const {
  if (!in_memory()) {
    Tensor elements(dtype(), shape());
    read(0, size(), elements.data());
    keep(std::move(elements));
  }
  return tensor_;
}

void Constant::keep(Tensor elements) const {
  const std::lock_guard lock(mutex_);
  if (in_memory()) return;
  tensor_ = std::move(elements);
  in_memory_.store(true, std::memory_order_release);
}

std::shared_ptr<const Constant> reshaped(const std::shared_ptr<const Constant>& constant, Shape shape) {
  if (constant->in_memory()) return std::make_shared<const Constant>(constant->tensor().reshaped(shape));
  const size_t width = element_size(constant->dtype());
  return std::make_shared<const Constant>(constant->dtype(), std::move(shape),
                                          [constant, width](size_t offset, size_t bytes, void* destination) {
                                            constant->read(static_cast<int64_t>(offset / width),
                                                           static_cast<int64_t>(bytes / width), destination);
                                          });
}

}  // namespace sardonyx

#include "sardonyx/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "base/memory.h"

namespace sardonyx {

int64_t element_count(std::span<const int64_t> shape) {
  // Zeros are left out of the product, so that no stride of an empty tensor can overflow either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    require(size >= 0, "a shape has the negative size {}", size);
    empty |= size == 0;
    count = checked_mul(count, std::max<int64_t>(size, 1));
  }
  return empty ? 0 : count;
}

std::string to_string(const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += (sizes.empty() ? "" : ",") + std::to_string(size);
  return "[" + sizes + "]";
}

Tensor::Tensor(DType dtype, Shape shape) : Tensor(dtype, std::move(shape), nullptr) {
  owner_ = allocate(byte_size());
  data_ = owner_.get();
  if (dtype == DType::kString) std::ranges::fill(elements<StringRef>(), nullptr);
}

Tensor::Tensor(DType dtype, Shape shape, void* data, std::shared_ptr<void> owner, Device device)
    : dtype_(dtype),
      device_(device),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      data_(data),
      owner_(std::move(owner)) {
  checked_mul(size_, static_cast<int64_t>(element_size(dtype)));
}

Tensor Tensor::copy_of(DType dtype, Shape shape, const void* elements, size_t count) {
  Tensor tensor(dtype, std::move(shape));
  require(static_cast<size_t>(tensor.size()) == count, "{} elements do not fill the shape {}", count,
          tensor.shape());
  if (count > 0) std::memcpy(tensor.data(), elements, tensor.byte_size());
  return tensor;
}

Tensor Tensor::of_strings(Shape shape, std::vector<std::string> elements) {
  require(static_cast<size_t>(element_count(shape)) == elements.size(), "{} strings do not fill the shape {}",
          elements.size(), shape);
  struct Storage {
    std::vector<std::string> strings;
    std::vector<StringRef> references;
  };
  auto storage = std::make_shared<Storage>();
  storage->strings = std::move(elements);
  storage->references.reserve(storage->strings.size());
  for (const std::string& element : storage->strings) storage->references.push_back(&element);
  return {DType::kString, std::move(shape), static_cast<void*>(storage->references.data()), storage};
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor result(dtype_, std::move(shape), data_, owner_, device_);
  require(result.size_ == size_, "cannot reshape {} to {}", shape_, result.shape_);
  return result;
}

Tensor Tensor::clone() const {
  expect_host(dtype_);
  if (dtype_ != DType::kString) return copy_of(dtype_, shape_, data_, static_cast<size_t>(size_));
  std::vector<std::string> strings;
  strings.reserve(static_cast<size_t>(size_));
  for (const StringRef element : elements<StringRef>()) strings.emplace_back(view(element));
  return of_strings(shape_, std::move(strings));
}

void Tensor::expect_host(DType dtype) const {
  require(device_.is_host(), "the tensor is not in host memory");
  require(dtype == dtype_, "expected a tensor of {}, got one of {}", dtype, dtype_);
}

}  // namespace sardonyx

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sardonyx/dtype.h"
#include "sardonyx/small_vector.h"

namespace sardonyx {

using Shape = SmallVector<int64_t>;

/// The product of the sizes. Throws if one is negative or the product overflows.
int64_t element_count(std::span<const int64_t> shape);
std::string to_string(const Shape& shape);

struct Device {
  enum class Kind : uint8_t { kCpu, kCuda };
  Kind kind = Kind::kCpu;
  int16_t index = 0;

  bool is_host() const { return kind == Kind::kCpu; }
  bool operator==(const Device&) const = default;
};

/// A dense row-major array. Copies share their elements.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates on the host, with elements left unset (strings start empty).
  Tensor(DType dtype, Shape shape);
  /// Wraps existing memory, aligned for its elements. Without an owner the caller keeps it alive.
  Tensor(DType dtype, Shape shape, void* data, std::shared_ptr<void> owner = nullptr, Device device = {});

  /// Copies the elements, whose number must fit the shape.
  template <class T>
  static Tensor of(Shape shape, std::span<const T> elements) {
    return copy_of(dtype_of<T>, std::move(shape), elements.data(), elements.size());
  }
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& elements) {
    return of(std::move(shape), std::span<const T>(elements));
  }
  static Tensor of_strings(Shape shape, std::vector<std::string> elements);

  /// False for a default-constructed tensor.
  explicit operator bool() const { return dtype_ != DType::kUndefined; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * element_size(dtype_); }
  Device device() const { return device_; }
  const std::shared_ptr<void>& owner() const { return owner_; }

  void* data() const { return data_; }
  /// The elements of a host tensor. Throws if T is not its element type.
  template <class T>
  std::span<T> elements() const {
    expect_host(dtype_of<std::remove_const_t<T>>);
    return {static_cast<T*>(data_), static_cast<size_t>(size_)};
  }
  std::string_view string(int64_t index) const { return view(elements<const StringRef>()[index]); }

  /// The same elements under another shape of the same size.
  Tensor reshaped(Shape shape) const;
  /// A host tensor's copy that shares nothing with it, strings included.
  Tensor clone() const;

 private:
  static Tensor copy_of(DType dtype, Shape shape, const void* elements, size_t count);
  void expect_host(DType dtype) const;

  DType dtype_ = DType::kUndefined;
  Device device_;
  Shape shape_;
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

}  // namespace sardonyx

#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "sardonyx/tensor.h"

namespace sardonyx {

/// A tensor known at compile time, whose elements may still lie in the model's file. A kernel that packs its
/// weights reads them piece by piece with `read`, so that the unpacked form never exists whole. Thread-safe.
class Constant {
 public:
  /// Copies `bytes` of the elements, from byte `offset` on. It is called from many threads at once.
  using Source = std::function<void(size_t offset, size_t bytes, void* destination)>;

  /// The tensor must own its memory.
  explicit Constant(Tensor tensor);
  Constant(DType dtype, Shape shape, Source source);

  DType dtype() const { return description_.dtype(); }
  const Shape& shape() const { return description_.shape(); }
  int64_t size() const { return description_.size(); }
  size_t byte_size() const { return description_.byte_size(); }
  bool in_memory() const { return in_memory_.load(std::memory_order_acquire); }

  /// Copies `count` elements, from element `first` on, and keeps nothing.
  void read(int64_t first, int64_t count, void* destination) const;
  /// The elements, loaded on the first call and kept from then on. They must not be written.
  const Tensor& tensor() const;
  /// Hands over the elements, already read by the caller, so that the source is not needed again.
  void keep(Tensor elements) const;

 private:
  Tensor description_;  // without data
  Source source_;
  mutable std::mutex mutex_;
  mutable Tensor tensor_;
  mutable std::atomic<bool> in_memory_{false};
};

/// The same elements under another shape, without loading them.
std::shared_ptr<const Constant> reshaped(const std::shared_ptr<const Constant>& constant, Shape shape);

}  // namespace sardonyx

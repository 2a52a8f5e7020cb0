#pragma once

#include <memory>
#include <optional>
#include <string>

#include "ir/constant.h"
#include "ir/dim.h"

namespace sardonyx {

/// What is certain about a value. What a model merely declares about its inner values is never put here.
struct Type {
  enum class Kind : uint8_t { kUnknown, kTensor, kSequence, kMap };

  Kind kind = Kind::kUnknown;
  bool optional = false;
  /// Of a tensor, a sequence's tensors, or a map's values; `ranked` and `dims` describe the same.
  DType dtype = DType::kUndefined;
  bool ranked = false;
  Dims dims;

  static Type tensor(DType dtype, Dims dims) { return {Kind::kTensor, false, dtype, true, std::move(dims)}; }
  /// A tensor with a new symbol for each size.
  static Type of_rank(DType dtype, size_t rank);
  static Type unranked(DType dtype) { return {Kind::kTensor, false, dtype, false, {}}; }
  static Type of(const Tensor& tensor) { return Type::tensor(tensor.dtype(), to_dims(tensor.shape())); }

  bool is_tensor() const { return kind == Kind::kTensor && !optional; }
  bool is_ranked_tensor() const { return is_tensor() && ranked; }
  int rank() const { return static_cast<int>(dims.size()); }
  /// A negative axis counts from the end. Throws if there is no such axis.
  const Dim& dim(int axis) const;
  /// The number of elements, if it is known.
  std::optional<int64_t> known_size() const;

  bool operator==(const Type&) const = default;
};

std::string to_string(const Type& type);

/// `axis` in [0, rank), where a negative one counts from the end. Throws if there is no such axis.
int normalize_axis(int64_t axis, int rank);

/// Integer and bool tensors up to this size have their elements tracked as Dims.
inline constexpr int64_t kMostContents = 64;

/// A value's type and what is known of its elements.
struct Facts {
  Type type;
  /// The elements of a small integer or bool tensor, such as a shape. Some may be symbolic.
  std::optional<Dims> contents;
  /// Set if every element is known.
  std::shared_ptr<const Constant> constant;

  static Facts of(std::shared_ptr<const Constant> constant);
  /// Makes `constant` from `contents`, if those are all known.
  void settle();
};

}  // namespace sardonyx

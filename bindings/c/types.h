#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sardonyx/signature.h"

namespace sardonyx::c {

/// The C ABI numbers element types as ONNX does, but for three.
int to_c(DType dtype);
/// Throws on an unknown number.
DType dtype_from_c(int number);

/// `ONNXType`.
enum class Kind : int { kUnknown = 0, kTensor = 1, kSequence = 2, kMap = 3, kOptional = 6 };
Kind kind_of(const Value& value);

/// `OrtTensorTypeAndShapeInfo`.
struct TensorInfo {
  DType dtype = DType::kUndefined;
  bool has_shape = false;
  std::vector<int64_t> sizes;      ///< -1 where not fixed.
  std::vector<std::string> names;  ///< As many as `sizes`.
};

/// `OrtTypeInfo`. It also serves as its own sequence, map or optional info.
struct TypeInfo {
  Kind kind = Kind::kUnknown;
  TensorInfo tensor;
  DType key_dtype = DType::kUndefined;
  /// A sequence's items, a map's values or an optional's content.
  std::shared_ptr<const TypeInfo> inner;
};
TypeInfo describe(const ValueInfo& declared);

}  // namespace sardonyx::c

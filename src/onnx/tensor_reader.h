#pragma once

#include <string_view>

#include "onnx/model.h"
#include "onnx/storage.h"

namespace sardonyx::onnx {

/// Throws if ONNX has no element type of this number.
DType to_dtype(int64_t number);

/// Reads a TensorProto that lies in `storage`. Large ones stay there until their elements are needed.
Initializer read_tensor(std::string_view message, Storage& storage);
/// Reads a SparseTensorProto as a dense tensor.
Initializer read_sparse_tensor(std::string_view message, Storage& storage);
/// A part of the storage as a constant of uint8s.
std::shared_ptr<const Constant> read_bytes(std::string_view part, const Storage& storage);

}  // namespace sardonyx::onnx

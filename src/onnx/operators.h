#pragma once

// Which operators and opsets are supported.

#include <optional>
#include <string_view>
#include <vector>

#include "onnx/import.h"
#include "onnx/model.h"

namespace sardonyx::onnx {

/// Null if the operator is not supported.
const Importer* find_importer(const NodeProto& node);
/// The newest version of one of ONNX's own domains that the importers know.
std::optional<int64_t> newest_opset(std::string_view domain);

/// The operators in all the model's graphs and in the functions that they call, sorted by domain and name.
std::vector<OperatorUse> list_operators(const Model& model);
/// Throws if an opset is too new, or else naming all the unsupported operators at once.
void check_operators(const Model& model);

}  // namespace sardonyx::onnx

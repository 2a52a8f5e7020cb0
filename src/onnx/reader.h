#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "onnx/model.h"
#include "onnx/storage.h"
#include "sardonyx/value_file.h"

namespace sardonyx::onnx {

/// Parses the model and unmaps the storage, which must outlive any reading of its constants. If not
/// `with_tensors`, those are left null and no external data is opened.
Model read_model(Storage& storage, bool with_tensors = true);

/// Parses a TensorProto, SequenceProto, MapProto or OptionalProto: the one that `declared` calls for.
NamedValue read_value(Storage& storage, const ValueInfo& declared);

// The items of a list attribute, which must be of that kind.
Shape decode_ints(const AttributeProto& list);
std::vector<float> decode_floats(const AttributeProto& list);
void decode_strings(const AttributeProto& list, FunctionRef<void(std::string_view)> add);

}  // namespace sardonyx::onnx

#include "onnx/import.h"

#include <algorithm>

#include "base/scalar.h"
#include "onnx/operators.h"
#include "onnx/reader.h"
#include "onnx/scope.h"
#include "onnx/tensor_reader.h"

namespace sardonyx::onnx {
namespace {

using Kind = AttributeProto::Kind;

std::string_view describe(Kind kind) {
  switch (kind) {
    case Kind::kFloat: return "a float";
    case Kind::kInt: return "an integer";
    case Kind::kString: return "a string";
    case Kind::kTensor: return "a tensor";
    case Kind::kGraph: return "a graph";
    case Kind::kFloats: return "a list of floats";
    case Kind::kInts: return "a list of integers";
    case Kind::kStrings: return "a list of strings";
    case Kind::kType: return "a type";
    default: return "something else";
  }
}

/// Null if it is absent and not `required`.
const AttributeProto* find(const NodeProto& node, std::string_view name, Kind kind, bool required = false) {
  const AttributeProto* attribute = node.attribute(name);
  if (attribute == nullptr && required) fail(ErrorCode::kInvalidModel, "its attribute '{}' is missing", name);
  if (attribute != nullptr && attribute->kind != kind) {
    fail(ErrorCode::kInvalidModel, "its attribute '{}' must be {}, but is {}", name, describe(kind),
         describe(attribute->kind));
  }
  return attribute;
}

}  // namespace

Builder& Import::builder() const { return scope_.builder(); }
std::string_view Import::op_type() const { return node_.op_type; }
int Import::opset() const {
  return static_cast<int>(std::min(node_.opset, newest_opset(node_.domain).value_or(1)));
}

size_t Import::input_count() const { return node_.inputs.size(); }
bool Import::has_input(size_t index) const { return index < input_count() && !node_.inputs[index].empty(); }

Val Import::input(size_t index) const {
  if (!has_input(index)) fail(ErrorCode::kInvalidModel, "its input {} is missing", index);
  return scope_.find(node_.inputs[index]);
}

Vals Import::inputs() const {
  Vals all(input_count());
  for (size_t i = 0; i < all.size(); ++i) all[i] = optional_input(i);
  return all;
}

size_t Import::output_count() const { return node_.outputs.size(); }
bool Import::wants_output(size_t index) const {
  return index < output_count() && !node_.outputs[index].empty();
}

const Tensor& Import::constant(size_t index) const {
  const Val value = input(index);
  if (!value.is_constant()) throw ElementsNeeded{index};
  return value.var()->constant->tensor();
}

Shape Import::constant_ints(size_t index) const {
  const Tensor& tensor = constant(index);
  Shape values;
  for (int64_t i = 0; i < tensor.size(); ++i) values.push_back(load_int(tensor, i));
  return values;
}

double Import::constant_number(size_t index) const {
  const Tensor& tensor = constant(index);
  require(tensor.size() == 1, "its input {} must have one element, but has the shape {}", index,
          tensor.shape());
  return load_double(tensor, 0);
}

bool Import::has(std::string_view name) const { return node_.attribute(name) != nullptr; }

int64_t Import::int_attr(std::string_view name, std::optional<int64_t> fallback) const {
  const AttributeProto* attribute = find(node_, name, Kind::kInt, !fallback);
  return attribute != nullptr ? attribute->integer : *fallback;
}

float Import::float_attr(std::string_view name, std::optional<float> fallback) const {
  const AttributeProto* attribute = find(node_, name, Kind::kFloat, !fallback);
  return attribute != nullptr ? attribute->number : *fallback;
}

std::string Import::string_attr(std::string_view name, std::optional<std::string_view> fallback) const {
  const AttributeProto* attribute = find(node_, name, Kind::kString, !fallback);
  return attribute != nullptr ? attribute->string : std::string(*fallback);
}

DType Import::dtype_attr(std::string_view name, std::optional<DType> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const DType dtype = to_dtype(int_attr(name));
  if (dtype != DType::kUndefined) return dtype;
  if (!fallback) fail(ErrorCode::kInvalidModel, "its attribute '{}' names no element type", name);
  return *fallback;
}

Shape Import::ints_attr(std::string_view name) const {
  const AttributeProto* attribute = find(node_, name, Kind::kInts);
  return attribute != nullptr ? decode_ints(*attribute) : Shape();
}

std::vector<float> Import::floats_attr(std::string_view name) const {
  const AttributeProto* attribute = find(node_, name, Kind::kFloats);
  return attribute != nullptr ? decode_floats(*attribute) : std::vector<float>();
}

void Import::each_string(std::string_view name, FunctionRef<void(std::string_view)> visit) const {
  if (const AttributeProto* attribute = find(node_, name, Kind::kStrings)) decode_strings(*attribute, visit);
}

std::vector<std::string> Import::strings_attr(std::string_view name) const {
  std::vector<std::string> items;
  each_string(name, [&](std::string_view item) { items.emplace_back(item); });
  return items;
}

std::shared_ptr<const Constant> Import::tensor_attr(std::string_view name) const {
  const AttributeProto* attribute = find(node_, name, Kind::kTensor);
  return attribute != nullptr ? attribute->data : nullptr;
}

const GraphProto& Import::graph_attr(std::string_view name) const {
  return *find(node_, name, Kind::kGraph, true)->graph;
}
const ValueInfo& Import::type_attr(std::string_view name) const {
  return *find(node_, name, Kind::kType, true)->type;
}

}  // namespace sardonyx::onnx

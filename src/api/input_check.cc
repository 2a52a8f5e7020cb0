#include "api/input_check.h"

#include <algorithm>

#include "base/check.h"

namespace sardonyx {
namespace {

std::string spell(const std::vector<DeclaredDim>& shape) {
  std::string dims;
  for (const auto& [size, name] : shape) {
    if (!dims.empty()) dims += ",";
    dims += size ? std::to_string(*size) : name.empty() ? "?" : name;
  }
  return "[" + dims + "]";
}

void check_dtype(const ValueInfo& declared, DType expected, const Tensor& tensor, const char* role) {
  require(tensor.dtype() == expected || expected == DType::kUndefined,
          "input '{}' has the wrong type: expected {}, got {}({})", declared.name, declared.type, role,
          tensor.dtype());
}

void check_shape(const ValueInfo& declared, const std::vector<DeclaredDim>& expected, const Shape& shape) {
  if (shape.size() != expected.size()) [[unlikely]] {
    fail(ErrorCode::kInvalidArgument,
         "input '{}' has the wrong rank: expected {}, as in {}, got {}, as in {}", declared.name,
         expected.size(), spell(expected), shape.size(), shape);
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (expected[axis].size.value_or(shape[axis]) == shape[axis]) continue;
    fail(ErrorCode::kInvalidArgument,
         "input '{}' has the wrong size in dimension {}: expected {}, as in the shape {}, got {}, as in {}",
         declared.name, axis, *expected[axis].size, spell(expected), shape[axis], shape);
  }
}

void check_elements(const ValueInfo& declared, const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kTensor:
      require(declared.key_dtype == DType::kUndefined,
              "input '{}' has the wrong type: expected {}, got tensors", declared.name, declared.type);
      return check_dtype(declared, declared.dtype, value.tensor(), "tensor");
    case Value::Kind::kMap:
      require(declared.key_dtype != DType::kUndefined, "input '{}' has the wrong type: expected {}, got maps",
              declared.name, declared.type);
      check_dtype(declared, declared.key_dtype, value.map_keys(), "keys");
      return check_dtype(declared, declared.dtype, value.map_values(), "values");
    case Value::Kind::kSequence:
      for (const Value& item : value.items()) {
        require(item.is_tensor() || item.kind() == Value::Kind::kMap,
                "input '{}' has the wrong type: its items must be tensors or maps, but one is {}",
                declared.name, item.kind());
        check_elements(declared, item);
      }
      return;
    case Value::Kind::kNone: return;
  }
}

}  // namespace

void check_input(const ValueInfo& declared, const Value& value) {
  if (value.is_none()) {
    return require(declared.optional, "the required input '{}' is missing", declared.name);
  }
  if (declared.kind == Value::Kind::kNone) return;
  require(value.kind() == declared.kind, "input '{}' has the wrong type: expected {}, got {}", declared.name,
          declared.type, value.kind());
  check_elements(declared, value);
  if (declared.shape) check_shape(declared, *declared.shape, value.tensor().shape());
}

size_t index_of(std::string_view name, std::span<const ValueInfo> all, size_t listed, const char* role) {
  const auto found = std::ranges::find(all, name, &ValueInfo::name);
  if (found != all.end()) return static_cast<size_t>(found - all.begin());
  std::string names;
  for (const ValueInfo& info : all.first(listed))
    names += text("{}'{}'", names.empty() ? "" : ", ", info.name);
  fail(ErrorCode::kInvalidArgument, "invalid {0} name '{1}': the model's {0}s are [{2}]", role, name, names);
}

}  // namespace sardonyx

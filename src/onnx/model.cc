#include "onnx/model.h"

#include <algorithm>
#include <unordered_set>

#include "base/check.h"

namespace sardonyx::onnx {

const AttributeProto* NodeProto::attribute(std::string_view attribute_name) const {
  const auto found = std::ranges::find(attributes, attribute_name, &AttributeProto::name);
  return found != attributes.end() ? &*found : nullptr;
}

std::vector<std::string_view> NodeProto::reads() const {
  std::vector<std::string_view> names(inputs.begin(), inputs.end());
  std::erase(names, std::string_view());
  for (const AttributeProto& attribute : attributes) {
    if (attribute.graph == nullptr) continue;
    names.insert(names.end(), attribute.graph->captures.begin(), attribute.graph->captures.end());
  }
  return names;
}

std::string NodeProto::origin() const {
  if (!name.empty()) return text("node '{}' ({})", name, op_type);
  return text("the {} node that makes '{}'", op_type, outputs.empty() ? "" : outputs.front());
}

const FunctionProto* Model::function_of(const NodeProto& node) const {
  if (functions.empty()) return nullptr;
  const auto found = functions.find({node.domain, node.op_type, node.overload});
  return found != functions.end() ? &found->second : nullptr;
}

void detach(const GraphProto& graph) {
  for (const Initializer& initializer : graph.initializers) initializer.value->tensor();
  for (const NodeProto& node : graph.nodes) {
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.data != nullptr) attribute.data->tensor();
      if (attribute.graph != nullptr) detach(*attribute.graph);
    }
  }
}

Signature signature_of(const Model& model) {
  std::unordered_set<std::string_view> has_default;
  for (const Initializer& initializer : model.graph.initializers) has_default.insert(initializer.name);
  Signature signature{.outputs = model.graph.outputs, .metadata = model.metadata};
  for (const ValueInfo& input : model.graph.inputs) {
    if (!has_default.contains(input.name)) {
      signature.inputs.push_back(input);
    } else if (model.ir_version >= 4) {  // before that, every initializer had to be listed as an input
      signature.overridable_initializers.push_back(input);
    }
  }
  return signature;
}

}  // namespace sardonyx::onnx

// Model-local functions are expanded before the import, like macros: each call becomes a copy of the body,
// with names of its own and the call's attributes in place of references. Nothing later knows of them.

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/check.h"
#include "onnx/import.h"
#include "onnx/model.h"

namespace sardonyx::onnx {
namespace {

// A few nested functions can describe a graph of any size. This allows about a million nodes.
constexpr size_t kMostExpandedBytes = size_t{1} << 29;

/// What the names and references in a function's body mean in one call.
struct Call {
  const NodeProto& node;
  const FunctionProto& function;
  std::string suffix;
  std::unordered_map<std::string_view, std::string_view> arguments;

  std::string rename(const std::string& name) const {
    const auto argument = arguments.find(name);
    if (argument != arguments.end()) return std::string(argument->second);
    return name.empty() ? name : name + suffix;
  }

  const AttributeProto* referred(const std::string& name) const {
    if (const AttributeProto* given = node.attribute(name)) return given;
    const auto fallback = std::ranges::find(function.defaults, name, &AttributeProto::name);
    return fallback != function.defaults.end() ? &*fallback : nullptr;
  }
};

class Inliner {
 public:
  explicit Inliner(const Model& model) : model_(model) {}

  void expand(GraphProto& graph, int depth) {
    for (NodeProto& node : std::exchange(graph.nodes, {})) append(std::move(node), graph.nodes, depth);
  }

 private:
  void append(NodeProto node, std::vector<NodeProto>& nodes, int depth) {
    if (depth > kDeepestNesting) refuse_depth(node);
    const FunctionProto* function = model_.function_of(node);
    if (function == nullptr) {
      for (AttributeProto& attribute : node.attributes) {
        if (attribute.graph != nullptr) expand(*attribute.graph, depth + 1);
      }
      nodes.push_back(std::move(node));
      return;
    }

    const GraphProto& body = function->body;
    if (node.inputs.size() > body.inputs.size() || node.outputs.size() > body.outputs.size()) {
      fail(ErrorCode::kInvalidModel, "{}: it has {} inputs and {} outputs, but its function has {} and {}",
           node.origin(), node.inputs.size(), node.outputs.size(), body.inputs.size(), body.outputs.size());
    }
    // The control character keeps the new names apart from the user's.
    Call call{node, *function, text("\x1f{}", ++calls_)};
    charge(sizeof(std::string) * body.inputs.size());
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      call.arguments[body.inputs[i].name] = i < node.inputs.size() ? node.inputs[i] : std::string_view();
    }
    for (const NodeProto& inner : body.nodes) append(copy(inner, &call, 0), nodes, depth + 1);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      const NodeProto result{.name = node.name,
                             .op_type = "Identity",
                             .domain = std::string(kOnnxDomain),
                             .opset = 1,
                             .inputs = {call.rename(body.outputs[i].name)},
                             .outputs = {node.outputs[i]}};
      nodes.push_back(copy(result, nullptr, 0));
    }
  }

  /// A copy that shares no graph with the original. Without a call, its names stay as they are.
  NodeProto copy(const NodeProto& original, const Call* call, int depth) {
    if (depth > kDeepestNesting) refuse_depth(original);
    NodeProto node = original;
    if (call != nullptr) {
      node.name = text("{}/{}", call->node.name.empty() ? call->node.op_type : call->node.name,
                       node.name.empty() ? node.op_type : node.name);
    }
    charge(sizeof(node) + node.name.size() + node.op_type.size() + node.domain.size() + node.overload.size());
    for (std::string& name : node.inputs) rename(name, call);
    for (std::string& name : node.outputs) rename(name, call);

    node.attributes.clear();
    for (const AttributeProto& attribute : original.attributes) {
      charge(sizeof(attribute) + attribute.name.size() + attribute.reference.size());
      const bool refers = call != nullptr && !attribute.reference.empty();
      const AttributeProto* source = refers ? call->referred(attribute.reference) : &attribute;
      if (source == nullptr) continue;
      charge(source->string.size());
      AttributeProto& added = node.attributes.emplace_back(*source);
      added.name = attribute.name;
      // A graph that the caller passes in reads the caller's names.
      const bool from_caller = refers && source == call->node.attribute(attribute.reference);
      if (added.graph != nullptr) added.graph = copy(*added.graph, from_caller ? nullptr : call, depth + 1);
    }
    return node;
  }

  std::shared_ptr<GraphProto> copy(const GraphProto& original, const Call* call, int depth) {
    auto graph =
        std::make_shared<GraphProto>(GraphProto{original.inputs, original.outputs, original.initializers});
    std::optional<Call> inner;
    if (call != nullptr) {
      // The graph's own names hide the function's parameters.
      call = &inner.emplace(*call);
      charge(sizeof(std::string) * inner->arguments.size());
      for (const ValueInfo& input : original.inputs) inner->arguments.erase(input.name);
      for (const Initializer& initializer : original.initializers) inner->arguments.erase(initializer.name);
    }
    charge(sizeof(ValueInfo) * (graph->inputs.size() + graph->outputs.size()));
    for (ValueInfo& input : graph->inputs) rename(input.name, call);
    for (ValueInfo& output : graph->outputs) rename(output.name, call);
    for (Initializer& initializer : graph->initializers) rename(initializer.name, call);
    for (const NodeProto& node : original.nodes) graph->nodes.push_back(copy(node, call, depth));
    return graph;
  }

  void rename(std::string& name, const Call* call) {
    if (call != nullptr) name = call->rename(name);
    charge(sizeof(std::string) + name.size());
  }

  void charge(size_t bytes) {
    expanded_bytes_ += bytes;
    if (expanded_bytes_ > kMostExpandedBytes) {
      fail(ErrorCode::kInvalidModel, "the model's functions expand to more than {} MB of nodes",
           kMostExpandedBytes >> 20);
    }
  }

  [[noreturn]] static void refuse_depth(const NodeProto& node) {
    fail(ErrorCode::kInvalidModel, "functions are recursive, or nested more than {} deep, at a call of {}",
         kDeepestNesting, node.op_type);
  }

  const Model& model_;
  size_t calls_ = 0;
  size_t expanded_bytes_ = 0;
};

}  // namespace

void inline_functions(Model& model) {
  if (model.functions.empty()) return;
  Inliner(model).expand(model.graph, 0);
  model.functions.clear();
}

}  // namespace sardonyx::onnx

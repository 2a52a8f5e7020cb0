#include "onnx/model.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "base/check.h"

namespace sardonyx::onnx {
namespace {

constexpr size_t kNoNode = SIZE_MAX;

/// For each name that the graph defines, the position of the node that writes it.
std::unordered_map<std::string_view, size_t> find_writers(const GraphProto& graph) {
  std::unordered_map<std::string_view, size_t> writers;
  for (const ValueInfo& input : graph.inputs) {
    if (!writers.emplace(input.name, kNoNode).second) {
      fail(ErrorCode::kInvalidModel, "two inputs of a graph are named '{}'", input.name);
    }
  }
  for (const Initializer& initializer : graph.initializers) writers.emplace(initializer.name, kNoNode);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& output : graph.nodes[i].outputs) {
      if (output.empty() || writers.emplace(output, i).second) continue;
      fail(ErrorCode::kInvalidModel, "{}: its output '{}' is already defined", graph.nodes[i].origin(),
           output);
    }
  }
  return writers;
}

/// Keeps the file's order wherever it is valid. `readers[i]` has the nodes that wait for node i.
void sort_nodes(std::vector<NodeProto>& nodes, const std::vector<std::vector<size_t>>& readers) {
  std::vector<size_t> waiting(nodes.size());
  for (const auto& list : readers) {
    for (const size_t reader : list) ++waiting[reader];
  }
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (waiting[i] == 0) ready.push(i);
  }
  std::vector<NodeProto> sorted;
  sorted.reserve(nodes.size());
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[next]));
    for (const size_t reader : readers[next]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (waiting[i] > 0) fail(ErrorCode::kInvalidModel, "{} depends on a cycle of nodes", nodes[i].origin());
  }
  nodes = std::move(sorted);
}

}  // namespace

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

void link(GraphProto& graph) {
  auto writers = find_writers(graph);
  std::vector<std::vector<size_t>> readers(graph.nodes.size());
  graph.captures.clear();
  const auto writer_of = [&](std::string_view name) {
    const auto [entry, is_outer] = writers.emplace(name, kNoNode);
    if (is_outer) graph.captures.emplace_back(name);
    return entry->second;
  };
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const AttributeProto& attribute : graph.nodes[i].attributes) {
      if (attribute.graph != nullptr) link(*attribute.graph);
    }
    for (const std::string_view name : graph.nodes[i].reads()) {
      if (const size_t writer = writer_of(name); writer != kNoNode) readers[writer].push_back(i);
    }
  }
  for (const ValueInfo& output : graph.outputs) writer_of(output.name);
  sort_nodes(graph.nodes, readers);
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

#include <functional>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "onnx/import.h"
#include "onnx/model.h"
#include "onnx/reader.h"

namespace sardonyx::onnx {
namespace {

constexpr size_t kNoNode = SIZE_MAX;
// Each may differentiate those before it, which doubles the work.
constexpr int kMostGradientNodes = 8;

/// For each name that a graph defines, the position of the node that writes it.
using Writers = std::unordered_map<std::string_view, size_t>;

Writers find_writers(const GraphProto& graph) {
  Writers writers;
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

/// The nodes that lead from the tensors that a Gradient node names to its `y`.
GraphProto differentiated_part(const GraphProto& graph, const Writers& writers, const NodeProto& gradient) {
  GraphProto part;
  for (const char* list : {"xs", "zs"}) {
    const AttributeProto* names = gradient.attribute(list);
    if (names == nullptr || names->kind != AttributeProto::Kind::kStrings) continue;
    decode_strings(*names,
                   [&](std::string_view name) { part.inputs.push_back({.name = std::string(name)}); });
  }
  const AttributeProto* y = gradient.attribute("y");
  if (y == nullptr || !writers.contains(y->string)) {
    fail(ErrorCode::kInvalidModel, "{}: its attribute 'y' names no tensor of its graph", gradient.origin());
  }
  part.outputs.push_back({.name = y->string});

  std::unordered_set<std::string_view> reached;
  for (const ValueInfo& input : part.inputs) reached.insert(input.name);
  for (std::vector<std::string_view> pending = {y->string}; !pending.empty();) {
    const auto writer = writers.find(pending.back());
    pending.pop_back();
    if (writer == writers.end() || writer->second == kNoNode || reached.contains(writer->first)) continue;
    const NodeProto& node = graph.nodes[writer->second];
    for (std::string& output : part.nodes.emplace_back(node).outputs) {
      if (reached.contains(output)) output.clear();  // it is one of the inputs
    }
    reached.insert(node.outputs.begin(), node.outputs.end());
    for (const std::string_view name : node.reads()) pending.push_back(name);
  }
  return part;
}

class Linker {
 public:
  void link(GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph != nullptr) link(*attribute.graph);
      }
    }
    Writers writers = find_writers(graph);
    for (NodeProto& node : graph.nodes) {
      const bool is_gradient = node.op_type == "Gradient" && node.domain == kTrainingDomain;
      if (is_gradient && node.attribute(kDifferentiatedGraph) == nullptr) attach_part(graph, writers, node);
    }

    graph.captures.clear();
    const auto writer_of = [&](std::string_view name) {
      const auto [entry, is_outer] = writers.emplace(name, kNoNode);
      if (is_outer) graph.captures.emplace_back(name);
      return entry->second;
    };
    std::vector<std::vector<size_t>> readers(graph.nodes.size());
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      for (const std::string_view name : graph.nodes[i].reads()) {
        if (const size_t writer = writer_of(name); writer != kNoNode) readers[writer].push_back(i);
      }
    }
    for (const ValueInfo& output : graph.outputs) writer_of(output.name);
    sort_nodes(graph.nodes, readers);
  }

 private:
  void attach_part(const GraphProto& graph, const Writers& writers, NodeProto& gradient) {
    if (++gradient_nodes_ > kMostGradientNodes) {
      fail(ErrorCode::kNotImplemented, "a model may have at most {} Gradient nodes", kMostGradientNodes);
    }
    const auto part = std::make_shared<GraphProto>(differentiated_part(graph, writers, gradient));
    link(*part);
    gradient.attributes.push_back(
        {.name = std::string(kDifferentiatedGraph), .kind = AttributeProto::Kind::kGraph, .graph = part});
  }

  int gradient_nodes_ = 0;
};

}  // namespace

void link(GraphProto& graph) { Linker().link(graph); }

}  // namespace sardonyx::onnx

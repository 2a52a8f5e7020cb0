#include "onnx/scope.h"

#include <algorithm>
#include <unordered_set>

#include "onnx/operators.h"
#include "ops/control.h"

namespace sardonyx::onnx {
namespace {

// Deferred parts may defer again. From this depth on they do so node by node, which nests no further.
constexpr int kDeepestJointDeferral = 32;

GraphProto graph_of(const NodeProto& node) {
  GraphProto graph{.nodes = {node}};
  for (const std::string& output : node.outputs) {
    if (!output.empty()) graph.outputs.push_back({.name = output});
  }
  return graph;
}

/// The names that a graph of linked nodes reads and does not define, each once.
std::vector<std::string> free_names(const GraphProto& graph) {
  std::vector<std::string> names;
  std::unordered_set<std::string_view> seen;
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.reads()) {
      if (seen.insert(name).second) names.emplace_back(name);
    }
    seen.insert(node.outputs.begin(), node.outputs.end());
  }
  return names;
}

/// `define_inputs` adds the new graph's inputs, and gives them their names.
std::shared_ptr<Graph> import_whole(const GraphProto& proto, Evaluator evaluator, Depth depth,
                                    FunctionRef<void(Scope&)> define_inputs) {
  auto graph = std::make_shared<Graph>(evaluator);
  Builder builder(*graph);
  Scope scope(builder, depth);
  define_inputs(scope);
  for (const Val output : scope.import(proto)) graph->add_output(output.var());
  graph->prune();
  return graph;
}

}  // namespace

Val Scope::find(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) {
    fail(ErrorCode::kInvalidModel, "'{}' is no input, no initializer and no node's output", name);
  }
  return found->second;
}

Vals Scope::import(const GraphProto& graph) {
  for (const auto& [name, value] : graph.initializers) {
    if (!values_.contains(name)) define(name, builder_.constant(value));
  }

  GraphProto rest;
  std::unordered_set<std::string_view> postponed;
  const auto is_postponed = [&](std::string_view name) { return postponed.contains(name); };
  for (const NodeProto& node : graph.nodes) {
    if ((postponed.empty() || std::ranges::none_of(node.reads(), is_postponed)) && import_node(node))
      continue;
    if (depth_.deferrals >= kDeepestJointDeferral) {
      defer(graph_of(node));
    } else {
      rest.nodes.push_back(node);
      postponed.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  for (const ValueInfo& output : graph.outputs) {
    if (postponed.erase(output.name) > 0) rest.outputs.push_back(output);
  }
  defer(std::move(rest));

  Vals outputs;
  for (const ValueInfo& output : graph.outputs) outputs.push_back(find(output.name));
  return outputs;
}

bool Scope::import_node(const NodeProto& node) {
  const Importer* importer = find_importer(node);
  ensure(importer != nullptr, "operators are checked before they are imported");
  const std::string origin = node.origin();
  try {
    for (const std::string_view name : node.reads()) {
      if (is_open(find(name).type()) && !importer->any_rank) return false;
    }
    builder_.set_origin(origin);
    Import n(*this, node);
    const Vals outputs =
        importer->build_one != nullptr ? Vals{importer->build_one(n)} : importer->build_all(n);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!n.wants_output(i)) continue;
      if (i >= outputs.size() || !outputs[i])
        fail(ErrorCode::kInvalidModel, "it cannot have an output {}", i);
      if (outputs[i].var()->name.empty()) outputs[i].var()->name = node.outputs[i];
      define(node.outputs[i], outputs[i]);
    }
  } catch (const ElementsNeeded& needed) {
    defer(graph_of(node), node.inputs[needed.input]);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", origin, error.what());
  }
  return true;
}

void Scope::defer(GraphProto part, std::string_view by_value) {
  if (part.outputs.empty()) return;
  Deferred deferred{.output_count = part.outputs.size()};
  Vals inputs;
  for (std::string& name : free_names(part)) {
    const Val value = find(name);
    if (value.is_constant()) {
      part.initializers.push_back({std::move(name), value.var()->constant});
      continue;
    }
    if (name == by_value) {
      require(value.type().is_tensor(), "'{}' must be a tensor, but is {}", name, value.type());
      deferred.by_value = inputs.size();
    }
    part.inputs.push_back({.name = std::move(name)});
    inputs.push_back(value);
  }
  detach(part);

  const auto proto = deferred_.emplace_back(std::make_shared<const GraphProto>(std::move(part)));
  const Depth depth{.loops = depth_.loops, .deferrals = depth_.deferrals + 1};
  deferred.build = std::make_shared<const Deferred::Build>(
      [proto, depth, evaluator = builder_.graph().evaluator()](std::span<const Facts> facts) {
        return import_whole(*proto, evaluator, depth, [&](Scope& scope) {
          for (size_t i = 0; i < facts.size(); ++i) {
            const std::string& name = proto->inputs[i].name;
            const Val input = scope.builder().input(facts[i].type, name);
            scope.define(name, facts[i].constant ? scope.builder().constant(facts[i].constant) : input);
          }
        });
      });
  // The nodes inside name themselves in errors.
  builder_.set_origin({});
  const Vals outputs = builder_.add_all(std::move(deferred), inputs);
  for (size_t i = 0; i < outputs.size(); ++i) define(proto->outputs[i].name, outputs[i]);
}

Type input_type(const ValueInfo& declared) {
  if (declared.kind == Value::Kind::kNone || declared.dtype == DType::kUndefined) return {};
  Type type{.kind = Type::Kind::kTensor, .optional = declared.optional, .dtype = declared.dtype};
  if (declared.kind == Value::Kind::kMap) type.kind = Type::Kind::kMap;
  if (declared.kind == Value::Kind::kSequence) {
    type.kind = Type::Kind::kSequence;
    if (declared.key_dtype != DType::kUndefined) type.dtype = DType::kUndefined;  // it holds no tensors
  }
  if (declared.shape) {
    type.ranked = true;
    for (const auto& [size, name] : *declared.shape) type.dims.push_back(size ? *size : Dim::unknown(name));
  }
  return type;
}

std::shared_ptr<Graph> import_model(const GraphProto& graph, std::span<const ValueInfo> fed,
                                    Evaluator evaluator) {
  return import_whole(graph, evaluator, {}, [&](Scope& scope) {
    for (const ValueInfo& input : fed)
      scope.define(input.name, scope.builder().input(input_type(input), input.name));
  });
}

}  // namespace sardonyx::onnx

#include "sardonyx/graph_builder.h"

#include "api/guarded.h"
#include "api/input_check.h"
#include "api/providers.h"
#include "base/check.h"
#include "cpu/backend.h"
#include "ir/copy.h"
#include "ir/verify.h"
#include "onnx/single_node.h"
#include "ops/gradient.h"
#include "ops/movement.h"
#include "passes/passes.h"
#include "runtime/program.h"

namespace sardonyx {
namespace {

/// Makes the graph give what a final Transpose reads, and returns the permutation that is then owed.
Shape drop_final_transpose(Graph& graph, size_t output) {
  const Var* var = graph.outputs()[output];
  const auto* transposed = produced_by<Transpose>(var);
  if (transposed == nullptr) return {};
  Shape permutation;
  for (const int axis : transposed->permutation) permutation.push_back(axis);
  Node* end = nullptr;
  for (const Use& use : var->uses()) {
    if (use.node->is_return()) end = use.node;
  }
  graph.set_input(end, output, var->producer()->input(0));
  return permutation;
}

void check_inputs(const std::vector<ValueInfo>& declared, std::span<const Value> inputs) {
  require(inputs.size() == declared.size(), "the graph has {} inputs, but got {}", declared.size(),
          inputs.size());
  std::map<std::string_view, int64_t> sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_input(declared[i], inputs[i]);
    const Shape& shape = inputs[i].tensor().shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string& name = declared[i].shape->at(axis).name;
      if (name.empty()) continue;
      const int64_t first = sizes.emplace(name, shape[axis]).first->second;
      require(first == shape[axis], "the axis '{}' has both the sizes {} and {}", name, first, shape[axis]);
    }
  }
}

}  // namespace

struct CompiledGraph::Impl {
  std::vector<ValueInfo> inputs;
  std::vector<Shape> permutations;
  Target target;
  std::optional<Program> program;
};

std::vector<Value> CompiledGraph::run(std::span<const Value> inputs, const RunOptions& options) const {
  return guarded([&] {
    check_inputs(impl_->inputs, inputs);
    std::vector<Value> outputs(impl_->permutations.size());
    Team team(impl_->target.threads);
    Run run{team, options};
    impl_->program->run(run, inputs, outputs);
    for (Value& output : outputs) output.unshare();
    return outputs;
  });
}

const std::vector<Shape>& CompiledGraph::permutations() const { return impl_->permutations; }
std::string CompiledGraph::describe() const { return impl_->program->describe(); }

struct GraphBuilder::Impl {
  Val find(Id id) const {
    require(id >= 0 && id < std::ssize(values), "the graph has no value {}", id);
    return values[id];
  }

  Vals inputs_of(const Call& call) const {
    Vals found;
    for (const Id id : call.inputs) found.push_back(id == kAbsent ? Val() : find(id));
    return found;
  }

  Id remember(Val value) {
    if (!value) return kAbsent;
    values.push_back(value);
    return std::ssize(values) - 1;
  }

  int opset = 0;
  Graph graph{cpu::evaluate};
  Builder builder{graph};
  Vals values;
  std::vector<ValueInfo> inputs;
  std::map<std::string, Dim> symbols;
};

GraphBuilder::GraphBuilder(int opset) : impl_(std::make_unique<Impl>()) { impl_->opset = opset; }
GraphBuilder::GraphBuilder(GraphBuilder&&) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&&) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

GraphBuilder::Id GraphBuilder::input(DType dtype, const std::vector<DeclaredDim>& shape) {
  require(dtype != DType::kUndefined && static_cast<int>(dtype) < kDTypeCount,
          "an input needs an element type");
  Dims dims;
  for (const auto& [size, name] : shape) {
    require(size.value_or(0) >= 0, "an input cannot have the size {}", size.value_or(0));
    const Dim own = size ? Dim(*size) : Dim::unknown(name);
    dims.push_back(size || name.empty() ? own : impl_->symbols.emplace(name, own).first->second);
  }
  const std::string name = text("input_{}", impl_->inputs.size());
  impl_->inputs.push_back({.name = name, .type = text("tensor({})", dtype), .dtype = dtype, .shape = shape});
  return impl_->remember(impl_->builder.input(Type::tensor(dtype, dims), name));
}

GraphBuilder::Id GraphBuilder::constant(const Tensor& tensor) {
  return guarded([&] { return impl_->remember(impl_->builder.constant(tensor.clone())); });
}

std::vector<GraphBuilder::Id> GraphBuilder::add(const Call& call, size_t output_count) {
  return guarded([&] {
    std::vector<Id> ids;
    for (const Val& output :
         onnx::import_call(impl_->builder, impl_->opset, call, impl_->inputs_of(call), output_count))
      ids.push_back(impl_->remember(output));
    return ids;
  });
}

std::vector<GraphBuilder::Id> GraphBuilder::gradients(const Call& call, Id seed) {
  return guarded([&] {
    // The call gets a graph of its own, where no input depends on another or is the same value.
    Graph graph(cpu::evaluate);
    Builder builder(graph);
    Vals outer;
    const auto stand_in = [&](Val value) { return builder.input(outer.emplace_back(value).type()); };
    Vals inputs = impl_->inputs_of(call);
    Vals sources;
    std::vector<size_t> places;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      const bool is_source = is_float(inputs[i].dtype());
      const bool stays_constant = !is_source && inputs[i].is_constant();
      inputs[i] = stays_constant ? builder.constant(inputs[i].var()->constant) : stand_in(inputs[i]);
      if (!is_source) continue;
      sources.push_back(inputs[i]);
      places.push_back(i);
    }
    const Val dy = stand_in(impl_->find(seed));
    const Val y = onnx::import_call(builder, impl_->opset, call, inputs, 1).front();
    require(may_match(y.type(), dy.type()), "{} gives {}, but its seed is {}", call.op_type, y.type(),
            dy.type());
    const Vals found = differentiate(builder, {y}, {dy}, sources);
    for (const Val& gradient : found) {
      if (gradient) graph.add_output(gradient.var());
    }
    graph.prune();

    const Vals copies = copy_graph(impl_->builder, graph, outer);
    std::vector<Id> ids(inputs.size(), kAbsent);
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i]) ids[places[i]] = impl_->remember(copies[found[i].var()->id()]);
    }
    return ids;
  });
}

DType GraphBuilder::dtype(Id value) const { return impl_->find(value).dtype(); }

std::vector<DeclaredDim> GraphBuilder::shape(Id value) const {
  const Type& type = impl_->find(value).type();
  require(type.is_ranked_tensor(), "the rank of {} is known only during a run", type);
  std::vector<DeclaredDim> shape;
  for (const Dim& dim : type.dims) shape.push_back(dim.known() ? DeclaredDim{dim.value()} : DeclaredDim{});
  return shape;
}

CompiledGraph GraphBuilder::compile(const std::vector<Output>& outputs, const SessionOptions& options) const {
  return guarded([&] {
    auto graph = std::make_shared<Graph>(cpu::evaluate);
    Builder builder(*graph);
    Vals inputs;
    for (const Var* input : impl_->graph.inputs()) inputs.push_back(builder.input(input->type, input->name));
    const Vals copies = copy_graph(builder, impl_->graph, inputs);
    for (const Output& output : outputs) {
      const Var* var = impl_->find(output.value).var();
      graph->add_output(
          (var->constant != nullptr ? builder.constant(var->constant) : copies[var->id()]).var());
    }
    graph->prune();
    if (options.optimize) simplify(*graph);

    auto impl = std::make_shared<CompiledGraph::Impl>();
    impl->inputs = impl_->inputs;
    for (size_t i = 0; i < outputs.size(); ++i)
      impl->permutations.push_back(outputs[i].any_layout ? drop_final_transpose(*graph, i) : Shape());
    graph->prune();
    impl->target = make_target(options);
    impl->program.emplace(std::move(graph), impl->target);
    CompiledGraph compiled;
    compiled.impl_ = std::move(impl);
    return compiled;
  });
}

}  // namespace sardonyx

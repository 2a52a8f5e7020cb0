#include "ir/copy.h"

namespace sardonyx {

Vals copies_of(std::span<Var* const> vars, const Vals& copies) {
  Vals result;
  result.reserve(vars.size());
  for (const Var* var : vars) result.push_back(var != nullptr ? copies[var->id()] : Val());
  return result;
}

Vals copy_graph(Builder& builder, const Graph& source, const Vals& inputs) {
  Vals copies(source.var_count());
  for (size_t i = 0; i < inputs.size(); ++i) copies[source.inputs()[i]->id()] = inputs[i];
  const auto copy_constants = [&](std::span<Var* const> vars) {
    for (const Var* var : vars) {
      if (var != nullptr && var->constant != nullptr && !copies[var->id()])
        copies[var->id()] = builder.constant(var->constant);
    }
  };
  for (const Node* node : source.nodes()) {
    copy_constants(node->inputs());
    Operation operation = static_cast<const Operation&>(*node);
    for (std::shared_ptr<Graph>& body : operation.bodies) body = clone(*body);
    const Vals outputs = builder.add_all(std::move(operation), copies_of(node->inputs(), copies));
    for (size_t i = 0; i < outputs.size(); ++i) copies[node->output(i)->id()] = outputs[i];
  }
  copy_constants(source.outputs());
  return copies;
}

std::shared_ptr<Graph> clone(const Graph& source) {
  auto graph = std::make_shared<Graph>(source.evaluator());
  Builder builder(*graph);
  Vals inputs;
  for (const Var* input : source.inputs()) inputs.push_back(builder.input(input->type, input->name));
  for (const Val& output : copies_of(source.outputs(), copy_graph(builder, source, inputs)))
    graph->add_output(output.var());
  return graph;
}

}  // namespace sardonyx

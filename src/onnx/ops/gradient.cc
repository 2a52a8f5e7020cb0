// The Gradient operator. `link` has given it the part of the graph that it differentiates.

#include "ops/gradient.h"

#include "ir/copy.h"
#include "onnx/body.h"
#include "ops/shape.h"

namespace sardonyx::onnx {
namespace {

Vals import_gradient(Import& n) {
  const Closure closure = Closure::of(n, kDifferentiatedGraph);
  const size_t source_count = n.strings_attr("xs").size();
  require(n.input_count() == closure.graph.inputs.size() && source_count <= n.input_count() &&
              closure.graph.outputs.size() == 1,
          "it names {} tensors, but has {} inputs", closure.graph.inputs.size(), n.input_count());

  // In a graph of its own every source is a distinct input, even one that is fed a constant.
  Graph graph(n.builder().graph().evaluator());
  Builder builder(graph);
  builder.set_origin(n.builder().origin());
  Vals outer;
  const auto stand_in = [&](Val value) { return builder.input(outer.emplace_back(value).type()); };
  Vals inputs;
  for (size_t i = 0; i < n.input_count(); ++i) inputs.push_back(stand_in(n.input(i)));
  Closure inner{closure.graph};
  for (const Val value : closure.captures) {
    inner.captures.push_back(value.is_constant() ? builder.constant(value.var()->constant) : stand_in(value));
  }

  const Val y = inner.call(builder, n.scope().depth(), inputs).front();
  inputs.resize(source_count);
  for (const Val value : inputs)
    require(is_float(value.dtype()), "there is no gradient for {}", value.type());
  const Vals gradients = differentiate(builder, {y}, {full_like(y, 1)}, inputs);
  for (size_t i = 0; i < source_count; ++i)
    graph.add_output((gradients[i] ? gradients[i] : full_like(inputs[i], 0)).var());
  graph.prune();
  return copies_of(graph.outputs(), copy_graph(n.builder(), graph, outer));
}

}  // namespace

Family gradient_family() { return {kTrainingDomain, {{"Gradient", import_gradient}}}; }

}  // namespace sardonyx::onnx

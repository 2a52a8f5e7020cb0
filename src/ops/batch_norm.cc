#include "ops/batch_norm.h"

#include "ir/infer.h"
#include "ir/verify.h"
#include "ops/backward.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace sardonyx {
namespace {

Axes all_but_channels(Val x) { return axis_range(0, x.rank() - 1); }
Val per_channel(Reduce::Kind kind, Val x) {
  return squeeze(reduce(kind, x, all_but_channels(x)), all_but_channels(x));
}

Val count_per_channel(Val x) {
  Val count = x.builder().integer(1);
  for (const int axis : all_but_channels(x)) count = count * size_of(x, axis);
  return cast(count, x.dtype());
}

void infer_batch_norm(Infer& s) {
  const Type& x = s.in(0);
  const Type row = Type::tensor(x.dtype, {x.dim(-1)});
  require(is_float(x.dtype) && may_match(s.in(1), row) && may_match(s.in(2), row),
          "the scale {} and bias {} must each have an element for each channel of {}", s.in(1), s.in(2), x);
  s.add(x);
  s.add(row);
  s.add(row);
}

void batch_norm_gradient(Grad& g) {
  const Val x = g.in(0);
  const Val dy = g.incoming();
  const Val mean = g.out(1);
  const Val inverse = 1 / sqrt(g.out(2) + g.attrs<BatchNorm>().epsilon);
  const Val d_bias = per_channel(Reduce::Kind::kSum, dy);
  const Val d_scale = g.builder().add(Comoment{}, {dy, x, full_like(mean, 0), mean}) * inverse;
  const Val count = count_per_channel(x);
  g.add(0, (dy - d_bias / count - (x - mean) * (d_scale * inverse / count)) * (g.in(1) * inverse));
  g.add(1, d_scale);
  g.add(2, d_bias);
}

}  // namespace

const OpDef BatchNorm::def = {
    .name = "BatchNorm", .infer = infer_batch_norm, .gradient = batch_norm_gradient, .folds_late = true};

void spell_out_batch_norms(Graph& graph) {
  for (Node* node : graph.nodes()) {
    if (node->erased() || !node->op.is<BatchNorm>()) continue;
    Builder builder(graph, node);
    const Vals in = builder.vals(node->inputs());
    const Val x = in[0];
    const Val mean = per_channel(Reduce::Kind::kMean, x);
    const Val variance = builder.add(Comoment{}, {x, x, mean, mean}) / count_per_channel(x);
    const Val y = (x - mean) * (in[1] / sqrt(variance + node->op.attrs<BatchNorm>().epsilon)) + in[2];
    const Vals results = {y, mean, variance};
    for (size_t i = 0; i < results.size(); ++i) graph.replace(node->output(i), results[i].var());
  }
}

}  // namespace sardonyx

#include "ops/backward.h"

#include "ir/infer.h"
#include "ir/verify.h"
#include "ops/gradient.h"
#include "ops/shape.h"

namespace sardonyx {
namespace {

Dims shape_input(const Infer& s, size_t index) {
  const std::optional<Dims> dims = s.ints(index);
  ensure(dims.has_value(), "a gradient's shape has a known rank");
  return dims.value_or(Dims());
}

void infer_sum_to(Infer& s) {
  Dims dims = shape_input(s, 1);
  ensure(dims.size() == s.in(0).dims.size(), "a gradient is summed to a shape of its own rank");
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    require(dims[axis] == 1 || may_equal(dims[axis], s.in(0).dims[axis]), "cannot sum {} to {}", s.in(0).dims,
            dims);
  }
  s.add(s.in(0).dtype, std::move(dims));
}

void infer_conv_filter_gradient(Infer& s) {
  const auto& [window, groups] = s.attrs<ConvFilterGradient>();
  const Type& x = s.in(0);
  Dims weights = shape_input(s, 2);
  Type expected = Type::tensor(x.dtype, {x.dim(0)});
  for (int axis = 0; axis < window.rank(); ++axis) {
    expected.dims.push_back(slide(window, axis, x.dim(axis + 1), weights.at(axis + 2)).output);
  }
  expected.dims.push_back(weights[0]);
  require(may_match(s.in(1), expected) && may_equal(weights[1] * groups, x.dim(-1)),
          "the gradient {} is not that of a convolution of {} with {}", s.in(1), x, weights);
  s.add(x.dtype, std::move(weights));
}

void expect_alike(const Type& a, const Type& b) { require(may_match(a, b), "{} and {} must be alike", a, b); }

void infer_pool_gradient(Infer& s) {
  expect_alike(s.in(1), s.in(2));
  s.add(s.in(0));
}

void infer_comoment(Infer& s) {
  const Type row = Type::tensor(s.in(0).dtype, {s.in(0).dim(-1)});
  expect_alike(s.in(0), s.in(1));
  expect_alike(s.in(2), row);
  expect_alike(s.in(3), row);
  s.add(row);
}

void infer_layer_norm_gradient(Infer& s) {
  const Type row = Type::tensor(s.in(0).dtype, {s.in(0).dim(-1)});
  expect_alike(s.in(0), s.in(1));
  expect_alike(s.in(2), row);
  s.add(s.in(0));
  s.add(row);
  s.add(row);
}

void sum_to_gradient(Grad& g) { g.add(0, expand(g.incoming(), {shape_of(g.in(0))})); }

}  // namespace

const OpDef SumTo::def = {
    .name = "SumTo", .infer = infer_sum_to, .gradient = sum_to_gradient, .shape_inputs = inputs_at(1)};
const OpDef ConvFilterGradient::def = {
    .name = "ConvFilterGradient", .infer = infer_conv_filter_gradient, .shape_inputs = inputs_at(2)};
const OpDef PoolGradient::def = {.name = "PoolGradient", .infer = infer_pool_gradient};
const OpDef Comoment::def = {.name = "Comoment", .infer = infer_comoment};
const OpDef LayerNormGradient::def = {.name = "LayerNormGradient", .infer = infer_layer_norm_gradient};

}  // namespace sardonyx

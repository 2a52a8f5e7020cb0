#include "ops/indexing.h"

#include <algorithm>

#include "ir/infer.h"
#include "ops/gradients/rules.h"

namespace sardonyx {
namespace {

bool is_complex(DType dtype) { return dtype == DType::kComplex64 || dtype == DType::kComplex128; }

/// Only sizes that are known can be found too large.
bool may_fit(const Dim& size, const Dim& room) {
  return !size.known() || !room.known() || size.value() <= room.value();
}

/// The shape of what `indices` address in `x` one element at a time.
const Dims& addressed_elements(const Type& x, const Type& indices, int axis) {
  require_indices(indices);
  bool fits = indices.rank() == x.rank() && axis < x.rank();
  for (int a = 0; fits && a < x.rank(); ++a) fits = a == axis || may_fit(indices.dims[a], x.dims[a]);
  require(fits, "indices of the shape {} do not fit {} along axis {}", indices.dims, x.dims, axis);
  return indices.dims;
}

/// The shape of what tuples of `indices` address in `x`.
Dims addressed_slices(const Type& x, const Type& indices, int batch_axes) {
  require_indices(indices);
  bool fits = batch_axes >= 0 && batch_axes < indices.rank() && indices.dim(-1).known() &&
              indices.dim(-1).value() <= x.rank() - batch_axes;
  for (int a = 0; fits && a < batch_axes; ++a) fits = may_equal(indices.dims[a], x.dims[a]);
  require(fits, "indices of the shape {} do not fit {} with {} batch axes", indices.dims, x.dims, batch_axes);
  Dims dims(indices.dims.begin(), indices.dims.end() - 1);
  dims.insert(dims.end(), x.dims.begin() + batch_axes + indices.dim(-1).value(), x.dims.end());
  return dims;
}

void infer_scatter(Infer& s, const Dims& addressed, Reduction reduction) {
  const DType dtype = s.in(0).dtype;
  require(s.in(2).dtype == dtype && std::ranges::equal(s.in(2).dims, addressed, may_equal),
          "the updates must be {}{}, but are {}", dtype, addressed, s.in(2));
  require(reduction == Reduction::kReplace || is_float(dtype) || is_integer(dtype) ||
              (dtype == DType::kBool && reduction != Reduction::kMean) ||
              (is_complex(dtype) && (reduction == Reduction::kAdd || reduction == Reduction::kMul)),
          "this reduction is not defined on {}", dtype);
  s.add(s.in(0));
}

void infer_gather_elements(Infer& s) {
  s.add(s.in(0).dtype, addressed_elements(s.in(0), s.in(1), s.attrs<GatherElements>().axis));
}

void infer_gather_nd(Infer& s) {
  s.add(s.in(0).dtype, addressed_slices(s.in(0), s.in(1), s.attrs<GatherND>().batch_axes));
}

void infer_scatter_elements(Infer& s) {
  const auto& [axis, reduction] = s.attrs<ScatterElements>();
  infer_scatter(s, addressed_elements(s.in(0), s.in(1), axis), reduction);
}

void infer_scatter_nd(Infer& s) {
  infer_scatter(s, addressed_slices(s.in(0), s.in(1), 0), s.attrs<ScatterND>().reduction);
}

void infer_write_window(Infer& s) {
  const Type& x = s.in(0);
  const Type& update = s.in(1);
  const int axis = s.attrs<WriteWindow>().axis;
  require(axis > 0 && axis < x.rank(), "cannot write along axis {} of {}", axis, x.dims);
  bool fits = update.dtype == x.dtype && update.rank() == x.rank();
  for (int a = 0; fits && a < x.rank(); ++a) {
    fits = a == axis ? may_fit(update.dims[a], x.dims[a]) : may_equal(update.dims[a], x.dims[a]);
  }
  require(fits, "the update {} does not fit {} along axis {}", update, x, axis);
  if (s.has(2)) {
    require(s.in(2).dtype == DType::kInt64 && s.in(2).rank() == 1 && may_equal(s.in(2).dim(0), x.dim(0)),
            "the write indices must be int64[{}], but are {}", x.dim(0), s.in(2));
  }
  s.add(x);
}

void infer_top_k(Infer& s) {
  Type type = s.in(0);
  require(is_float(type.dtype) || is_integer(type.dtype), "elements of type {} cannot be ranked", type.dtype);
  const Dims k = s.ints(1).value_or(Dims{Dim::unknown()});
  require(k.size() == 1, "k must be one integer, but is {}", s.in(1));
  require(may_fit(0, k[0]) && may_fit(k[0], type.dim(-1)), "cannot take {} of {} elements", k[0],
          type.dim(-1));
  type.dims.back() = k[0].provably_nonnegative() ? k[0] : Dim::unknown();
  s.add(type);
  s.add(DType::kInt64, type.dims);
}

void infer_non_zero(Infer& s) {
  require(s.in(0).is_ranked_tensor() && (s.in(0).dtype == DType::kBool || is_complex(s.in(0).dtype)),
          "expected bools, got {}", s.in(0));
  s.add(DType::kInt64, {s.in(0).rank(), Dim::unknown()});
}

void infer_group_rows(Infer& s) {
  require(s.in(0).is_ranked_tensor() && s.in(0).rank() == 2, "expected a matrix, got {}", s.in(0));
  const Dim groups = Dim::unknown();
  s.add(DType::kInt64, {groups});
  s.add(DType::kInt64, {s.in(0).dim(0)});
  s.add(DType::kInt64, {groups});
}

}  // namespace

const OpDef GatherElements::def = {.name = "GatherElements",
                                   .infer = infer_gather_elements,
                                   .gradient = gather_elements_gradient,
                                   .moves_only = true};
const OpDef GatherND::def = {
    .name = "GatherND", .infer = infer_gather_nd, .gradient = gather_nd_gradient, .moves_only = true};
const OpDef ScatterElements::def = {
    .name = "ScatterElements", .infer = infer_scatter_elements, .gradient = scatter_elements_gradient};
const OpDef ScatterND::def = {
    .name = "ScatterND", .infer = infer_scatter_nd, .gradient = scatter_nd_gradient};
const OpDef WriteWindow::def = {.name = "WriteWindow", .infer = infer_write_window, .moves_only = true};
const OpDef TopK::def = {
    .name = "TopK", .infer = infer_top_k, .gradient = top_k_gradient, .shape_inputs = inputs_at(1)};
const OpDef NonZero::def = {.name = "NonZero", .infer = infer_non_zero, .dynamic = true};
const OpDef GroupRows::def = {.name = "GroupRows", .infer = infer_group_rows, .dynamic = true};

Val compress(Val x, Val condition, int axis) {
  require(condition.rank() == 1, "the condition must have rank 1, but is {}", condition.type());
  return gather(x, squeeze(x.builder().add(NonZero{}, {condition}), {0}), axis);
}

}  // namespace sardonyx

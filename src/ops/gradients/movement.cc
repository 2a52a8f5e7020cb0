// The gradient of a copy goes back to where each element came from.

#include "ops/movement.h"

#include "base/check.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/gradients/rules.h"
#include "ops/gradients/scatter_add.h"
#include "ops/indexing.h"
#include "ops/reduce.h"

namespace sardonyx {
namespace {

Val as_list(Val indices) { return cast(flatten(indices, 0, indices.rank()), DType::kInt64); }

/// For a node that picks along each of `axes` on its own. `pick(i, positions)` does to a list of positions
/// what the node does to its i-th axis, and so tells where each element came from.
void add_picked(Grad& g, const Axes& axes, FunctionRef<Val(int64_t, Val)> pick) {
  const Val x = g.in(0);
  Val dy = g.incoming();
  if (axes.empty()) return g.add(0, dy);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int axis = axes[i];
    const Val sources = pick(i, iota(size_of(x, axis)));
    if (i + 1 == std::ssize(axes))
      return g.update(0, [&](Val sum) { return scatter_add(sum, sources, axis, dy); });
    const Val zeros = expand(
        g.builder().scalar(x.dtype(), 0),
        {shape_of(dy, axis_range(0, axis)), size_of(x, axis), shape_of(dy, axis_range(axis + 1, x.rank()))});
    dy = scatter_add(zeros, sources, axis, dy);
  }
}

/// (x, indices, updates) under `scatter`, whose places `gather` reads.
void add_scattered(Grad& g, Reduction reduction, const Op& gather) {
  if (reduction != Reduction::kReplace && reduction != Reduction::kAdd) {
    fail(ErrorCode::kNotImplemented, "{} has a gradient only if it replaces or adds", g.node().origin);
  }
  Builder& b = g.builder();
  const Val dy = g.incoming();
  Val d_updates = b.add(gather, {dy, g.in(1)});
  if (reduction == Reduction::kAdd) {
    g.add(0, dy);
  } else {
    g.add(0, b.add(g.node().op, {dy, g.in(1), full_like(g.in(2), 0)}));
    // Of the updates that land on one place, only the one that stays there counts.
    const Val numbers = reshape(iota(size_of(flatten(g.in(2), 0, g.in(2).rank()), 0)), {shape_of(g.in(2))});
    const Val winners = b.add(g.node().op, {expand(b.integer(0), {shape_of(dy)}), g.in(1), numbers});
    d_updates = where(equal(b.add(gather, {winners, g.in(1)}), numbers), d_updates, 0);
  }
  g.add(2, d_updates);
}

}  // namespace

Val scatter_add(Val sum, Val indices, int axis, Val slices) {
  const Val rows = flatten(slices, axis, axis + indices.rank());
  const Val added = sum.builder().add(
      ScatterND{Reduction::kAdd},
      {move_axis(sum, axis, 0), unsqueeze(as_list(indices), {1}), move_axis(rows, axis, 0)});
  return move_axis(added, 0, axis);
}

void reshape_gradient(Grad& g) { g.add(0, reshape(g.incoming(), {shape_of(g.in(0))})); }
void expand_gradient(Grad& g) { g.add_broadcast(0, g.incoming()); }
void transpose_gradient(Grad& g) {
  g.add(0, transpose(g.incoming(), inverse(g.attrs<Transpose>().permutation)));
}

void concat_gradient(Grad& g) {
  const int axis = g.attrs<Concat>().axis;
  Val start = g.builder().integer(0);
  for (size_t i = 0; i < g.node().inputs().size(); ++i) {
    const Val end = start + size_of(g.in(i), axis);
    if (g.wants(i)) g.add(i, reshape(slice(g.incoming(), axis, start, end), {shape_of(g.in(i))}));
    start = end;
  }
}

void slice_gradient(Grad& g) {
  const auto& attrs = g.attrs<Slice>();
  if (attrs.axes.size() == 1 && attrs.axes[0] > 0 && attrs.steps[0] == 1) {
    // Scattering along an inner axis would take two transposes.
    const Val size = size_of(g.in(0), attrs.axes[0]);
    const Val start = cast(g.in(1), DType::kInt64);
    const Val before = minimum(maximum(where(start < 0, start + size, start), 0), size);
    const Val padded =
        pad(g.incoming(), attrs.axes[0], before, size - before - size_of(g.incoming(), attrs.axes[0]));
    return g.add(0, reshape(padded, {shape_of(g.in(0))}));
  }
  add_picked(g, attrs.axes, [&](int64_t i, Val positions) {
    return slice(positions, 0, slice(g.in(1), 0, i, i + 1), slice(g.in(2), 0, i, i + 1), attrs.steps[i]);
  });
}

void pad_gradient(Grad& g) {
  const auto& attrs = g.attrs<Pad>();
  const Val pads = g.in(1);
  if (attrs.mode != Pad::Mode::kConstant) {
    return add_picked(g, attrs.axes, [&](int64_t i, Val positions) {
      const Val own = gather(pads, g.builder().ints({i, i + std::ssize(attrs.axes)}), 0);
      return g.builder().add(Pad{{0}, attrs.mode}, {positions, own});
    });
  }
  const Val dy = g.incoming();
  const Val dx = reshape(g.builder().add(attrs, {dy, -pads}), {shape_of(g.in(0))});
  g.add(0, dx);
  if (g.wants(2)) {
    const Axes all = axis_range(0, dy.rank());
    g.add(2, reshape(sum_keep(dy, all) - sum_keep(dx, all), {shape_of(g.in(2))}));
  }
}

void gather_gradient(Grad& g) {
  g.update(0, [&](Val sum) { return scatter_add(sum, g.in(1), g.attrs<Gather>().axis, g.incoming()); });
}

void gather_elements_gradient(Grad& g) {
  const ScatterElements back{g.attrs<GatherElements>().axis, Reduction::kAdd};
  g.update(0, [&](Val sum) { return g.builder().add(back, {sum, g.in(1), g.incoming()}); });
}

void gather_nd_gradient(Grad& g) {
  // The shared axes become the first coordinates of each index.
  const Val indices = cast(g.in(1), DType::kInt64);
  const int last = indices.rank() - 1;
  Vals coordinates;
  for (int axis = 0; axis < g.attrs<GatherND>().batch_axes; ++axis) {
    const Val positions = unsqueeze(iota(size_of(indices, axis)), axis_range(1, last - axis + 1));
    coordinates.push_back(expand(positions, {shape_of(indices, axis_range(0, last)), 1}));
  }
  coordinates.push_back(indices);
  g.update(0, [&](Val sum) {
    return g.builder().add(ScatterND{Reduction::kAdd}, {sum, concat(coordinates, last), g.incoming()});
  });
}

void scatter_elements_gradient(Grad& g) {
  const auto& attrs = g.attrs<ScatterElements>();
  add_scattered(g, attrs.reduction, GatherElements{attrs.axis});
}

void scatter_nd_gradient(Grad& g) { add_scattered(g, g.attrs<ScatterND>().reduction, GatherND{}); }

void top_k_gradient(Grad& g) {
  const ScatterElements back{g.in(0).rank() - 1, Reduction::kAdd};
  g.update(0, [&](Val sum) { return g.builder().add(back, {sum, g.out(1), g.incoming()}); });
}

}  // namespace sardonyx

#include "ops/indexing.h"

#include "cuda/ops/operator.h"

namespace sardonyx::cuda {
namespace {

/// How the axes of what is gathered or scattered step through x and through the indices, and the axes of x
/// that the indices pick from.
struct Lookup {
  void add_axis(int64_t in_x, int64_t in_indices) {
    direct.push_back(in_x);
    tuples.push_back(in_indices);
  }

  Shape direct, tuples;
  Axes picked;
  int64_t run = 1;  ///< Of elements that one tuple of indices moves together.
};

Lookup of_elements(const Site& site, int axis) {
  Lookup lookup{dense_strides(site.in(0).shape), dense_strides(site.in(1).shape), {axis}};
  lookup.direct[axis] = 0;
  return lookup;
}

Lookup of_tuples(const Site& site, int batch_axes) {
  const Operand& x = site.in(0);
  const Operand& indices = site.in(1);
  const int rest = batch_axes + static_cast<int>(indices.dim(-1));
  const Shape strides = dense_strides(x.shape);
  const Shape index_strides = dense_strides(indices.shape);
  Lookup lookup{.picked = axis_range(batch_axes, rest), .run = x.size_between(rest, x.rank())};
  for (int a = 0; a + 1 < indices.rank(); ++a)
    lookup.add_axis(a < batch_axes ? strides[a] : 0, index_strides[a]);
  for (int a = rest; a < x.rank(); ++a) lookup.add_axis(strides[a], 0);
  return lookup;
}

/// A kernel that is built on lookup.cuh. `shape` is that of what is gathered or scattered.
Source lookup_source(const Site& site, Literal name, const Lookup& lookup, const Shape& shape) {
  const Operand& x = site.in(0);
  const Shape dense = dense_strides(x.shape);
  // An entry more than the indices need, as there may be none of those.
  Shape sizes;
  Shape strides;
  for (const int axis : lookup.picked) sizes.push_back(x.dim(axis)), strides.push_back(dense[axis]);
  sizes.push_back(0), strides.push_back(0);

  Source k = site.source(name);
  k.constant("INDICES", std::ssize(lookup.picked));
  k.pointer("x", x.dtype, Place::input(0));
  k.pointer("indices", site.in(1).dtype, Place::input(1));
  k.walk("direct", {shape, lookup.direct});
  k.walk("tuples", {shape, lookup.tuples});
  k.numbers("sizes", sizes);
  k.numbers("strides", strides);
  k.fault("the index {0} is out of range for an axis of size {1}");
  return k;
}

Step gathering(const Site& site, const Lookup& lookup) {
  Source k = lookup_source(site, "gather", lookup, site.binding.bare_out().shape);
  const int width = site.result.width(lookup.run, site.in(0).dtype);
  site.result.add_to(k, width);
  return k.over(site.result.size() / width);
}

Step scattering(const Site& site, const Lookup& lookup) {
  const Operand& updates = site.in(2);
  if (updates.size == 0) return bind_strided(site, site.input(0), 0, {{site.in(0).size}, {1}}, site.result);
  const int64_t runs = site.in(0).size / lookup.run;
  const Place owners = Place::scratch(site.binding.scratch(static_cast<size_t>(runs) * sizeof(int64_t)));
  const int width = site.result.width(lookup.run, updates.dtype);
  Step all;
  for (int phase = 0; const int64_t count : {runs, updates.size / lookup.run, site.result.size() / width}) {
    Source k = lookup_source(site, "scatter", lookup, updates.shape);
    k.constant("PHASE", phase++);
    k.pointer("updates", updates.dtype, Place::input(2));
    k.pointer("owners", DType::kInt64, owners);
    k.divisor("run", lookup.run);
    site.result.add_to(k, width);
    all = in_turn(std::move(all), k.over(count));
  }
  return all;
}

Step bind_gather(const Site& site) {
  const int axis = site.binding.attrs<Gather>().axis;
  const Operand& x = site.in(0);
  const Shape strides = dense_strides(x.shape);
  Lookup lookup{.picked = {axis}, .run = x.size_between(axis + 1, x.rank())};
  for (int a = 0; a < axis; ++a) lookup.add_axis(strides[a], 0);
  for (const int64_t stride : dense_strides(site.in(1).shape)) lookup.add_axis(0, stride);
  for (int a = axis + 1; a < x.rank(); ++a) lookup.add_axis(strides[a], 0);
  return gathering(site, lookup);
}

Step bind_gather_elements(const Site& site) {
  return gathering(site, of_elements(site, site.binding.attrs<GatherElements>().axis));
}

Step bind_gather_nd(const Site& site) {
  return gathering(site, of_tuples(site, site.binding.attrs<GatherND>().batch_axes));
}

Step bind_scatter_elements(const Site& site) {
  return scattering(site, of_elements(site, site.binding.attrs<ScatterElements>().axis));
}

Step bind_scatter_nd(const Site& site) { return scattering(site, of_tuples(site, 0)); }

template <class Scatter>
bool replaces(const Node& node) {
  return node.op.attrs<Scatter>().reduction == Reduction::kReplace;
}

}  // namespace

Operators indexing_operators() {
  return {{&Gather::def, bind_gather},
          {&GatherElements::def, bind_gather_elements},
          {&GatherND::def, bind_gather_nd},
          {&ScatterElements::def, bind_scatter_elements, replaces<ScatterElements>},
          {&ScatterND::def, bind_scatter_nd, replaces<ScatterND>}};
}

}  // namespace sardonyx::cuda

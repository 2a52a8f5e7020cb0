#include <algorithm>
#include <bit>
#include <numeric>

#include "cuda/engine.h"
#include "cuda/ops/operator.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace sardonyx::cuda {
namespace {

constexpr int64_t kReduceThreads = 256;

int64_t power_of_two_above(int64_t value, int64_t most) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(value, 1, most))));
}

DType sum_dtype(DType dtype) {
  if (is_half(dtype)) return DType::kFloat32;
  if (dtype == DType::kBool) return DType::kUInt8;
  return dtype;
}

/// `averaged` is what a mean divides by.
Step bind_reduction(const Site& site, Reduce::Kind kind, const Located& x, const Axes& axes, int64_t averaged,
                    const Result& result) {
  Shape kept_sizes = x.shape;
  Shape reduced_sizes(x.shape.size(), 1);
  for (const int axis : axes) std::swap(kept_sizes[axis], reduced_sizes[axis]);
  const Walk kept(kept_sizes, dense_strides(x.shape));
  const Walk reduced(reduced_sizes, dense_strides(x.shape));
  const int64_t length = element_count(reduced_sizes);
  const int64_t results = result.size();
  const bool along = length > 1 && reduced.strides[0] == 1;
  const int64_t read = along ? Result{}.width(reduced.sizes[0], x.dtype) : 1;
  const int width = along || length == 0 ? 1 : result.width(kept.sizes[0], x.dtype);

  // Each thread has about four loads, unless the results alone fill the device.
  const int64_t vectors = results / width;
  const int64_t wanted_blocks = 4 * int64_t{site.engine.gpu.multiprocessors};
  const int64_t spare = wanted_blocks * kReduceThreads / vectors;
  const int64_t lanes =
      power_of_two_above(std::min(length / read / 4, std::max<int64_t>(spare, along ? 32 : 1)),
                         along ? kReduceThreads : kReduceThreads / power_of_two_above(vectors, 8));
  const int64_t blocks = ceil_div(vectors, kReduceThreads / lanes);
  // No thread adds up so many terms that its rounding errors would tell.
  const int64_t turns = length / read / lanes;
  const int64_t parts = std::max({std::min(turns / 64, wanted_blocks / blocks), turns / 4096, int64_t{1}});

  const DType sum = sum_dtype(x.dtype);
  Result partial;
  if (parts > 1) {
    const size_t bytes = static_cast<size_t>(parts * results) * element_size(sum);
    partial = {.to = {Place::scratch(site.binding.scratch(bytes)), sum, {parts, results}}};
  }
  const Result& written = parts > 1 ? partial : result;
  Source k = site.source("reduce");
  k.constant("KIND", static_cast<int>(kind));
  k.constant("ALONG", along ? 1 : 0);
  k.constant("LANES", lanes);
  k.constant("W", read);
  k.type("Sum", sum);
  k.type("Bare", parts > 1 || is_float(sum) ? sum : result.bare_dtype);
  k.pointer("x", x.dtype, x.place);
  k.walk("kept", kept);
  k.walk("reduced", reduced);
  k.number("results", results);
  k.number("length", length);
  k.divisor("parts", parts);
  k.number("part_length", round_up(ceil_div(length, parts), read));
  k.number("averaged", parts > 1 ? 1 : averaged);
  written.add_to(k, width);
  const Step step = k.launch({.blocks = blocks * parts,
                              .threads = kReduceThreads,
                              .shared_bytes = kReduceThreads * width * element_size(sum)});
  return parts > 1 ? in_turn(step, bind_reduction(site, kind, partial.to, {0}, averaged, result)) : step;
}

Step bind_reduce(const Site& site) {
  const auto& [kind, axes] = site.binding.attrs<Reduce>();
  return bind_reduction(site, kind, site.input(0), axes, site.in(0).size / site.result.size(), site.result);
}

/// A kernel in which `lanes` threads go along each line of input 0.
Step launch_lines(const Site& site, Source& k, int axis, int64_t most_lanes, size_t shared_bytes) {
  const Operand& x = site.in(0);
  const int64_t stride = x.size_between(axis + 1, x.rank());
  const int64_t lines = x.size_between(0, axis) * stride;
  const int64_t lanes = stride >= 32 && lines >= 16 * x.dim(axis) ? 1 : x.dim(axis) > 4096 ? most_lanes : 32;
  k.type("T", x.dtype);
  k.constant("LANES", lanes);
  k.pointer("x", x.dtype, Place::input(0));
  k.number("lines", lines);
  k.number("length", x.dim(axis));
  k.divisor("stride", stride);
  site.result.add_to(k, 1);
  return k.launch({.blocks = ceil_div(lines, kReduceThreads / lanes),
                   .threads = kReduceThreads,
                   .shared_bytes = shared_bytes});
}

Step bind_arg_extreme(const Site& site) {
  const auto& op = site.binding.attrs<ArgExtreme>();
  Source k = site.source("arg_extreme");
  k.constant("LARGEST", op.largest ? 1 : 0);
  k.constant("LAST", op.last ? 1 : 0);
  return launch_lines(site, k, op.axis, kReduceThreads, kReduceThreads * 2 * sizeof(int64_t));
}

Step bind_cumulate(const Site& site) {
  const auto& op = site.binding.attrs<Cumulate>();
  Source k = site.source("cumulate");
  k.type("Total", is_float(site.in(0).dtype) ? DType::kFloat64 : DType::kInt64);
  k.constant("PRODUCT", op.kind == Cumulate::Kind::kProduct ? 1 : 0);
  k.constant("EXCLUSIVE", op.exclusive ? 1 : 0);
  k.constant("REVERSE", op.reverse ? 1 : 0);
  return launch_lines(site, k, op.axis, 32, 0);
}

bool is_sum_or_product(const Node& node) {
  return node.op.attrs<Cumulate>().kind != Cumulate::Kind::kLogSumExp;
}

/// Completes a kernel that is built on row.cuh.
Step launch_rows(const Site& site, Source& k, int axis) {
  constexpr int64_t kMostItems = 4;
  const Operand& x = site.in(0);
  const int64_t length = x.dim(axis);
  const int64_t stride = x.size_between(axis + 1, x.rank());
  const int64_t rows = x.size / length;
  const int width = site.result.width(stride == 1 ? length : 1, x.dtype);
  const int64_t vectors = length / width;
  // Where a row's elements are far apart, neighbouring threads do better with neighbouring rows.
  const int64_t lanes =
      stride >= 32 && rows >= 16 * length
          ? 1
          : std::max(power_of_two_above(vectors, 32), power_of_two_above(ceil_div(vectors, kMostItems), 512));
  const int64_t items = ceil_div(vectors, lanes);
  const int64_t threads = lanes > 32                                             ? lanes
                          : rows * lanes <= 64 * site.engine.gpu.multiprocessors ? 32
                                                                                 : 128;
  k.type("T", x.dtype);
  k.constant("LANES", lanes);
  k.constant("ITEMS", items <= kMostItems ? items : 0);
  k.pointer("x", x.dtype, Place::input(0));
  k.number("rows", rows);
  k.number("length", length);
  k.divisor("stride", stride);
  site.result.add_to(k, width);
  return k.launch({.blocks = ceil_div(rows, threads / lanes),
                   .threads = static_cast<int>(threads),
                   .shared_bytes = lanes > 32 ? 32 * sizeof(double) : 0});
}

Step bind_softmax(const Site& site) {
  const auto& op = site.binding.attrs<Softmax>();
  Source k = site.source("softmax");
  k.constant("LOG", op.log ? 1 : 0);
  return launch_rows(site, k, op.axis);
}

Step bind_layer_norm(const Site& site) {
  const auto& op = site.binding.attrs<LayerNorm>();
  Source k = site.source("layer_norm");
  k.constant("CENTERED", op.centered ? 1 : 0);
  k.real("epsilon", op.epsilon);
  return launch_rows(site, k, site.in(0).rank() - 1);
}

/// Lowering has made the scale and the bias elementwise nodes.
bool is_plain_norm(const Node& node) {
  const auto own = node.inputs().first(node.inputs().size() - node.epilogue_input_count());
  return std::ranges::count(own, nullptr) + 1 == std::ssize(own);
}

}  // namespace

Operators reduction_operators() {
  return {{&Reduce::def, bind_reduce},
          {&ArgExtreme::def, bind_arg_extreme},
          {&Cumulate::def, bind_cumulate, is_sum_or_product},
          {&Softmax::def, bind_softmax},
          {&LayerNorm::def, bind_layer_norm, is_plain_norm}};
}

}  // namespace sardonyx::cuda

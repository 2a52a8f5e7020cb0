#include <algorithm>

#include "cuda/ops/operator.h"
#include "cuda/ops/primitives.h"
#include "cuda/ops/product.h"
#include "ops/pool.h"

namespace sardonyx::cuda {
namespace {

// A thread visits every tap, in the padding too.
constexpr int64_t kMostPoolTaps = 1 << 16;

Shape between(const Shape& shape, size_t first, size_t count) {
  return Shape(std::span(shape).subspan(first, count));
}

/// `transposed` is null for a window that slides over the input.
Sliding sliding_of(const Window& window, int64_t images, const Shape& input, const Shape& taps,
                   const ConvTranspose* transposed = nullptr) {
  Sliding sliding{.images = images,
                  .input = input,
                  .taps = taps,
                  .strides = window.strides,
                  .dilations = window.dilations};
  for (int axis = 0; axis < window.rank(); ++axis) {
    const auto [before, after, output] = transposed != nullptr
                                             ? spread(*transposed, axis, input[axis], taps[axis])
                                             : slide(window, axis, input[axis], taps[axis]);
    sliding.before.push_back(before.value());
    sliding.after.push_back(after.value());
    sliding.output.push_back(output.value());
  }
  return sliding;
}

/// A kernel that is built on window.cuh, and reads input 0.
Source window_source(const Site& site, Literal name, const Sliding& w, bool transposed = false) {
  Source k = site.source(name);
  Code taps;
  for (int axis = 0; axis < w.rank(); ++axis) {
    taps += Code("$, ", {w.taps[axis]});
    k.reaches(checked_mul(std::max(w.input[axis], w.output[axis]), w.strides[axis]));
    k.reaches(w.taps[axis] * w.dilations[axis] + std::abs(w.before[axis]));
  }
  k.type("T", site.in(0).dtype);
  k.constant("RANK", w.rank());
  k.constant("TAPS", element_count(w.taps));
  k.constant("TRANSPOSED", transposed ? 1 : 0);
  k.define(Code("constexpr int taps_on(int axis) {\n  constexpr int all[] = {$};\n  return all[axis];\n}\n",
                {taps}));
  k.pointer("x", site.in(0).dtype, Place::input(0));
  k.divisor("channels", site.binding.bare_out().dim(-1));
  k.divisors("output_sizes", w.output);
  k.numbers("input_sizes", w.input);
  k.numbers("strides", w.strides);
  k.numbers("dilations", w.dilations);
  k.numbers("before", w.before);
  return k;
}

Step launch_over_channels(const Site& site, Source& k, DType narrowest) {
  const int width = site.result.width(site.binding.bare_out().dim(-1), narrowest);
  site.result.add_to(k, width);
  return k.over(site.result.size() / width);
}

Step bind_direct(const Site& site, const Convolution& c, bool on_demand) {
  Source k = window_source(site, "direct_conv", c.window, c.transposed);
  k.pointer("weights", c.dtype, Place::input(1));
  k.number("input_channels", c.inputs);
  k.number("group_inputs", c.inputs / c.groups);
  k.divisor("group_outputs", c.outputs / c.groups);
  site.result.add_to(k, 1);
  return k.over(site.result.size(), on_demand);
}

/// The copy engine and cuDNN want two spatial axes.
Sliding as_one_row(const Sliding& w) {
  return {w.images,          {1, w.input[0]},     {1, w.output[0]}, {1, w.taps[0]},
          {1, w.strides[0]}, {1, w.dilations[0]}, {0, w.before[0]}, {0, w.after[0]}};
}

bool is_pointwise(const Convolution& c) {
  const auto all = [](const Shape& values, int64_t value) {
    return std::ranges::count(values, value) == std::ssize(values);
  };
  const Sliding& w = c.window;
  return !c.transposed && c.groups == 1 && all(w.taps, 1) && all(w.strides, 1) && all(w.before, 0) &&
         all(w.after, 0);
}

Step bind_conv(const Site& site) {
  const auto& op = site.binding.attrs<PackedConv>();
  const auto* transposed = op.original.as<ConvTranspose>();
  const Window& window = transposed != nullptr ? transposed->window : op.original.attrs<Conv>().window;
  const Operand& x = site.in(0);
  const auto rank = static_cast<size_t>(window.rank());
  Convolution c{.dtype = x.dtype,
                .window = sliding_of(window, x.dim(0), between(x.shape, 1, rank),
                                     between(site.in(1).shape, op.depthwise ? 0 : 1, rank), transposed),
                .inputs = x.dim(-1),
                .outputs = site.binding.bare_out().dim(-1),
                .groups = transposed != nullptr ? transposed->groups : op.original.attrs<Conv>().groups,
                .transposed = transposed != nullptr};
  if (op.depthwise) {
    Source k = window_source(site, "depthwise", c.window);
    k.pointer("weights", c.dtype, Place::input(1));
    return launch_over_channels(site, k, c.dtype);
  }
  const bool direct = x.size == 0 || site.in(1).size == 0 || rank > 3;
  Step last_resort = bind_direct(site, c, !direct);
  if (direct) return last_resort;
  if (rank == 1) c.window = as_one_row(c.window);

  const Sliding& w = c.window;
  const Product product{.dtype = c.dtype,
                        .rows = site.result.size() / c.outputs,
                        .columns = c.outputs,
                        .depth = site.in(1).size / c.outputs,
                        .transpose_right = true};
  const bool pointwise = is_pointwise(c);
  const bool dense = !c.transposed && c.groups == 1;
  const std::string detail =
      text("taps {} strides {} groups {}{}", w.taps, w.strides, c.groups, c.transposed ? " transposed" : "");
  return bind_best(
      site, product, detail,
      dense ? tile_candidates(site, product, pointwise ? nullptr : &w) : std::vector<Candidate>(),
      pointwise ? cublas_call(product) : cudnn_call(c), std::move(last_resort));
}

Step bind_unfold(const Site& site) {
  const auto& op = site.binding.attrs<Unfold>();
  const Operand& x = site.in(0);
  Source k = window_source(
      site, "unfold",
      sliding_of(op.window, x.dim(0), between(x.shape, op.planar ? 2 : 1, op.taps.size()), op.taps));
  k.constant("CHANNELS", op.channels);
  k.constant("PLANAR", op.planar ? 1 : 0);
  return launch_over_channels(site, k, site.result.to.dtype);
}

Step bind_pool(const Site& site) {
  const auto& op = site.binding.attrs<Pool>();
  const Operand& x = site.in(0);
  const Sliding w = sliding_of(op.window, x.dim(0), between(x.shape, 1, op.taps.size()), op.taps);
  Source k = window_source(site, "pool", w);
  Shape ends = w.input;
  for (int axis = 0; axis < w.rank(); ++axis) ends[axis] += w.after[axis];
  k.constant("KIND", static_cast<int>(op.kind));
  k.numbers("padded_ends", ends);
  return launch_over_channels(site, k, x.dtype);
}

bool is_plain_pool(const Node& node) {
  const auto& op = node.op.attrs<Pool>();
  double taps = 1;
  for (const int64_t size : op.taps) taps *= static_cast<double>(size);
  return op.indices == Pool::Indices::kNone && taps <= kMostPoolTaps;
}

}  // namespace

Operators image_operators() {
  return {{&PackedConv::def, bind_conv}, {&Unfold::def, bind_unfold}, {&Pool::def, bind_pool, is_plain_pool}};
}

}  // namespace sardonyx::cuda

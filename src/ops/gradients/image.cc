#include "base/check.h"
#include "ops/backward.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/gradients/rules.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/resize.h"

namespace sardonyx {
namespace {

/// What is padded before a spatial axis of x, for a size that only a run knows.
Val padding_before(const Window& window, int axis, Val x, Val y, Val weights) {
  Builder& b = x.builder();
  if (window.padding == Window::Padding::kExplicit) return b.integer(window.pads[axis]);
  const Val covered = (size_of(y, axis + 1) - 1) * b.integer(window.strides[axis]) +
                      (size_of(weights, axis + 2) - 1) * b.integer(window.dilations[axis]) + 1;
  const Val total = maximum(covered - size_of(x, axis + 1), 0);
  return (window.padding == Window::Padding::kSameLower ? total + 1 : total) / 2;
}

Val conv_input_gradient(const Conv& conv, Val x, Val weights, Val dy) {
  const int rank = conv.window.rank();
  ConvTranspose back{.window = Window::plain(rank), .groups = conv.groups, .output_padding = Shape(rank)};
  back.window.strides = conv.window.strides;
  back.window.dilations = conv.window.dilations;
  Axes cut_later;
  for (int axis = 0; axis < rank; ++axis) {
    const Dim& size = x.dim(axis + 1);
    const Dim& taps = weights.dim(axis + 2);
    const auto [before, after, output] = slide(conv.window, axis, size, taps);
    // The last places of the input that no window reaches, or the padding that one does if negative.
    const Dim unreached =
        size + before - (output - 1) * back.window.strides[axis] - reach(taps, back.window.dilations[axis]);
    if (before.known() && unreached.known()) {
      back.window.pads[axis] = before.value();
      back.window.pads[rank + axis] = std::max<int64_t>(-unreached.value(), 0);
      back.output_padding[axis] = std::max<int64_t>(unreached.value(), 0);
    } else {
      back.output_padding[axis] = back.window.strides[axis] - 1;
      cut_later.push_back(axis);
    }
  }
  Val dx = x.builder().add(back, {dy, weights});
  for (const int axis : cut_later) {
    const Val before = padding_before(conv.window, axis, x, dy, weights);
    dx = slice(dx, axis + 1, before, before + size_of(x, axis + 1));
  }
  return reshape(dx, {shape_of(x)});
}

/// Adds the bias's gradient, and returns that of the sums of products.
Val before_bias_and_scale(Grad& g) {
  g.add_broadcast(2, g.incoming());
  return g.in(3) ? g.incoming() * g.in(3) : g.incoming();
}

}  // namespace

void conv_gradient(Grad& g) {
  const auto& conv = g.attrs<Conv>();
  const Val dy = before_bias_and_scale(g);
  g.add(1, g.builder().add(ConvFilterGradient{conv.window, conv.groups}, {g.in(0), dy, shape_of(g.in(1))}));
  if (g.wants(0)) g.add(0, conv_input_gradient(conv, g.in(0), g.in(1), dy));
}

void conv_transpose_gradient(Grad& g) {
  const auto& attrs = g.attrs<ConvTranspose>();
  const Val x = g.in(0);
  const Val weights = g.in(1);
  Val dy = before_bias_and_scale(g);
  // Padded or cropped to just what the inputs reach, dy is the input of a plain convolution.
  Window window = Window::plain(attrs.window.rank());
  window.strides = attrs.window.strides;
  window.dilations = attrs.window.dilations;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim& taps = weights.dim(axis + 2);
    const auto [before, after, output] = spread(attrs, axis, x.dim(axis + 1), taps);
    const Dim rest =
        (x.dim(axis + 1) - 1) * window.strides[axis] + reach(taps, window.dilations[axis]) - before - output;
    if (!before.known() || !rest.known()) {
      fail(ErrorCode::kNotImplemented, "{} has a gradient only if its padding is fixed", g.node().origin);
    }
    window.pads[axis] = std::max<int64_t>(before.value(), 0);
    window.pads[window.rank() + axis] = std::max<int64_t>(rest.value(), 0);
    dy = pad(dy, axis + 1, std::min<int64_t>(before.value(), 0), std::min<int64_t>(rest.value(), 0));
  }
  if (g.wants(0)) g.add(0, reshape(conv(dy, weights, {}, window, attrs.groups), {shape_of(x)}));
  g.add(1, g.builder().add(ConvFilterGradient{window, attrs.groups}, {dy, x, shape_of(weights)}));
}

void pool_gradient(Grad& g) {
  g.add(0, g.builder().add(PoolGradient{g.attrs<Pool>()}, {g.in(0), g.out(), g.incoming()}));
}

/// Each axis is resampled by a matrix, which is what the same Resize makes of an identity.
void resize_gradient(Grad& g) {
  const auto& attrs = g.attrs<Resize>();
  if (attrs.fit != Resize::Fit::kStretch) {
    fail(ErrorCode::kNotImplemented, "{} has no gradient if it keeps the aspect ratio", g.node().origin);
  }
  Builder& b = g.builder();
  const Val x = g.in(0);
  Resize along_rows = attrs;
  along_rows.axes = {0};
  along_rows.extrapolation = 0;
  Val dy = g.incoming();
  for (int64_t i = 0; i < std::ssize(attrs.axes); ++i) {
    const int axis = attrs.axes[i];
    const Val scale = g.in(2) ? slice(g.in(2), 0, i, i + 1) : Val();
    if (!g.in(1) && (scale ? scale.number() == 1 : dy.dim(axis) == x.dim(axis))) continue;
    const Val region = g.in(1) ? gather(g.in(1), b.ints({i, i + std::ssize(attrs.axes)}), 0) : Val();
    const Val positions = iota(size_of(x, axis));
    const Val identity = cast(equal(unsqueeze(positions, {1}), positions), x.dtype());
    const Val matrix = b.add(along_rows, {identity, region, scale, scale ? Val() : shape_of(dy, {axis})});
    dy = move_axis(matmul(move_axis(dy, axis, -1), matrix), -1, axis);
  }
  g.add(0, reshape(dy, {shape_of(x)}));
}

}  // namespace sardonyx

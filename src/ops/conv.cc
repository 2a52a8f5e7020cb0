#include "ops/conv.h"

#include "ir/infer.h"
#include "ops/gradients/rules.h"

namespace sardonyx {
namespace {

std::string describe_filter(const Window& window, int64_t groups) {
  return window.describe() + (groups == 1 ? "" : text(" groups={}", groups));
}

void check_filter(const Infer& s, const Window& window, int64_t groups) {
  const Type& x = s.in(0);
  const Type& weights = s.in(1);
  window.check(x);
  require(is_float(x.dtype), "cannot convolve elements of type {}", x.dtype);
  require(weights.dtype == x.dtype && weights.rank() == x.rank(),
          "expected weights of type {} and rank {}, got {}", x.dtype, x.rank(), weights);
  require(groups >= 1 && (!weights.dim(0).known() || weights.dim(0).value() % groups == 0),
          "the weights {} cannot be split into {} groups", weights.dims, groups);
}

void check_channels(const Infer& s, const Dim& taken, const Dim& given) {
  require(may_equal(s.in(0).dim(-1), taken), "the input has {} channels, but the weights {} take {}",
          s.in(0).dim(-1), s.in(1).dims, taken);
  for (const size_t input : {2, 3}) {
    if (!s.has(input)) continue;
    const Type& type = s.in(input);
    require(type.dtype == s.in(0).dtype && type.rank() == 1 && may_equal(type.dim(0), given),
            "expected a {} of type {} and shape [{}], got {}", input == 2 ? "bias" : "scale", s.in(0).dtype,
            given, type);
  }
}

void infer_conv(Infer& s) {
  const auto& [window, groups, precision] = s.attrs<Conv>();
  check_filter(s, window, groups);
  const Dims& weights = s.in(1).dims;
  check_channels(s, weights[1] * groups, weights[0]);
  Type type = s.in(0);
  for (int axis = 0; axis < window.rank(); ++axis)
    type.dims[axis + 1] = slide(window, axis, type.dims[axis + 1], weights[axis + 2]).output;
  type.dims.back() = weights[0];
  s.add(std::move(type));
}

void infer_conv_transpose(Infer& s) {
  const auto& op = s.attrs<ConvTranspose>();
  check_filter(s, op.window, op.groups);
  const Dims& weights = s.in(1).dims;
  check_channels(s, weights[0], weights[1] * op.groups);
  const int rank = op.window.rank();
  require(std::ssize(op.output_padding) == rank, "expected {} output paddings, got {}", rank,
          op.output_padding);
  require(op.output_sizes.empty() || std::ssize(op.output_sizes) == rank, "expected {} output sizes, got {}",
          rank, op.output_sizes);
  Type type = s.in(0);
  for (int axis = 0; axis < rank; ++axis)
    type.dims[axis + 1] = spread(op, axis, type.dims[axis + 1], weights[axis + 2]).output;
  type.dims.back() = weights[1] * op.groups;
  s.add(std::move(type));
}

}  // namespace

const OpDef Conv::def = {.name = "Conv", .infer = infer_conv, .gradient = conv_gradient};
const OpDef ConvTranspose::def = {
    .name = "ConvTranspose", .infer = infer_conv_transpose, .gradient = conv_transpose_gradient};

std::string Conv::describe() const { return describe_filter(window, groups); }
std::string ConvTranspose::describe() const { return describe_filter(window, groups); }

WindowAxis spread(const ConvTranspose& op, int axis, const Dim& size, const Dim& taps) {
  const Window& window = op.window;
  require(taps != 0, "a window's size must be positive");
  require(op.output_padding[axis] >= 0, "output padding must not be negative, got {}", op.output_padding);
  const int64_t stride = window.strides[axis];
  const Dim whole = (size - 1) * stride + reach(taps, window.dilations[axis]) + op.output_padding[axis];
  if (op.output_sizes.empty() && window.padding == Window::Padding::kExplicit) {
    const int64_t before = window.pads[axis];
    const int64_t after = window.pads[window.rank() + axis];
    return {before, after, whole - before - after};
  }
  const Dim output = op.output_sizes.empty() ? size * stride : Dim(op.output_sizes[axis]);
  const Dim cut = max(whole - output, 0);
  const Dim before = floor_div(window.padding == Window::Padding::kSameUpper ? cut : cut + 1, 2);
  return {before, whole - output - before, output};
}

}  // namespace sardonyx

#include "ops/conv.h"

#include "onnx/import.h"
#include "onnx/window.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace sardonyx::onnx {
namespace {

void check_kernel_shape(const Import& n, Val weights) {
  const Shape taps = n.ints_attr("kernel_shape");
  if (taps.empty()) return;
  bool agrees = std::ssize(taps) + 2 == weights.rank();
  for (int axis = 0; agrees && axis < std::ssize(taps); ++axis)
    agrees = may_equal(weights.dim(axis + 2), taps[axis]);
  require(agrees, "kernel_shape is {}, but the weights have the shape {}", taps, weights.dims());
}

Val import_conv(Import& n) {
  const Val x = n.input(0);
  Window window = window_attrs(n, x);
  check_kernel_shape(n, n.input(1));
  return channels_first(
      conv(channels_last(x), n.input(1), n.optional_input(2), std::move(window), n.int_attr("group", 1)));
}

Val import_conv_transpose(Import& n) {
  const Val x = n.input(0);
  ConvTranspose op{window_attrs(n, x), n.int_attr("group", 1), n.ints_attr("output_padding"),
                   n.ints_attr("output_shape")};
  check_kernel_shape(n, n.input(1));
  if (op.output_padding.empty()) op.output_padding.resize(op.window.strides.size());
  // Some exporters write the batch and the channels into output_shape too.
  if (std::ssize(op.output_sizes) == x.rank()) op.output_sizes = Shape(std::span(op.output_sizes).subspan(2));
  return channels_first(n.builder().add(std::move(op), {channels_last(x), n.input(1), n.optional_input(2)}));
}

Val import_fused_conv(Import& n) {
  const Val y = n.has_input(3) ? import_conv(n) + n.input(3) : import_conv(n);
  const std::string name = n.string_attr("activation", "");
  const std::vector<float> parameters = n.floats_attr("activation_params");
  const auto with_parameters = [&](Math fn, size_t count) {
    require(parameters.size() == count, "the activation {} takes {} activation_params, got {}", name, count,
            parameters.size());
    return apply({fn, parameters.front(), count == 2 ? parameters.back() : 0}, y);
  };
  if (name == "Relu") return relu(y);
  if (name == "Tanh") return tanh(y);
  if (name == "Sigmoid") return sigmoid(y);
  if (name == "LeakyRelu") return with_parameters(Math::kLeakyRelu, 1);
  if (name == "Clip") return with_parameters(Math::kClamp, 2);
  if (name == "HardSigmoid") return with_parameters(Math::kHardSigmoid, 2);
  if (name == "HardSwish") return apply({Math::kHardSwish, 1.0 / 6, 0.5}, y);
  require(name.empty(), "the activation '{}' is not one that FusedConv has", name);
  return y;
}

}  // namespace

Family conv_family() {
  return {kOnnxDomain, {{"Conv", import_conv}, {"ConvTranspose", import_conv_transpose}}};
}

Family fused_conv_family() { return {kMicrosoftDomain, {{"FusedConv", import_fused_conv}}}; }

}  // namespace sardonyx::onnx

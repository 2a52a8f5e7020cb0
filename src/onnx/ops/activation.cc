#include "onnx/import.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace sardonyx::onnx {
namespace {

/// An activation with constants, which a narrow float would round.
template <Val (*kBuild)(const Import&, Val)>
Val widened(Import& n) {
  return cast(kBuild(n, as_real(n.input(0))), n.input(0).dtype());
}

Val expm1(Val x) { return apply(Math::kExpm1, x); }

Val elu(const Import& n, Val x) { return where(x < 0, expm1(x) * n.float_attr("alpha", 1.0F), x); }

Val selu(const Import& n, Val x) {
  const float alpha = n.float_attr("alpha", n.opset() < 6 ? 1.6732F : 1.67326319217681884765625F);
  const float gamma = n.float_attr("gamma", n.opset() < 6 ? 1.0507F : 1.05070102214813232421875F);
  return where(x < 0, expm1(x) * alpha, x) * gamma;
}

Val celu(const Import& n, Val x) {
  const float alpha = n.float_attr("alpha", 1.0F);
  return where(x < 0, expm1(x / alpha) * alpha, x);
}

Val thresholded_relu(const Import& n, Val x) { return where(x > n.float_attr("alpha", 1.0F), x, 0); }

Val shrink(const Import& n, Val x) {
  const float bound = n.float_attr("lambd", 0.5F);
  const float bias = n.float_attr("bias", 0.0F);
  return where(x < -bound, x + bias, where(x > bound, x - bias, 0));
}

Val import_prelu(Import& n) {
  const Val x = n.input(0);
  Val slope = n.input(1);
  if (slope.number() && is_float(x.dtype()) && slope.rank() <= x.rank()) {
    return apply({Math::kLeakyRelu, *slope.number()}, x);
  }
  // Before opset 7 a vector has a slope for each channel.
  if (n.opset() < 7 && slope.rank() == 1 && x.rank() > 2)
    slope = unsqueeze(slope, axis_range(1, x.rank() - 1));
  return where(x < 0, x * slope, x);
}

Val import_gelu(Import& n) {
  const std::string form = n.string_attr("approximate", "none");
  require(form == "none" || form == "tanh", "approximate must be none or tanh, not '{}'", form);
  return apply(form == "tanh" ? Math::kGeluTanh : Math::kGelu, n.input(0));
}

Val import_swish(Import& n) { return apply({Math::kSwish, n.float_attr("alpha", 1.0F)}, n.input(0)); }

Val import_hard_sigmoid(Import& n) {
  return apply({Math::kHardSigmoid, n.float_attr("alpha", 0.2F), n.float_attr("beta", 0.5F)}, n.input(0));
}

}  // namespace

Family activation_family() {
  using enum Math;
  return {kOnnxDomain,
          {
              {"Relu", [](Import& n) { return relu(n.input(0)); }},
              {"LeakyRelu",
               [](Import& n) { return apply({kLeakyRelu, n.float_attr("alpha", 0.01F)}, n.input(0)); }},
              {"PRelu", import_prelu},
              {"ThresholdedRelu", widened<thresholded_relu>},
              {"Shrink", widened<shrink>},
              {"Elu", widened<elu>},
              {"Selu", widened<selu>},
              {"Celu", widened<celu>},
              {"Sigmoid", [](Import& n) { return sigmoid(n.input(0)); }},
              {"HardSigmoid", import_hard_sigmoid},
              {"HardSwish", [](Import& n) { return apply({kHardSwish, 1.0 / 6, 0.5}, n.input(0)); }},
              {"Softplus", [](Import& n) { return apply(kSoftplus, n.input(0)); }},
              {"Softsign", [](Import& n) { return n.input(0) / (1 + abs(n.input(0))); }},
              {"Mish", [](Import& n) { return n.input(0) * tanh(apply(kSoftplus, n.input(0))); }},
              {"Gelu", import_gelu},
              {"Swish", import_swish},
              {"GeGLU", [](Import& n) { return import_gelu(n) * n.input(1); }},
              {"SwiGLU", [](Import& n) { return import_swish(n) * n.input(1); }},
          }};
}

}  // namespace sardonyx::onnx

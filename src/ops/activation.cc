#include "ops/activation.h"

#include <algorithm>
#include <cctype>

#include "base/check.h"
#include "ops/elementwise.h"

namespace sardonyx {

Activation Activation::named(std::string_view name) {
  static constexpr auto kByName = std::to_array<std::pair<std::string_view, Activation>>({
      {"relu", {Kind::kRelu}},
      {"tanh", {Kind::kTanh}},
      {"sigmoid", {Kind::kSigmoid}},
      {"softsign", {Kind::kSoftsign}},
      {"softplus", {Kind::kSoftplus}},
      {"leakyrelu", {Kind::kLeakyRelu, 0.01F}},
      {"thresholdedrelu", {Kind::kThresholdedRelu, 1}},
      {"elu", {Kind::kElu, 1}},
      {"affine", {Kind::kAffine, 1, 0}},
      {"scaledtanh", {Kind::kScaledTanh, 1, 1}},
      {"hardsigmoid", {Kind::kHardSigmoid, 0.2F, 0.5F}},
  });
  for (const auto& [known, activation] : kByName) {
    if (std::ranges::equal(name, known, [](unsigned char a, char b) { return std::tolower(a) == b; }))
      return activation;
  }
  fail(ErrorCode::kInvalidArgument, "there is no activation '{}'", name);
}

Val activate(const Activation& activation, Val x) {
  using enum Activation::Kind;
  const auto [kind, alpha, beta] = activation;
  switch (kind) {
    case kRelu: return relu(x);
    case kTanh: return tanh(x);
    case kSigmoid: return sigmoid(x);
    case kSoftsign: return x / (1 + abs(x));
    case kSoftplus: return apply(Math::kSoftplus, x);
    case kLeakyRelu: return apply({Math::kLeakyRelu, alpha}, x);
    case kThresholdedRelu: return where(x <= alpha, 0, x);
    case kElu: return where(x < 0, alpha * apply(Math::kExpm1, x), x);
    case kAffine: return alpha * x + beta;
    case kScaledTanh: return alpha * tanh(beta * x);
    case kHardSigmoid: return apply({Math::kHardSigmoid, alpha, beta}, x);
  }
  return x;
}

}  // namespace sardonyx

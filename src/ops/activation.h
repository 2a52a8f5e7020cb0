#pragma once

#include <string_view>

#include "ir/builder.h"

namespace sardonyx {

/// A function that an attribute names, as in recurrent cells and fused operators.
struct Activation {
  enum class Kind : uint8_t {
    kRelu,
    kTanh,
    kSigmoid,
    kSoftsign,
    kSoftplus,
    // These take alpha.
    kLeakyRelu,
    kThresholdedRelu,
    kElu,
    // These take alpha and beta.
    kAffine,
    kScaledTanh,
    kHardSigmoid,
  };

  Kind kind = Kind::kTanh;
  float alpha = 0;
  float beta = 0;

  /// By its ONNX name in any case, with its default parameters. Throws if there is no such function.
  static Activation named(std::string_view name);
  bool takes_alpha() const { return kind >= Kind::kLeakyRelu; }
  bool takes_beta() const { return kind >= Kind::kAffine; }
  bool operator==(const Activation&) const = default;
};

Val activate(const Activation& activation, Val x);

}  // namespace sardonyx

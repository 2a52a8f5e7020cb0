#pragma once

#include <optional>
#include <string>

#include "sardonyx/value.h"

namespace sardonyx::cli {

/// A float agrees if it is within `absolute + relative * |expected|`. The defaults are onnx_test_runner's.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-5;
};

/// Says how two values differ, if they do. Integers and strings must be equal, and NaN agrees with NaN.
std::optional<std::string> difference(const Value& actual, const Value& expected, Tolerance tolerance);

}  // namespace sardonyx::cli

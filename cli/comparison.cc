#include "comparison.h"

#include <cmath>
#include <map>

#include "base/scalar.h"
#include "display.h"

namespace sardonyx::cli {
namespace {

using Difference = std::optional<std::string>;

bool is_close(double actual, double expected, Tolerance tolerance) {
  if (!std::isfinite(expected)) return actual == expected || (std::isnan(actual) && std::isnan(expected));
  return std::abs(actual - expected) <= tolerance.absolute + tolerance.relative * std::abs(expected);
}

bool elements_agree(const Tensor& actual, const Tensor& expected, int64_t index, Tolerance tolerance) {
  const auto close = [&](DType dtype, int64_t at) {
    return is_close(load_double(dtype, actual.data(), at), load_double(dtype, expected.data(), at),
                    tolerance);
  };
  const auto both_parts_close = [&](DType part) {
    return close(part, 2 * index) && close(part, 2 * index + 1);
  };
  switch (const DType dtype = expected.dtype()) {
    case DType::kString: return actual.string(index) == expected.string(index);
    case DType::kComplex64: return both_parts_close(DType::kFloat32);
    case DType::kComplex128: return both_parts_close(DType::kFloat64);
    default:
      return is_float(dtype) ? close(dtype, index) : load_int(actual, index) == load_int(expected, index);
  }
}

Difference tensor_difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return text("expected {}, got {}", format_type(expected), format_type(actual));
  }
  int64_t first = 0;
  int64_t count = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (!elements_agree(actual, expected, i, tolerance) && count++ == 0) first = i;
  }
  if (count == 0) return {};
  return text("{} of {} elements differ; at {}, expected {}, got {}", count, expected.size(), first,
              format_element(expected, first), format_element(actual, first));
}

Difference sequence_difference(const std::vector<Value>& actual, const std::vector<Value>& expected,
                               Tolerance tolerance) {
  if (actual.size() != expected.size())
    return text("expected {} items, got {}", expected.size(), actual.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    if (const Difference found = difference(actual[i], expected[i], tolerance))
      return text("item {}: {}", i, *found);
  }
  return {};
}

/// The order of a map's entries means nothing.
Difference map_difference(const Value& actual, const Value& expected, Tolerance tolerance) {
  const auto by_key = [](const Value& map) {
    std::map<std::string, Value> entries;
    const Tensor& values = map.map_values();
    for (int64_t i = 0; i < values.size(); ++i) {
      void* element = static_cast<char*>(values.data()) + i * element_size(values.dtype());
      entries[format_element(map.map_keys(), i)] = Tensor(values.dtype(), {}, element);
    }
    return entries;
  };
  auto ours = by_key(actual);
  const auto theirs = by_key(expected);
  if (ours.size() != theirs.size()) return text("expected {} keys, got {}", theirs.size(), ours.size());
  for (const auto& [key, value] : theirs) {
    if (const Difference found = difference(ours[key], value, tolerance))
      return text("key {}: {}", key, *found);
  }
  return {};
}

}  // namespace

Difference difference(const Value& actual, const Value& expected, Tolerance tolerance) {
  if (actual.kind() != expected.kind()) return text("expected {}, got {}", expected.kind(), actual.kind());
  switch (expected.kind()) {
    case Value::Kind::kTensor: return tensor_difference(actual.tensor(), expected.tensor(), tolerance);
    case Value::Kind::kSequence: return sequence_difference(actual.items(), expected.items(), tolerance);
    case Value::Kind::kMap: return map_difference(actual, expected, tolerance);
    default: return {};
  }
}

}  // namespace sardonyx::cli

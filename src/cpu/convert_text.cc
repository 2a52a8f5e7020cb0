#include <charconv>
#include <cmath>

#include "base/scalar.h"
#include "ops/elementwise.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// A float gets the fewest digits that read back as itself.
std::string print(DType dtype, const void* elements, int64_t index) {
  if (dtype == DType::kUInt64) return std::to_string(static_cast<const uint64_t*>(elements)[index]);
  if (!is_float(dtype)) return std::to_string(load_int(dtype, elements, index));
  const double value = load_double(dtype, elements, index);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
  return dtype == DType::kFloat64 ? text("{}", value) : text("{}", static_cast<float>(value));
}

template <class T>
std::errc parse(std::string_view digits, T& value) {
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return end == digits.data() + digits.size() ? error : std::errc::invalid_argument;
}

void read(std::string_view original, DType dtype, void* elements, int64_t index) {
  constexpr std::string_view kSpaces = " \t\n\r";
  std::string_view digits = original.substr(0, original.find_last_not_of(kSpaces) + 1);
  digits.remove_prefix(std::min(digits.find_first_not_of(kSpaces), digits.size()));
  if (digits.starts_with('+')) digits.remove_prefix(1);
  if (!is_float(dtype)) {
    if (int64_t whole = 0; parse(digits, whole) == std::errc())
      return store_int(dtype, elements, index, whole);
    if (uint64_t whole = 0; parse(digits, whole) == std::errc()) {
      return store_int(dtype, elements, index, static_cast<int64_t>(whole));
    }
  }
  double value = 0;
  const std::errc error = parse(digits, value);
  require(error != std::errc::invalid_argument, "cannot read '{}' as a number", original);
  require(error == std::errc(), "'{}' is out of the range of a double", original);
  store_double(dtype, elements, index, value);
}

void run_convert_text(const Op& op, Run& /*run*/, std::span<Value> inputs, std::span<Value> outputs) {
  const Tensor& x = inputs[0].tensor();
  const DType to = op.attrs<ConvertText>().to;
  if (to == DType::kString) {
    std::vector<std::string> printed;
    printed.reserve(static_cast<size_t>(x.size()));
    for (int64_t i = 0; i < x.size(); ++i) printed.push_back(print(x.dtype(), x.data(), i));
    outputs[0] = Tensor::of_strings(x.shape(), std::move(printed));
    return;
  }
  Tensor numbers(to, x.shape());
  const std::span<const StringRef> strings = x.elements<const StringRef>();
  for (int64_t i = 0; i < x.size(); ++i) read(view(strings[i]), to, numbers.data(), i);
  outputs[0] = std::move(numbers);
}

}  // namespace

KernelTable convert_text_kernels() { return {{ConvertText::def, run_convert_text}}; }

}  // namespace sardonyx::cpu

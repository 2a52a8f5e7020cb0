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

Step bind_convert_text(Binding& b) {
  return [from = b.in(0).dtype, to = b.out(0).dtype, count = b.out(0).size](const Call& call) {
    for (int64_t i = 0; i < count; ++i) {
      if (to == DType::kString) {
        call.out<StringRef>(0)[i] = call.strings.keep(print(from, call.in(0), i));
      } else {
        read(view(call.in<StringRef>(0)[i]), to, call.out(0), i);
      }
    }
  };
}

}  // namespace

KernelTable convert_text_kernels() { return {{ConvertText::def, bind_convert_text}}; }

}  // namespace sardonyx::cpu

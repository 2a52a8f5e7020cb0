#include "display.h"

#include <algorithm>
#include <complex>

#include "base/function_ref.h"
#include "base/scalar.h"

namespace sardonyx::cli {
namespace {

std::string format_first(int64_t count, int64_t limit, FunctionRef<std::string(int64_t)> format) {
  std::string result;
  for (int64_t i = 0; i < std::min(count, limit); ++i) result += (i > 0 ? ", " : "") + format(i);
  return count > limit ? result + ", ..." : result;
}

template <class Part>
std::string format_complex(const Tensor& tensor, int64_t index) {
  const auto number = static_cast<const std::complex<Part>*>(tensor.data())[index];
  return text("{:g}{:+g}j", number.real(), number.imag());
}

}  // namespace

std::string format_element(const Tensor& tensor, int64_t index) {
  switch (tensor.dtype()) {
    case DType::kString: return text("'{}'", tensor.string(index));
    case DType::kBool: return load_int(tensor, index) != 0 ? "true" : "false";
    case DType::kUInt64: return std::to_string(tensor.elements<const uint64_t>()[index]);
    case DType::kComplex64: return format_complex<float>(tensor, index);
    case DType::kComplex128: return format_complex<double>(tensor, index);
    default: break;
  }
  return is_float(tensor.dtype()) ? text("{:g}", load_double(tensor, index))
                                  : std::to_string(load_int(tensor, index));
}

std::string format_type(const Tensor& tensor) { return text("{}{}", tensor.dtype(), tensor.shape()); }

std::string format_value(const Value& value) {
  constexpr int64_t kElementsShown = 10;
  constexpr int64_t kItemsShown = 2;
  if (value.is_none()) return "none";
  if (value.is_tensor()) {
    const Tensor& tensor = value.tensor();
    const auto element = [&](int64_t i) { return format_element(tensor, i); };
    return text("{} {{{}}}", format_type(tensor), format_first(tensor.size(), kElementsShown, element));
  }
  if (value.kind() == Value::Kind::kMap) {
    const auto entry = [&](int64_t i) {
      return text("{}: {}", format_element(value.map_keys(), i), format_element(value.map_values(), i));
    };
    return text("{{{}}}", format_first(value.map_keys().size(), kElementsShown, entry));
  }
  const auto item = [&](int64_t i) { return format_value(value.items()[i]); };
  return text("sequence of {} [{}]", value.items().size(),
              format_first(std::ssize(value.items()), kItemsShown, item));
}

std::string format_duration(double seconds) {
  if (seconds < 1e-3) return text("{:.2f} us", seconds * 1e6);
  return seconds < 1 ? text("{:.2f} ms", seconds * 1e3) : text("{:.2f} s", seconds);
}

}  // namespace sardonyx::cli

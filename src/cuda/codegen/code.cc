#include "cuda/codegen/code.h"

#include <bit>

#include "base/check.h"

namespace sardonyx::cuda {

Code::Code(Literal pattern, std::initializer_list<Code> parts) {
  std::string_view rest = pattern.text;
  for (const Code& part : parts) {
    const size_t place = rest.find('$');
    ensure(place != std::string_view::npos, "a place for each part of the code");
    text_.append(rest.substr(0, place)).append(part.text_);
    rest.remove_prefix(place + 1);
  }
  text_.append(rest);
}

Code Code::type(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return "float";
    case DType::kFloat64: return "double";
    case DType::kFloat16: return "f16";
    case DType::kBFloat16: return "bf16";
    case DType::kBool: return "bool";
    default: break;
  }
  const size_t bits = 8 * element_size(dtype);
  return is_signed_integer(dtype) && is_computable(dtype) ? Code("i$", {bits}) : Code("u$", {bits});
}

Code Code::real(double value) { return {"__longlong_as_double($ull)", {std::bit_cast<uint64_t>(value)}}; }

bool is_movable(DType dtype) {
  return dtype != DType::kUndefined && dtype != DType::kString && dtype != DType::kComplex128;
}

bool is_computable(DType dtype) {
  return dtype == DType::kBool || (is_float(dtype) && bit_width(dtype) >= 16) ||
         (is_integer(dtype) && bit_width(dtype) >= 8);
}

}  // namespace sardonyx::cuda

#pragma once

#include <concepts>
#include <initializer_list>
#include <string>

#include "sardonyx/dtype.h"

namespace sardonyx::cuda {

/// A string that is written in this library's own source.
struct Literal {
  consteval Literal(const char* letters) : text(letters) {}
  const char* text;
};

/// A piece of CUDA source. It can be made only of literals and numbers, so no name or string from a model can
/// become code.
class Code {
 public:
  Code() = default;
  template <size_t N>
  Code(const char (&literal)[N]) : text_(literal) {}
  Code(Literal literal) : text_(literal.text) {}
  template <std::integral Number>
  Code(Number number) : text_(std::to_string(number)) {}
  /// `pattern`, with each `$` replaced by the next of `parts`.
  Code(Literal pattern, std::initializer_list<Code> parts);

  /// The type of `dtype`'s elements in memory. Types with no arithmetic here are unsigned integers.
  static Code type(DType dtype);
  /// An expression of exactly this value, infinities and NaN included.
  static Code real(double value);

  Code& operator+=(const Code& more) {
    text_ += more.text_;
    return *this;
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

/// Whether kernels can move such elements, and whether they can compute on them.
bool is_movable(DType dtype);
bool is_computable(DType dtype);
inline bool is_half(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

}  // namespace sardonyx::cuda

#pragma once

#include <limits>

#include "base/chain.h"
#include "ir/builder.h"

namespace sardonyx {

/// One function of one to three operands, broadcast together.
struct Elementwise {
  static const OpDef def;
  MathOp op;

  std::string describe() const { return to_string(op); }
  bool operator==(const Elementwise&) const = default;
};

/// A fused chain of elementwise functions. The node's inputs are the chain's.
struct Map {
  static const OpDef def;
  Chain chain;

  std::string describe() const { return to_string(chain); }
  bool operator==(const Map&) const = default;
};

/// A cast of numbers to strings, or of strings to numbers.
struct ConvertText {
  static const OpDef def;
  DType to = DType::kString;

  bool operator==(const ConvertText&) const = default;
};

/// `operand` is the dtype of the last one.
DType result_dtype(const MathOp& op, DType operand);
/// The chain that an Elementwise or a Map computes.
Chain chain_of(const Op& op, DType result);
/// The function that makes `var`, or null.
const MathOp* math_of(const Var* var);

/// A Val, or a number that takes the dtype of the Val beside it.
class Arg {
 public:
  Arg(Val value) : value_(value) {}
  Arg(double number) : number_(number) {}
  Val beside(const Arg& other) const;

 private:
  Val value_;
  std::optional<double> number_;
};

Val apply(const MathOp& op, Val x);
Val apply(Math fn, Val x);
Val apply(Math fn, const Arg& a, const Arg& b);
/// Adds nothing if `x` has that dtype.
Val cast(Val x, DType to);
/// A narrow float as float32, so that constants beside it keep their precision. All else stays as it is.
Val widen(Val x);
/// The same, and an integer as double.
Val as_real(Val x);
Val where(Val condition, const Arg& if_true, const Arg& if_false);

inline Val operator+(const Arg& a, const Arg& b) { return apply(Math::kAdd, a, b); }
inline Val operator-(const Arg& a, const Arg& b) { return apply(Math::kSub, a, b); }
inline Val operator*(const Arg& a, const Arg& b) { return apply(Math::kMul, a, b); }
inline Val operator/(const Arg& a, const Arg& b) { return apply(Math::kDiv, a, b); }
inline Val operator&(const Arg& a, const Arg& b) { return apply(Math::kAnd, a, b); }
inline Val operator|(const Arg& a, const Arg& b) { return apply(Math::kOr, a, b); }
inline Val operator<(const Arg& a, const Arg& b) { return apply(Math::kLess, a, b); }
inline Val operator<=(const Arg& a, const Arg& b) { return apply(Math::kLessOrEqual, a, b); }
inline Val operator>(const Arg& a, const Arg& b) { return b < a; }
inline Val operator>=(const Arg& a, const Arg& b) { return b <= a; }
inline Val operator-(Val x) { return apply(Math::kNeg, x); }
inline Val operator~(Val x) { return apply(Math::kNot, x); }

inline Val equal(const Arg& a, const Arg& b) { return apply(Math::kEqual, a, b); }
inline Val minimum(const Arg& a, const Arg& b) { return apply(Math::kMin, a, b); }
inline Val maximum(const Arg& a, const Arg& b) { return apply(Math::kMax, a, b); }
inline Val pow(Val base, const Arg& exponent) { return apply(Math::kPow, base, exponent); }
inline Val abs(Val x) { return apply(Math::kAbs, x); }
inline Val floor(Val x) { return apply(Math::kFloor, x); }
inline Val ceil(Val x) { return apply(Math::kCeil, x); }
inline Val round(Val x) { return apply(Math::kRound, x); }
inline Val sqrt(Val x) { return apply(Math::kSqrt, x); }
inline Val exp(Val x) { return apply(Math::kExp, x); }
inline Val log(Val x) { return apply(Math::kLog, x); }
inline Val tanh(Val x) { return apply(Math::kTanh, x); }
inline Val sigmoid(Val x) { return apply(Math::kSigmoid, x); }
inline Val clamp(Val x, double low, double high) { return apply({Math::kClamp, low, high}, x); }
inline Val relu(Val x) { return clamp(x, 0, std::numeric_limits<double>::infinity()); }

}  // namespace sardonyx

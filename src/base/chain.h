#pragma once

// The elementwise functions, and chains of them. The IR, the CPU's vector loops and generated GPU code all
// speak of these.

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "sardonyx/dtype.h"

namespace sardonyx {

/// Operands have one dtype, which is the result's too, except where noted. NaN propagates through all of
/// them, kMin, kMax and kClamp included, and integers wrap.
enum class Math : uint8_t {
  // One operand.
  kCast,     ///< to `MathOp::to`
  kBitCast,  ///< to `MathOp::to`, of the same width
  kNeg,
  kAbs,
  kSign,
  kFloor,
  kCeil,
  kRound,  ///< ties to even
  kSqrt,
  kExp,
  kLog,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kSigmoid,
  kSoftplus,
  kExpm1,
  kClamp,        ///< min(max(x, alpha), beta); Relu is (0, infinity)
  kLeakyRelu,    ///< x < 0 ? alpha * x : x
  kHardSigmoid,  ///< clamp(alpha * x + beta, 0, 1)
  kHardSwish,    ///< x * clamp(alpha * x + beta, 0, 1)
  kSwish,        ///< x * sigmoid(alpha * x)
  kGelu,         ///< the exact form, with erf
  kGeluTanh,
  kNot,  ///< logical for bool, bitwise for integers, as are kAnd, kOr and kXor
  // Two operands.
  kAdd,
  kSub,
  kMul,
  kDiv,   ///< integers truncate; their division by zero is an error, as for kMod and kFmod
  kMod,   ///< takes the divisor's sign
  kFmod,  ///< takes the dividend's sign
  kPow,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kEqual,  ///< gives bool, as do the next two; strings too
  kLess,
  kLessOrEqual,
  // Three operands.
  kWhere,  ///< a bool, then two of any one dtype
};

int arity(Math fn);
bool is_commutative(Math fn);
bool is_comparison(Math fn);
std::string_view to_string(Math fn);

struct MathOp {
  Math fn;
  double alpha = 0;
  double beta = 0;
  DType to = DType::kUndefined;
  bool saturate = true;  ///< For a cast to an 8-bit float: hold to the range.

  bool operator==(const MathOp&) const = default;
};

/// A straight-line program over broadcast operands. The inputs are its first registers, each instruction
/// defines the next one, and the last is the result. `relu(x + y)` has two inputs and is
/// {kAdd, {0, 1}}, {kClamp, {2}}.
struct Chain {
  struct Instruction {
    MathOp op;
    std::array<uint8_t, 3> operands{};
    DType dtype = DType::kUndefined;  ///< of the result

    bool operator==(const Instruction&) const = default;
  };

  int input_count = 0;
  std::vector<Instruction> instructions;

  bool empty() const { return instructions.empty(); }
  bool operator==(const Chain&) const = default;
};

std::string to_string(const MathOp& op);
std::string to_string(const Chain& chain);

}  // namespace sardonyx

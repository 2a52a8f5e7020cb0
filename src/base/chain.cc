#include "base/chain.h"

#include "base/check.h"

namespace sardonyx {

int arity(Math fn) {
  if (fn == Math::kWhere) return 3;
  return fn < Math::kAdd ? 1 : 2;
}

bool is_commutative(Math fn) {
  return fn == Math::kAdd || fn == Math::kMul || fn == Math::kMin || fn == Math::kMax || fn == Math::kAnd ||
         fn == Math::kOr || fn == Math::kXor || fn == Math::kEqual;
}

bool is_comparison(Math fn) { return fn == Math::kEqual || fn == Math::kLess || fn == Math::kLessOrEqual; }

std::string_view to_string(Math fn) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"cast",       "bitcast",      "neg",           "abs",     "sign",     "floor",      "ceil",
       "round",      "sqrt",         "exp",           "log",     "sin",      "cos",        "tan",
       "asin",       "acos",         "atan",          "sinh",    "cosh",     "tanh",       "asinh",
       "acosh",      "atanh",        "erf",           "sigmoid", "softplus", "expm1",      "clamp",
       "leaky_relu", "hard_sigmoid", "hard_swish",    "swish",   "gelu",     "gelu_tanh",  "not",
       "add",        "sub",          "mul",           "div",     "mod",      "fmod",       "pow",
       "min",        "max",          "and",           "or",      "xor",      "shift_left", "shift_right",
       "equal",      "less",         "less_or_equal", "where"});
  static_assert(kNames.size() == static_cast<size_t>(Math::kWhere) + 1);
  return kNames.at(static_cast<size_t>(fn));
}

std::string to_string(const MathOp& op) {
  if (op.to != DType::kUndefined) return text("{}<{}>", op.fn, op.to);
  if (op.alpha != 0 || op.beta != 0) return text("{}<{:g},{:g}>", op.fn, op.alpha, op.beta);
  return std::string(to_string(op.fn));
}

std::string to_string(const Chain& chain) {
  std::string listing;
  for (const Chain::Instruction& instruction : chain.instructions) {
    listing += text("{}{}(", listing.empty() ? "" : " ", instruction.op);
    for (int i = 0; i < arity(instruction.op.fn); ++i) {
      listing += text("{}r{}", i > 0 ? "," : "", instruction.operands.at(i));
    }
    listing += ")";
  }
  return listing;
}

}  // namespace sardonyx

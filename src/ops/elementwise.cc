#include "ops/elementwise.h"

#include "base/narrow_float.h"
#include "ir/infer.h"
#include "ops/gradients/rules.h"

namespace sardonyx {
namespace {

bool is_number(DType dtype) { return is_float(dtype) || is_integer(dtype) || dtype == DType::kBool; }

bool is_defined_on(Math fn, DType dtype) {
  switch (fn) {
    case Math::kCast: return is_number(dtype);
    case Math::kBitCast:
    case Math::kEqual:
    case Math::kWhere: return true;
    case Math::kNot:
    case Math::kAnd:
    case Math::kOr:
    case Math::kXor: return dtype == DType::kBool || is_integer(dtype);
    case Math::kShiftLeft:
    case Math::kShiftRight: return is_integer(dtype);
    case Math::kNeg:
    case Math::kAbs:
    case Math::kSign:
    case Math::kClamp: return is_float(dtype) || is_integer(dtype);
    default: return is_float(dtype) || (arity(fn) == 2 && is_integer(dtype));
  }
}

std::optional<Dim> is_less(const Dim& a, const Dim& b) {
  if (provably_at_most(b, a)) return Dim(0);
  if (provably_at_most(a + 1, b)) return Dim(1);
  return std::nullopt;
}

/// The function on tracked elements, or nothing where the result is not certain.
std::optional<Dim> on_dims(const MathOp& op, const Dim& a, const Dim& b, const Dim& c) {
  switch (op.fn) {
    case Math::kCast: return op.to == DType::kBool ? std::nullopt : std::optional(a);
    case Math::kNeg: return a * -1;
    case Math::kAdd: return a + b;
    case Math::kSub: return a - b;
    case Math::kMul: return a * b;
    case Math::kMin: return min(a, b);
    case Math::kMax: return max(a, b);
    case Math::kLess: return is_less(a, b);
    case Math::kLessOrEqual: return is_less(a, b + 1);
    case Math::kWhere: return a.known() ? std::optional(a.value() != 0 ? b : c) : std::nullopt;
    case Math::kEqual:
      if (a == b) return Dim(1);
      return is_less(a, b) == Dim(1) || is_less(b, a) == Dim(1) ? std::optional(Dim(0)) : std::nullopt;
    case Math::kDiv:
    case Math::kMod:
      if (!a.provably_nonnegative() || !b.provably_nonnegative() || b == 0) return std::nullopt;
      return op.fn == Math::kDiv ? floor_div(a, b) : a - floor_div(a, b) * b;
    default: return std::nullopt;
  }
}

void infer_contents(Infer& s, const MathOp& op, int64_t count) {
  std::array<const Dims*, 3> operands{};
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i] = s.contents(std::min(i, s.input_count() - 1));
    if (operands[i] == nullptr || (operands[i]->size() != 1 && std::ssize(*operands[i]) != count)) return;
  }
  Dims contents;
  try {
    for (int64_t i = 0; i < count; ++i) {
      const auto at = [&](size_t operand) {
        return (*operands[operand])[i % std::ssize(*operands[operand])];
      };
      const std::optional<Dim> element = on_dims(op, at(0), at(1), at(2));
      if (!element) return;
      contents.push_back(*element);
    }
  } catch (const Error&) {
    return;  // Dims refuse to overflow, but tensors wrap: the kernel computes this one
  }
  s.set_contents(std::move(contents));
}

Dims broadcast_inputs(const Infer& s) {
  Dims dims = s.in(0).dims;
  for (size_t i = 1; i < s.input_count(); ++i) dims = broadcast(dims, s.in(i).dims);
  return dims;
}

void infer_elementwise(Infer& s) {
  const MathOp& op = s.attrs<Elementwise>().op;
  ensure(s.input_count() == static_cast<size_t>(arity(op.fn)), "a function has its number of operands");
  const size_t first = op.fn == Math::kWhere ? 1 : 0;
  require(first == 0 || s.in(0).dtype == DType::kBool, "the condition must be bool, not {}", s.in(0).dtype);
  const DType dtype = s.in(first).dtype;
  const DType other = s.in(s.input_count() - 1).dtype;
  require(dtype == other, "the operands must have one type, but are {} and {}", dtype, other);
  require(is_defined_on(op.fn, dtype), "{} is not defined on {}", op.fn, dtype);
  require(op.fn != Math::kCast || is_number(op.to), "cannot cast to {}", op.to);
  require(op.fn != Math::kBitCast ||
              (bit_width(dtype) == bit_width(op.to) && dtype != DType::kString && op.to != DType::kString),
          "cannot read the bits of {} as {}", dtype, op.to);

  Type type = Type::tensor(result_dtype(op, dtype), broadcast_inputs(s));
  const std::optional<int64_t> count = s.contents(0) != nullptr ? type.known_size() : std::nullopt;
  s.add(std::move(type));
  if (count) infer_contents(s, op, *count);
}

void infer_convert_text(Infer& s) {
  const DType to = s.attrs<ConvertText>().to;
  require(is_number(to == DType::kString ? s.in(0).dtype : to), "cannot cast {} to {}", s.in(0).dtype, to);
  Type type = s.in(0);
  type.dtype = to;
  s.add(std::move(type));
}

void infer_map(Infer& s) { s.add(s.attrs<Map>().chain.instructions.back().dtype, broadcast_inputs(s)); }

}  // namespace

const OpDef Elementwise::def = {
    .name = "Elementwise", .infer = infer_elementwise, .gradient = elementwise_gradient};
// Dynamic, so that its strings are made in the tensor that owns them, and never copied out of a pool.
const OpDef ConvertText::def = {.name = "ConvertText", .infer = infer_convert_text, .dynamic = true};
const OpDef Map::def = {.name = "Map", .infer = infer_map};

DType result_dtype(const MathOp& op, DType operand) {
  if (op.fn == Math::kCast || op.fn == Math::kBitCast) return op.to;
  return is_comparison(op.fn) ? DType::kBool : operand;
}

Chain chain_of(const Op& op, DType result) {
  if (const Map* map = op.as<Map>()) return map->chain;
  const MathOp& math = op.attrs<Elementwise>().op;
  return {arity(math.fn), {{math, {0, 1, 2}, result}}};
}

const MathOp* math_of(const Var* var) {
  const auto* elementwise = produced_by<Elementwise>(var);
  return elementwise != nullptr ? &elementwise->op : nullptr;
}

Val Arg::beside(const Arg& other) const {
  return number_ ? other.value_.builder().scalar(other.value_.dtype(), *number_) : value_;
}

Val apply(const MathOp& op, Val x) { return x.builder().add(Elementwise{op}, {x}); }
Val apply(Math fn, Val x) { return apply(MathOp{fn}, x); }

Val apply(Math fn, const Arg& a, const Arg& b) {
  const Val left = a.beside(b);
  return left.builder().add(Elementwise{{fn}}, {left, b.beside(a)});
}

Val cast(Val x, DType to) {
  if (x.dtype() == to) return x;
  if (x.dtype() == DType::kString || to == DType::kString) return x.builder().add(ConvertText{to}, {x});
  return apply({.fn = Math::kCast, .to = to}, x);
}

Val widen(Val x) { return is_narrow_float(x.dtype()) ? cast(x, DType::kFloat32) : x; }
Val as_real(Val x) { return is_integer(x.dtype()) ? cast(x, DType::kFloat64) : widen(x); }

Val where(Val condition, const Arg& if_true, const Arg& if_false) {
  return condition.builder().add(Elementwise{{Math::kWhere}},
                                 {condition, if_true.beside(if_false), if_false.beside(if_true)});
}

}  // namespace sardonyx

#include "cuda/codegen/result.h"

#include <algorithm>
#include <numeric>

namespace sardonyx::cuda {
namespace {

// The functions of math.cuh, in the order of `Math`.
constexpr Literal kFunctions[] = {
    "cast",       "bit_cast",     "neg",           "abs",     "sign",     "floor",      "ceil",
    "round",      "sqrt",         "exp",           "log",     "sin",      "cos",        "tan",
    "asin",       "acos",         "atan",          "sinh",    "cosh",     "tanh",       "asinh",
    "acosh",      "atanh",        "erf",           "sigmoid", "softplus", "expm1",      "clamp",
    "leaky_relu", "hard_sigmoid", "hard_swish",    "swish",   "gelu",     "gelu_tanh",  "not",
    "add",        "sub",          "mul",           "div",     "mod",      "fmod",       "pow",
    "min",        "max",          "and",           "or",      "xor",      "shift_left", "shift_right",
    "equal",      "less",         "less_or_equal", "where"};
static_assert(std::size(kFunctions) == static_cast<size_t>(Math::kWhere) + 1);

bool divides_integers(const Chain::Instruction& instruction) {
  const Math fn = instruction.op.fn;
  return (fn == Math::kDiv || fn == Math::kMod || fn == Math::kFmod) && is_integer(instruction.dtype);
}

/// Whether an operand's last bits can change the result by a whole step.
bool sees_rounding(Math fn) {
  return is_comparison(fn) || fn == Math::kCast || fn == Math::kBitCast || fn == Math::kFloor ||
         fn == Math::kCeil || fn == Math::kRound || fn == Math::kSign || fn == Math::kMod ||
         fn == Math::kFmod;
}

bool takes_coefficients(Math fn) { return fn >= Math::kClamp && fn <= Math::kSwish; }

Code expression(const Chain::Instruction& instruction, const std::vector<DType>& dtypes) {
  const MathOp& op = instruction.op;
  const DType from = dtypes[instruction.operands[0]];
  const bool widens = op.fn == Math::kCast && is_half(from) && op.to == DType::kFloat32;
  Code arguments;
  for (int i = 0; i < arity(op.fn); ++i) {
    const int reg = instruction.operands.at(i);
    Code operand("r$", {reg});
    if (is_half(dtypes[reg]) && sees_rounding(op.fn) && !widens)
      operand = Code("to<$>($)", {Code::type(dtypes[reg]), operand});
    if (is_half(dtypes[reg]) && op.fn != Math::kBitCast) operand = Code("widen($)", {operand});
    if (i == 1 && divides_integers(instruction)) operand = Code("nonzero($, a.fault)", {operand});
    arguments += i == 0 ? operand : Code(", $", {operand});
  }
  if (takes_coefficients(op.fn)) arguments += Code(", $, $", {Code::real(op.alpha), Code::real(op.beta)});
  const Code name = kFunctions[static_cast<size_t>(op.fn)];
  if (op.fn == Math::kCast || op.fn == Math::kBitCast)
    return {"math_$<$>($)", {name, Code::type(op.to), arguments}};
  return {"math_$($)", {name, arguments}};
}

/// Whether the result is a half that nothing after its activation could magnify, so that the hardware's
/// approximate exponential and reciprocal are far inside its rounding.
bool tolerates_approximation(const Chain& chain, DType stored) {
  return is_half(stored) &&
         std::ranges::none_of(chain.instructions, [](const Chain::Instruction& instruction) {
           const Math fn = instruction.op.fn;
           return fn == Math::kSub || fn == Math::kDiv || fn == Math::kLog ||
                  (sees_rounding(fn) && fn != Math::kCast);
         });
}

}  // namespace

int Result::width(int64_t run, DType narrowest) const {
  int64_t width = std::gcd(run, std::min<int64_t>(8, static_cast<int64_t>(16 / element_size(narrowest))));
  for (const Located& input : inputs)
    width = std::gcd(width, Walk::broadcasting(input.shape, to.shape).sizes[0]);
  return static_cast<int>(width);
}

void Result::add_to(Source& source, int width) const {
  source.constant("V", width);
  source.type("Out", to.dtype);
  source.pointer("out", to.dtype, to.place);

  const bool has_bare = chain.empty() || std::ssize(inputs) < chain.input_count;
  std::vector<DType> dtypes(has_bare ? 1 : 0, bare_dtype);
  Code members;
  Code loads;
  Code body;
  if (has_bare)
    body = Code("    const auto r0 = $;\n", {chain.empty() ? Code("bare[j]") : Code("widen(bare[j])")});
  for (const Located& input : inputs) {
    const size_t reg = dtypes.size();
    const Walk walk = Walk::broadcasting(input.shape, to.shape);
    const bool repeated = walk.strides[0] == 0;
    source.pointer(Code("in$", {reg}), input.dtype, input.place);
    source.walk(Code("walk$", {reg}), walk);
    members += Code("  Vec<$, $> r$;\n", {Code::type(input.dtype), repeated ? 1 : width, reg});
    loads += Code("load<$>(a.in$ + a.walk$(at)), ", {repeated ? 1 : width, reg, reg});
    body +=
        Code("    const auto r$ = widen(operands.r$[$]);\n", {reg, reg, repeated ? Code("0") : Code("j")});
    dtypes.push_back(input.dtype);
  }
  for (const Chain::Instruction& instruction : chain.instructions) {
    const bool last = &instruction == &chain.instructions.back();
    const Code value = expression(instruction, dtypes);
    // The store rounds two halves in one instruction, so a last cast from a float is left to it.
    const bool stored_as_is = last && instruction.op.fn == Math::kCast && is_half(instruction.dtype) &&
                              dtypes[instruction.operands[0]] == DType::kFloat32;
    body +=
        Code("    const auto r$ = $;\n", {dtypes.size(), stored_as_is ? Code("r$", {instruction.operands[0]})
                                                         : last       ? value
                                                                      : Code("widen($)", {value})});
    dtypes.push_back(instruction.dtype);
  }
  if (std::ranges::any_of(chain.instructions, divides_integers)) source.fault("integer division by zero");
  source.constant("APPROXIMATE", tolerates_approximation(chain, to.dtype) ? 1 : 0);
  source.define(
      Code("#include \"math.cuh\"\n"
           "struct Operands {\n$};\n"
           "Operands fetch(const Args& a, I at) { return {$}; }\n"
           "template <class T>\n"
           "void finish(const Args& a, I at, const Vec<T, V>& bare, const Operands& operands) {\n"
           "  store(a.out + at, convert<Out>(generate<V>([&](int j) {\n$    return r$;\n  })));\n}\n"
           "template <class T>\n"
           "void emit(const Args& a, I at, const Vec<T, V>& bare) { finish(a, at, bare, fetch(a, at)); }\n",
           {members, loads, body, dtypes.size() - 1}));
}

Step bind_chain(const Site& site, const Result& result, bool on_demand) {
  DType narrowest = result.to.dtype;
  for (const Located& input : result.inputs) {
    if (element_size(input.dtype) < element_size(narrowest)) narrowest = input.dtype;
  }
  const int width = result.width(result.size(), narrowest);
  Source k = site.source("map");
  result.add_to(k, width);
  return k.over(result.size() / width, on_demand);
}

Step bind_epilogue(const Site& site, Place bare, bool on_demand) {
  Result result = site.result;
  const Operand& value = site.binding.bare_out();
  result.inputs.insert(result.inputs.begin(), {bare, value.dtype, value.shape});
  return bind_chain(site, result, on_demand);
}

Step in_turn(Step first, Step second) {
  if (!first || !second) return first ? std::move(first) : std::move(second);
  return [first = std::move(first), second = std::move(second)](const Call& call) {
    first(call);
    second(call);
  };
}

}  // namespace sardonyx::cuda

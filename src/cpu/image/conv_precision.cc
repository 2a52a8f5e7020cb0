#include <algorithm>

#include "base/scalar.h"
#include "cpu/image/passes.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/gradients/slope.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"

namespace sardonyx::cpu {
namespace {

// A coarse first few layers triple the error of a ResNet-50, to 7e-5, but leave a VGG-16's at 4e-6.
constexpr int kMostLayersAfterCoarse = 16;

bool is_zero(const Var* var) {
  return var->constant != nullptr && var->constant->size() == 1 &&
         load_double(var->constant->tensor(), 0) == 0;
}

/// `where(x < 0, f(x), x)`, as in PRelu and Elu, has no jump at zero.
bool is_activation_switch(const Node& less) {
  const Var* x = less.input(is_zero(less.input(0)) ? 1 : 0);
  return std::ranges::any_of(less.inputs(), is_zero) &&
         std::ranges::all_of(less.output()->uses(), [&](const Use& use) {
           const MathOp* user = use.node->is_return() ? nullptr : math_of(use.node->output());
           return user != nullptr && user->fn == Math::kWhere &&
                  std::ranges::count(use.node->inputs(), x) > 0;
         });
}

/// Whether the node can turn a rounding error in a float input into a large one.
bool jumps(const Node& node) {
  using enum Math;
  const MathOp* math = math_of(node.output());
  if (math == nullptr) return node.op.def().name == "NonZero";
  if (math->fn == kLess || math->fn == kLessOrEqual)
    return *math != kPicksSlope && !is_activation_switch(node);
  constexpr Math kSteps[] = {kEqual, kFloor, kCeil, kRound, kSign, kMod, kFmod, kBitCast};
  return std::ranges::count(kSteps, math->fn) > 0 || (math->fn == kCast && !is_float(math->to));
}

/// Whether exact inputs may well give the node an exact result.
bool keeps_exact(const Node& node) {
  using enum Math;
  constexpr Math kExact[] = {kCast, kNeg, kAbs, kClamp, kAdd, kSub, kMul, kDiv, kMin, kMax, kWhere};
  if (const MathOp* math = math_of(node.output())) return std::ranges::count(kExact, math->fn) > 0;
  const Op& op = node.op;
  return op.def().moves_only || op.def().reshapes || op.is<Pool>() || op.is<Reduce>() || op.is<Resize>();
}

}  // namespace

void choose_conv_precision(Graph& graph) {
  struct Downstream {
    bool jumps = false;
    int layers = 0;  // on the longest path to an output
  };
  std::vector<Downstream> of_var(graph.var_count());
  std::vector<Node*> nodes = graph.nodes();
  std::ranges::reverse(nodes);
  for (Node* node : nodes) {
    Downstream after;
    for (const Var* output : node->outputs()) {
      after.jumps |= of_var[output->id()].jumps;
      after.layers = std::max(after.layers, of_var[output->id()].layers);
    }
    if (node->op.is<Conv>()) {
      Conv conv = node->op.attrs<Conv>();
      if (after.layers <= kMostLayersAfterCoarse) conv.precision = Conv::Precision::kCoarse;
      if (after.jumps) conv.precision = Conv::Precision::kExact;
      node->op = std::move(conv);
    }
    const bool passes_jump =
        !node->outputs().empty() && (jumps(*node) || (after.jumps && keeps_exact(*node)));
    for (const Var* input : node->inputs()) {
      if (input == nullptr) continue;
      Downstream& own = of_var[input->id()];
      own.jumps |= passes_jump && is_float(input->type.dtype);
      own.layers =
          std::max(own.layers, after.layers + (node->op.is<Conv>() || node->op.is<MatMul>() ? 1 : 0));
    }
  }
}

}  // namespace sardonyx::cpu

// Kernels compute on floats whatever they load, so fast precision is only a choice of what memory holds.
// Matrix operands are halves, and so is what follows from them while it stays of their magnitude. The model's
// inputs and outputs, masks, what feeds a softmax or the CPU, and squares, powers and sums remain float32.

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "cuda/ops/operator.h"
#include "cuda/ops/primitives.h"
#include "cuda/passes/passes.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace sardonyx::cuda {
namespace {

constexpr DType kHalf = DType::kFloat16;
constexpr DType kFloat = DType::kFloat32;

bool is_chain(const Node& node) { return node.op.is<Elementwise>() || node.op.is<Map>(); }
bool is_matrix_work(const Node& node) {
  return node.op.is<MatMul>() || node.op.is<PackedConv>() || node.op.is<FusedAttention>();
}
size_t own_input_count(const Node& node) {
  return is_chain(node) ? 0 : node.inputs().size() - node.epilogue_input_count();
}
bool is_mask(const Node& node, size_t input) {
  return node.op.is<FusedAttention>() && input == Attention::kBias;
}
/// Whether an input must have the dtype that the primitive works in.
bool is_data(const Node& node, size_t input) {
  return input < own_input_count(node) && node.input(input) != nullptr &&
         !node.op.def().shapes_output(input) && !is_mask(node, input);
}

bool needs_every_bit(const Node& node) {
  return node.op.is<Softmax>() || node.op.is<ArgExtreme>() || node.op.is<Cumulate>();
}

bool keeps_magnitude(const Node& node, const Chain& chain) {
  const auto* reduce = node.op.as<Reduce>();
  if (reduce != nullptr && (reduce->kind == Reduce::Kind::kSum || reduce->kind == Reduce::Kind::kProduct))
    return false;
  // A lone node has an input for each operand, even where they are the same.
  const bool squares = node.op.is<Elementwise>() && node.input(0) == node.input(1);
  return std::ranges::all_of(chain.instructions, [&](const Chain::Instruction& instruction) {
    const Math fn = instruction.op.fn;
    return fn == Math::kAdd || fn == Math::kSub || fn == Math::kMin || fn == Math::kMax || fn == Math::kNeg ||
           fn == Math::kAbs || fn == Math::kTanh || fn == Math::kSigmoid || fn == Math::kSoftplus ||
           (fn >= Math::kClamp && fn <= Math::kGeluTanh) ||
           (fn == Math::kMul && !squares && instruction.operands[0] != instruction.operands[1]);
  });
}

bool fits_half(const Constant& constant) {
  return std::ranges::all_of(constant.tensor().elements<const float>(),
                             [](float x) { return std::abs(x) <= 65504; });
}

bool is_only_added(const Chain& chain, size_t reg) {
  return std::ranges::all_of(chain.instructions, [&](const Chain::Instruction& instruction) {
    const auto operands =
        std::span(instruction.operands).first(static_cast<size_t>(arity(instruction.op.fn)));
    return instruction.op.fn == Math::kAdd || std::ranges::count(operands, reg) == 0;
  });
}

/// The chain for inputs of which those in `halves` now come as halves, and with a result that is one if
/// `narrows`.
Chain with_casts(const Chain& chain, const std::vector<bool>& halves, bool narrows) {
  Chain result{.input_count = static_cast<int>(halves.size())};
  const auto append = [&](const Chain::Instruction& instruction) {
    result.instructions.push_back(instruction);
    return static_cast<uint8_t>(halves.size() + result.instructions.size() - 1);
  };
  std::vector<uint8_t> renamed;
  for (const bool half : halves) {
    const auto reg = static_cast<uint8_t>(renamed.size());
    renamed.push_back(half ? append({{.fn = Math::kCast, .to = kFloat}, {reg}, kFloat}) : reg);
  }
  for (Chain::Instruction instruction : chain.instructions) {
    for (int i = 0; i < arity(instruction.op.fn); ++i)
      instruction.operands.at(i) = renamed[instruction.operands.at(i)];
    renamed.push_back(append(instruction));
  }
  if (narrows) append({{.fn = Math::kCast, .to = kHalf}, {renamed.back()}, kHalf});
  return result;
}

class Narrower {
 public:
  explicit Narrower(Graph& graph) : graph_(graph), placement_(graph) {}

  void run() {
    const std::vector<Node*> nodes = graph_.nodes();
    barred_.insert(graph_.outputs().begin(), graph_.outputs().end());
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) note_demands(**node);
    for (Node* node : nodes) {
      if (placement_.on_gpu(*node)) rebuild(*node);
    }
  }

 private:
  void note_demands(const Node& node) {
    if (node.op.def().reads_only_shapes) return;
    const bool on_gpu = placement_.on_gpu(node);
    const bool copies = node.op.def().moves_only && node.epilogue.empty();
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const bool data = is_data(node, i);
      if (!on_gpu || is_mask(node, i) ||
          (data && (needs_every_bit(node) || (copies && barred_.contains(node.output()))))) {
        barred_.insert(node.input(i));
      } else if (data &&
                 (is_matrix_work(node) || (node.op.def().reshapes && wanted_.contains(node.output())))) {
        wanted_.insert(node.input(i));
      }
    }
  }

  bool was_float(const Var* var) const { return var->type.dtype == kFloat || narrowed_.contains(var); }

  void rebuild(Node& node) {
    Builder builder(graph_, &node);
    Vals inputs = builder.vals(node.inputs());
    Var* old = node.output();
    const auto is_narrowed = [&](const Val& value) { return narrowed_.contains(value.var()); };
    bool works_on_halves = false;
    for (size_t i = 0; i < inputs.size(); ++i)
      works_on_halves |=
          is_data(node, i) && (is_narrowed(inputs[i]) || (is_matrix_work(node) && was_float(node.input(i))));
    const bool touched = works_on_halves || std::ranges::any_of(inputs, is_narrowed);
    const Chain chain = is_chain(node) ? chain_of(node.op, old->type.dtype) : node.epilogue;
    const bool narrows = old->type.dtype == kFloat && !barred_.contains(old) &&
                         (wanted_.contains(old) || (touched && keeps_magnitude(node, chain)));
    if (!touched && !narrows) return;

    std::vector<bool> halves;
    if (!is_chain(node)) halves.push_back(works_on_halves);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (works_on_halves && is_data(node, i) && was_float(node.input(i))) inputs[i] = cast(inputs[i], kHalf);
      if (i < own_input_count(node)) continue;
      const Constant* constant = node.input(i)->constant.get();
      const bool halved =
          narrows && constant != nullptr && constant->dtype() == kFloat && constant->size() > 1 &&
          (node.op.is<LayerNorm>() || is_only_added(chain, halves.size())) && fits_half(*constant);
      halves.push_back(halved || is_narrowed(inputs[i]));
      if (halved) inputs[i] = cast(inputs[i], kHalf);
    }

    Operation operation = node;
    if (is_chain(node)) {
      operation.op = Map{with_casts(chain, halves, narrows)};
    } else if (find_operator(node.op)->takes_epilogue && (!chain.empty() || halves[0] != narrows)) {
      operation.epilogue = with_casts(chain, halves, narrows);
    }
    const Val result =
        cast(builder.add_all(std::move(operation), inputs).front(), narrows ? kHalf : old->type.dtype);
    if (narrows) narrowed_.insert(result.var());
    graph_.replace(old, result.var());
  }

  Graph& graph_;
  Placement placement_;
  std::unordered_set<const Var*> wanted_, barred_;  // as halves
  std::unordered_set<const Var*> narrowed_;
};

}  // namespace

void narrow_storage(Graph& graph) { Narrower(graph).run(); }

}  // namespace sardonyx::cuda

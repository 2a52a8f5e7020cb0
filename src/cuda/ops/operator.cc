#include "cuda/ops/operator.h"

#include <algorithm>

namespace sardonyx::cuda {
namespace {

// So that a kernel's arguments fit in the 4 KB that they may take.
constexpr int kMostAxes = 12;

Operators all_operators() {
  Operators all;
  for (const Operators& family :
       {elementwise_operators(), movement_operators(), indexing_operators(), reduction_operators(),
        product_operators(), image_operators(), resize_operators(), attention_operators()}) {
    all.insert(all.end(), family.begin(), family.end());
  }
  return all;
}

}  // namespace

const Operator* find_operator(const Op& op) {
  static const Operators operators = all_operators();
  const auto found = std::ranges::find(operators, &op.def(), &Operator::def);
  return found != operators.end() ? &*found : nullptr;
}

bool is_supported(const Node& node) {
  const Operator* entry = find_operator(node.op);
  if (entry == nullptr) return false;
  const auto fits = [&](const Var* var) {
    return var == nullptr || (var->type.is_ranked_tensor() && var->type.rank() <= kMostAxes &&
                              (entry->def->moves_only ? is_movable : is_computable)(var->type.dtype));
  };
  return std::ranges::all_of(node.inputs(), fits) && std::ranges::all_of(node.outputs(), fits) &&
         (entry->supports == nullptr || entry->supports(node));
}

}  // namespace sardonyx::cuda

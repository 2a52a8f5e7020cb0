// PyTorch's attention module works on [length, batch, ...], and so wraps its projections in transposes. A
// projection treats each row alone, so it can come first; the transposes then cancel, or attention reads
// through them.

#include "cuda/passes/passes.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "passes/pattern.h"

namespace sardonyx::cuda {

bool project_before_transposing(Graph& graph) {
  const Pattern x = any();
  const Pattern weights = constant().when([](const Var& var) { return var.type.rank() == 2; });
  const Pattern bias = constant().when([](const Var& var) { return var.type.rank() == 1; });
  const Pattern swapped = op<Transpose>({x});
  const Pattern product =
      op<MatMul>({one_of({swapped, op<Reshape>({swapped}), op<Regroup>({swapped})}), weights});
  const auto rewrite = [=](Match& m) -> Rewrite {
    Axes swap = axis_range(0, m[x].rank());
    if (swap.size() < 3) return decline("there are no rows to swap");
    std::swap(swap[0], swap[1]);
    const Val rows = m.builder().val(m.node(product).input(0));
    if (m.attrs<Transpose>(swapped).permutation != swap || m.attrs<MatMul>(product).transpose_a ||
        rows.dim(-1) != sardonyx::product(std::span(m[x].dims()).subspan(2))) {
      return decline("the transpose does more than reorder the rows");
    }
    const bool flat = rows.rank() == 2;
    if (!flat && (rows.rank() != 3 || rows.dim(0) != m[x].dim(1))) return decline("the rows are regrouped");
    const Val projected =
        m.builder().add(m.attrs<MatMul>(product), {flatten(m[x], 2, m[x].rank()), m[weights]});
    const Val result = transpose(projected + m[bias], {1, 0, 2});
    return flat ? flatten(result, 0, 2) : result;
  };
  return apply_rules(graph, {{"project_before_transposing", product + bias, rewrite}});
}

}  // namespace sardonyx::cuda

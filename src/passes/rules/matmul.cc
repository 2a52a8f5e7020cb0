#include "ops/matmul.h"

#include "ops/movement.h"
#include "passes/pattern.h"

namespace sardonyx {
namespace {

bool swaps_last_axes(const Var& var) {
  const int rank = var.type.rank();
  if (rank < 2) return false;
  Axes swap = axis_range(0, rank - 2);
  swap.append(Axes{rank - 1, rank - 2});
  return produced_by<Transpose>(&var)->permutation == swap;
}

Rule transposed_factor() {
  const Pattern x = any();
  const Pattern other = any();
  const Pattern left = op<Transpose>({x}).when(swaps_last_axes).shared();
  const Pattern right = op<Transpose>({x}).when(swaps_last_axes).shared();
  return {"transposed factor", one_of({op<MatMul>({left, other}), op<MatMul>({other, right})}),
          [=](Match& m) -> Rewrite {
            MatMul attrs = m.root().op.attrs<MatMul>();
            (m[left] ? attrs.transpose_a : attrs.transpose_b) ^= true;
            return m.builder().add(attrs, m[left] ? Vals{m[x], m[other]} : Vals{m[other], m[x]});
          }};
}

// How one exporter swaps the last two axes of a tensor of rank 4: it merges the leading ones around it.
Rule transpose_between_reshapes() {
  const Pattern x = any();
  const Pattern merged = one_of({op<Reshape>({x}), op<Regroup>({x})});
  return {"transpose between reshapes", op<Reshape>({op<Transpose>({merged}).when(swaps_last_axes)}),
          [=](Match& m) -> Rewrite {
            if (m[x].rank() < 2 || m[merged].dim(-1) != m[x].dim(-1) || m[merged].dim(-2) != m[x].dim(-2)) {
              return decline("the first reshape may change the matrices");
            }
            const Val swapped = move_axis(m[x], -1, -2);
            return swapped.dims() == m.result().dims() ? swapped
                                                       : decline("the second reshape may not undo the first");
          }};
}

}  // namespace

Rules matmul_rules() { return {transposed_factor(), transpose_between_reshapes()}; }

}  // namespace sardonyx

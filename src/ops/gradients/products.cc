#include "ops/attention.h"
#include "ops/gradient.h"
#include "ops/gradients/rules.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace sardonyx {

void matmul_gradient(Grad& g) {
  const auto [a_flipped, b_flipped] = g.attrs<MatMul>();
  const auto product = [&](Val left, bool flip_left, Val right, bool flip_right) {
    return g.builder().add(MatMul{flip_left, flip_right}, {left, right});
  };
  Val a = g.in(0);
  const Val b = g.in(1);
  Val dy = g.incoming();
  if (g.wants(0))
    g.add_broadcast(0, a_flipped ? product(b, b_flipped, dy, true) : product(dy, false, b, !b_flipped));
  if (!g.wants(1)) return;
  if (b.rank() == 2 && !a_flipped) {
    // One deep product, and not a sum of many shallow ones.
    a = flatten(a, 0, a.rank() - 1);
    dy = flatten(dy, 0, dy.rank() - 1);
  }
  g.add_broadcast(1, b_flipped ? product(dy, true, a, a_flipped) : product(a, !a_flipped, dy, false));
}

/// The weights are made again here, so that the forward pass stays fused and does not keep them.
void attention_gradient(Grad& g) {
  g.through([&] {
    const AttentionInputs inputs{g.in(Attention::kQuery),  g.in(Attention::kKey),
                                 g.in(Attention::kValue),  g.in(Attention::kBias),
                                 g.in(Attention::kKeep),   g.in(Attention::kKeyCounts),
                                 g.in(Attention::kOffsets)};
    return Vals{attention_by_stages(g.attrs<Attention>(), inputs).result};
  });
}

}  // namespace sardonyx

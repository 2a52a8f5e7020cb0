#include "ops/recurrent.h"

#include <cmath>

#include "ops/elementwise.h"
#include "ops/expect.h"
#include "ops/gradients/rules.h"

namespace sardonyx {
namespace {

void infer_recurrent(Infer& s) {
  const auto& attrs = s.attrs<Recurrent>();
  const Type& projected = s.in(Recurrent::kProjected);
  const DType dtype = projected.dtype;
  require(is_float(dtype), "expected floats, got {}", dtype);
  const Dim& steps = projected.dim(0);
  const Dim& batch = projected.dim(1);
  const Dim& size = s.in(Recurrent::kWeights).dim(-1);
  const Dim directions = std::ssize(attrs.directions);
  const Dims state = {directions, batch, size};
  expect_input(s, Recurrent::kWeights, "R", dtype, {directions, size * attrs.gates(), size});
  expect_input(s, Recurrent::kProjected, "X times W", dtype,
               {steps, batch, directions * size * attrs.gates()});
  expect_input(s, Recurrent::kLengths, "sequence_lens", DType::kInt32, {batch});
  expect_input(s, Recurrent::kHidden, "initial_h", dtype, state);
  expect_input(s, Recurrent::kCell, "initial_c", dtype, state);
  expect_input(s, Recurrent::kPeepholes, "P", dtype, {directions, size * 3});
  expect_input(s, Recurrent::kResetBias, "the bias of the reset product", dtype, {directions, size});
  s.add(dtype, {steps, batch, directions, size});
  s.add(dtype, state);
  if (attrs.cell == Recurrent::Cell::kLstm) s.add(dtype, state);
}

}  // namespace

const OpDef Recurrent::def = {.name = "Recurrent", .infer = infer_recurrent, .gradient = recurrent_gradient};

Val CellMath::activated(size_t function, Val sum) const {
  return activate(direction_.activations.at(function),
                  std::isinf(attrs_.clip) ? sum : clamp(sum, -attrs_.clip, attrs_.clip));
}

Val CellMath::gru_hidden(Val update, Val candidate, Val hidden) const {
  const Val kept = gate(update);
  return (1 - kept) * activated(1, candidate) + kept * hidden;
}

Val CellMath::lstm_cell(Val input, Val forget, Val candidate, Val cell) const {
  const Val taken = gate(input);
  return (attrs_.couples_gates ? 1 - taken : gate(forget)) * cell + taken * activated(1, candidate);
}

Val CellMath::lstm_hidden(Val output, Val cell) const {
  return gate(output) * activate(direction_.activations[2], cell);
}

}  // namespace sardonyx

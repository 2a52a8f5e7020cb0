#pragma once

#include <initializer_list>
#include <vector>

#include "base/function_ref.h"
#include "cpu/kernels/chain_runner.h"
#include "ir/builder.h"

namespace sardonyx::cpu {

/// An elementwise expression that a kernel runs on tiles of its own, written as an importer would write it:
///
///   const Formula gated(DType::kFloat32, 2, [](const Vals& x) { return sigmoid(x[0]) * x[1]; });
class Formula {
 public:
  Formula() = default;
  Formula(DType dtype, size_t operand_count, FunctionRef<Val(const Vals&)> expression);

  /// As `ChainRunner::run`. Operands past those of the expression are ignored.
  void run(int64_t rows, int64_t columns, std::initializer_list<TileOperand> operands, void* out,
           int64_t out_stride) const;

 private:
  ChainRunner runner_;
  std::vector<Tensor> constants_;  // the chain's last inputs
};

}  // namespace sardonyx::cpu

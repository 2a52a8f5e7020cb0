#pragma once

#include <span>

#include "cpu/kernels/chain_runner.h"
#include "runtime/step.h"

namespace sardonyx::cpu {

/// A chain bound to whole tensors that broadcast to one shape. Neighbouring axes that every operand treats
/// alike are merged; two of those that remain form the runner's tiles, and the others are counted through.
class BroadcastChain {
 public:
  BroadcastChain() = default;
  /// `runner` must outlive this. There is one input for each of the chain's.
  BroadcastChain(const ChainRunner& runner, std::span<const Operand* const> inputs, const Shape& result);

  /// Shares the work among the team, so it must not be called from a task. `out` may be the address of any
  /// input that has the result's shape and element size.
  void run(Team& team, const void* const* inputs, void* out) const;

 private:
  void merge_axes(std::span<const Operand* const> inputs, const Shape& result);
  void choose_row_axis();
  void run_part(const void* const* inputs, void* out, int64_t first_row, int64_t last_row,
                int64_t first_column, int64_t last_column) const;
  /// The operand after the last input is the result.
  int64_t stride(size_t axis, size_t operand) const { return strides_[axis * operand_count_ + operand]; }

  const ChainRunner* runner_ = nullptr;
  size_t operand_count_ = 0;
  SmallVector<int64_t, 4> sizes_;  // innermost first: columns, rows, and the rest
  SmallVector<int64_t, 16> strides_;
  int64_t total_rows_ = 1;
};

}  // namespace sardonyx::cpu

#pragma once

#include <span>

#include "cpu/kernels/chain_runner.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {

/// For a chain whose inputs are the node's.
ChainRunner runner_for(const Preparation& p, const Chain& chain);
/// The shapes must be known to fit.
Shape broadcast_shape(std::span<const Operand* const> operands);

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
  /// Makes the longest axis the tiles' rows where they would be tiny. `run_range` is then ruled out.
  BroadcastChain& in_any_order();
  /// Computes `count` elements of the result, from element `first` on, on the calling thread.
  void run_range(const void* const* inputs, int64_t first, int64_t count, void* out) const;

 private:
  /// Rows count through all the axes but the columns.
  struct Part {
    int64_t first_row;
    int64_t last_row;
    int64_t first_column;
    int64_t last_column;
  };

  void merge_axes(std::span<const Operand* const> inputs, const Shape& result);
  /// `out` is the address of element `origin`.
  void run_part(const Part& part, const void* const* inputs, void* out, int64_t origin = 0) const;
  /// The operand after the last input is the result.
  int64_t stride(size_t axis, size_t operand) const { return strides_[axis * operand_count_ + operand]; }

  const ChainRunner* runner_ = nullptr;
  size_t operand_count_ = 0;
  SmallVector<int64_t> sizes_;  // innermost first: columns, rows, and the rest
  SmallVector<int64_t, 16> strides_;
  int64_t total_rows_ = 1;
};

}  // namespace sardonyx::cpu

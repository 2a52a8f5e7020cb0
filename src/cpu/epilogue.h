#pragma once

// A node's epilogue, for a kernel that makes a float32 matrix of rows x columns block by block. The chain's
// head becomes a Finish, which is applied in registers, and the rest runs on each block while it is in cache:
//
//   const EpiloguePlan plan(preparation);             // once
//   const Epilogue epilogue(plan, binding, columns);  // for each shape
//
//   float* sums = epilogue.sums(call);                // in the step
//   const Finish finish = epilogue.finish(call);
//   for (each block, on any worker) {
//     gemm({..., .c = sums + row * columns + column, .finish = finish.from(row, column)});
//     epilogue.after_block(call, worker, {row, rows, column, block_columns});
//   }
//   epilogue.after_all(call);
//
// It works for a node without an epilogue too, and for any chain: one whose operands cannot be addressed by
// row and column, or that broadcasts the result larger, runs in `after_all`.

#include <memory>

#include "cpu/kernels/gemm.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {

/// The parts of a Finish that the kernel applies. One with a bias of its own turns that part off.
struct FinishParts {
  bool bias = true;
  bool residual = true;
  bool clamp = true;
};

struct Block {
  int64_t row, rows, column, columns;
};

/// What is known at compile time. Copies are cheap.
class EpiloguePlan {
 public:
  explicit EpiloguePlan(const Preparation& preparation);

 private:
  friend class Epilogue;
  struct Programs;
  std::shared_ptr<const Programs> programs_;
};

/// It borrows from its plan. Copies are cheap.
class Epilogue {
 public:
  /// `columns` is the product of the last axes of the bare output, usually the very last alone.
  Epilogue(const EpiloguePlan& plan, Binding& binding, int64_t columns, FinishParts parts = {});

  /// Where the kernel writes its dense result: the output itself, unless the chain changes dtype or size.
  float* sums(const Call& call) const { return in_place_ ? call.out<float>(0) : call.scratch<float>(sums_); }
  /// For the block that starts at the first element.
  Finish finish(const Call& call) const;
  /// Whether `after_block` does anything, so that blocks should be small enough to stay in cache.
  bool works_on_blocks() const;
  /// Once for each element, when its sum is complete and finished.
  void after_block(const Call& call, int worker, const Block& block) const;
  /// The same for sums that lie at `block_sums`, which may be anywhere if the result takes their place.
  void after_block_at(const Call& call, const Block& block, float* block_sums, int64_t stride) const;
  /// On the calling thread, outside any task.
  void after_all(const Call& call) const;

 private:
  struct Rest;

  size_t take_head(const EpiloguePlan::Programs& programs, const Binding& binding, FinishParts parts);

  bool in_place_ = true;
  size_t sums_ = 0;
  int64_t columns_;
  int bias_input_ = -1;
  int residual_input_ = -1;
  Finish finish_;
  std::shared_ptr<const Rest> rest_;
};

}  // namespace sardonyx::cpu

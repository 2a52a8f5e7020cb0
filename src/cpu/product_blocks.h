#pragma once

#include <cstdint>

#include "base/thread_pool.h"
#include "cpu/epilogue.h"

namespace sardonyx::cpu {

/// How a batch of matrix products is cut up, for the caches and for a team. Blocks are numbered by product,
/// then by rows, then by columns, so that a worker's consecutive share keeps its rows of A in its L2 cache.
/// Few rows stay together, and each worker then streams its own columns of B.
class ProductBlocks {
 public:
  struct Sizes {
    int64_t batch, rows, columns, depth;
  };

  /// `packs_b`: each block packs its own part of B, which only many rows repay. `copies_a`: the same for A
  /// and columns. A `column_unit` of several panels has the columns cut at its multiples.
  ProductBlocks(const Sizes& sizes, int threads, bool packs_b, bool copies_a = false,
                int64_t column_unit = 0);

  int64_t count() const { return sizes_.batch * row_blocks_ * column_blocks_; }
  int64_t product(int64_t index) const { return index / (row_blocks_ * column_blocks_); }
  Block operator[](int64_t index) const;
  /// No block has more.
  int64_t most_rows() const { return ceil_div(sizes_.rows, row_blocks_); }
  /// A block goes through its depth in steps of this.
  int64_t depth_step() const { return depth_step_; }

  void for_each(Team& team, FunctionRef<void(int64_t index, int worker)> task) const;

 private:
  Sizes sizes_;
  int64_t column_unit_;
  int64_t units_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  int64_t depth_step_;
  int64_t blocks_per_task_;
};

}  // namespace sardonyx::cpu

#pragma once

// Chooses how much of each tree the byte-wide kernels of kernels/tree_bytes.h take, and packs that part.

#include <vector>

#include "cpu/kernels/tree_bytes.h"
#include "cpu/trees/slots.h"

namespace sardonyx::cpu {

class ForestTops {
 public:
  /// One tree's top, which may be empty.
  struct Top {
    int levels = 0;  ///< If it is a complete tree.
    int splits = 0;  ///< If it is not.
    int steps = 0;   ///< The most that are left to walk from an exit.
    int exits = 0;
    size_t first_test = 0;
    size_t first_exit = 0;
    size_t first_value = 0;
  };

  /// Columns of bins will be `bin_stride` apart.
  ForestTops(const Forest& forest, const ForestKeys& keys, const ForestSlots& slots, LeafPayload payload,
             int64_t bin_stride);

  const Top& operator[](size_t tree) const { return tops_[tree]; }
  int64_t bin_bytes() const { return bin_columns_ * bin_stride_; }
  /// An estimate of the cycles that a row takes.
  double row_cost() const { return row_cost_; }

  /// `rows` is a multiple of kByteRows that covers the groups, and `ranks` is scratch for as many.
  void make_bins(const KeyGroups& groups, int64_t rows, int32_t* ranks, int8_t* bins) const;
  void find_exits(const Top& top, const int8_t* bins, int64_t rows, uint8_t* exits) const;
  /// The slot at which each exit goes on.
  const uint32_t* entries(const Top& top) const { return &entries_[top.first_exit]; }
  /// With no steps left, the payloads of the exits, for `add_by_exit`.
  const uint8_t* values(const Top& top) const { return &values_[top.first_value]; }

 private:
  class Planner;
  struct RankedColumn {
    int64_t key_column;
    RankTable table;
  };

  std::vector<Top> tops_;
  std::vector<RankedColumn> ranked_;
  std::vector<uint32_t> columns_;
  std::vector<int8_t> thresholds_;
  std::vector<uint8_t> from_;
  std::vector<uint8_t> to_;
  std::vector<uint32_t> entries_;
  std::vector<uint8_t> values_;
  int64_t bin_stride_;
  int64_t bin_columns_ = 1;  // the first is all 127, for tests that always or never hold
  double row_cost_ = 0;
};

}  // namespace sardonyx::cpu

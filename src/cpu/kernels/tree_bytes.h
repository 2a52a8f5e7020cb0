#pragma once

// The tops of decision trees, with one byte for each row, so that a vector takes 16 to 64 rows at once.
//
// A feature is replaced by its rank among the thresholds that it is tested against, and each run of 255 ranks
// gets a column of saturated bytes, its bins. With thresholds t0 < t1 < ... < t299:
//
//   x > t7     is   bins 0 > 7 - 128      where bins 0 = saturate(rank - 128)
//   x > t260   is   bins 1 > 5 - 128      where bins 1 = saturate(rank - 255 - 128)
//
// A vector cannot fetch from a different place for each row, so every branch of a top is visited for all rows
// together. That costs a thirtieth of a scalar step or less for each branch. The result is each row's exit: a
// byte that says where it leaves the top.

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/kernels/tree_walk.h"

namespace sardonyx::cpu {

/// False on a target without byte vectors, where only `add_floats` and `add_rows` may be called.
bool has_byte_vectors();

/// Counts of rows are multiples of this.
inline constexpr int64_t kByteRows = 64;
/// Columns of bins and of exits have room for a multiple of this.
inline constexpr int64_t kByteTile = 192;
inline constexpr int kRanksPerBin = 255;
inline constexpr int kMostLevels = 7;

/// Sorted keys as a search tree with eight to a node, which one comparison of vectors gets through.
class RankTable {
 public:
  static constexpr int kNodeKeys = 8;

  explicit RankTable(std::span<const uint32_t> sorted);
  int64_t bin_columns() const { return bin_columns_; }
  /// Ranks the first column of `groups` and writes its bins, for `rows` that cover the groups. `ranks` is
  /// scratch for as many.
  void make_bins(const KeyGroups& groups, int64_t rows, int32_t* ranks, int8_t* bins, int64_t stride) const;

 private:
  std::vector<int32_t> keys_;  // with the top bit flipped, level after level
  std::vector<size_t> levels_;
  int64_t bin_columns_;
};

/// Parallel arrays. Test i holds for a row where `bins[columns[i] + row] > thresholds[i]`.
struct ByteTests {
  const uint32_t* columns;
  const int8_t* thresholds;  ///< Readable for 16 bytes past the last.
  const uint8_t* from;
  const uint8_t* to;
};

/// For a complete tree. Bit l of an exit is the outcome at level l, and the test there is number
/// 2^l - 1 + the bits so far.
void descend_levels(const ByteTests& tests, int levels, const int8_t* bins, int64_t rows, uint8_t* exits);

/// For a tree of any shape, at twice the cost for each test. Exits start at zero, and each test in turn moves
/// the rows for which it holds from the exit `from` to the exit `to`.
void apply_splits(const ByteTests& tests, int count, const int8_t* bins, int64_t rows, uint8_t* exits);

/// Appends the form of `values` that `add_by_exit` takes.
void pack_exit_values(std::span<const uint32_t> values, std::vector<uint8_t>& packed);
/// sums[row] += values[exits[row]], for `count` values that are the bits of floats.
void add_by_exit(const uint8_t* packed, int count, const uint8_t* exits, int64_t rows, float* sums);

/// sums[i] += the float whose bits are `values[i]`, for a multiple of four.
void add_floats(const uint32_t* values, int64_t count, float* sums);
/// sums[row] += table[picks[row]], where both have rows of `width`, a multiple of four.
void add_rows(const float* table, int64_t width, const uint32_t* picks, int64_t rows, float* sums);

}  // namespace sardonyx::cpu

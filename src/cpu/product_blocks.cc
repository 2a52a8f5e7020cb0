#include "cpu/product_blocks.h"

#include <algorithm>
#include <numeric>

namespace sardonyx::cpu {
namespace {

// With fewer rows a block would wait for B to come from memory.
constexpr int64_t kFewestRows = 30;
constexpr int64_t kMostRows = 96;
constexpr int64_t kMostColumns = 192;
// The part of A that one depth step reads. It leaves room for the panels of B in an L2 cache of 512 KB.
constexpr int64_t kFloatsOfA = 72 * 1024;
// A copy shares the cache with its source, so it counts as at least this many rows.
constexpr int64_t kRowsOfCopy = 192;
// Multiply-adds that are worth a hand-over to another thread.
constexpr double kLeastWork = 96 * 1024;

}  // namespace

ProductBlocks::ProductBlocks(const Sizes& sizes, int threads, bool packs_b, bool copies_a,
                             int64_t column_unit)
    : sizes_(sizes) {
  const auto [batch, rows, columns, depth] = sizes;
  // Tiles of one or two rows span several panels.
  column_unit_ = rows <= 2 ? std::max(panel_width(), 8 * vector_width()) : panel_width();
  column_unit_ = std::max(column_unit_, column_unit);
  units_ = ceil_div(columns, column_unit_);
  // A thin product is bound by reading its operands, and takes as long as a wider one.
  const double work = static_cast<double>(batch) * static_cast<double>(std::max<int64_t>(rows, 3)) *
                      static_cast<double>(std::max(columns, vector_width())) * static_cast<double>(depth + 8);
  const auto worthwhile = static_cast<int64_t>(std::clamp(work / kLeastWork, 1.0, 1e9));
  const int64_t workers = std::min<int64_t>(threads, worthwhile);

  row_blocks_ = ceil_div(rows, packs_b ? 2 * kMostRows : kMostRows);
  const int64_t shares = workers / std::gcd(workers, batch);  // of each product
  if (!packs_b && rows >= round_up(row_blocks_, shares) * kFewestRows) {
    row_blocks_ = round_up(row_blocks_, shares);
  } else if (batch * row_blocks_ * units_ < workers) {
    row_blocks_ = std::min(ceil_div(rows, kTileRows), ceil_div(workers, batch * units_));
  }
  const int64_t widest =
      std::max<int64_t>(column_unit > 0 ? 4 : 1, (copies_a ? 6 : 1) * kMostColumns / column_unit_);
  column_blocks_ = std::min(ceil_div(units_, widest), ceil_div(worthwhile, batch * row_blocks_));
  column_blocks_ = std::min(units_, round_up(column_blocks_, shares / std::gcd(shares, row_blocks_)));
  blocks_per_task_ = ceil_div(count(), worthwhile);
  if (workers > 1 && count() >= workers) blocks_per_task_ = std::min(blocks_per_task_, count() / workers);

  const int64_t longest =
      kFloatsOfA / std::max({most_rows(), panel_width(), packs_b || copies_a ? kRowsOfCopy : 0});
  const int64_t steps = std::max<int64_t>(1, ceil_div(depth, longest));
  depth_step_ = std::max<int64_t>(1, round_up(ceil_div(depth, steps), 16));
}

Block ProductBlocks::operator[](int64_t index) const {
  if (row_blocks_ == 1 && column_blocks_ == 1) return {0, sizes_.rows, 0, sizes_.columns};
  // The first `total % parts` parts have one more.
  const auto start_of = [](int64_t part, int64_t parts, int64_t total) {
    return part * (total / parts) + std::min(part, total % parts);
  };
  const int64_t down = index / column_blocks_ % row_blocks_;
  const int64_t across = index % column_blocks_;
  const int64_t row = start_of(down, row_blocks_, sizes_.rows);
  const int64_t column = units_ * across / column_blocks_ * column_unit_;
  const int64_t end = std::min(sizes_.columns, units_ * (across + 1) / column_blocks_ * column_unit_);
  return {row, start_of(down + 1, row_blocks_, sizes_.rows) - row, column, end - column};
}

void ProductBlocks::for_each(Team& team, FunctionRef<void(int64_t, int)> task) const {
  if (blocks_per_task_ == 1) return team.for_each(count(), task);
  team.for_each(ceil_div(count(), blocks_per_task_), [&](int64_t group, int worker) {
    const int64_t end = std::min(count(), (group + 1) * blocks_per_task_);
    for (int64_t index = group * blocks_per_task_; index < end; ++index) task(index, worker);
  });
}

}  // namespace sardonyx::cpu

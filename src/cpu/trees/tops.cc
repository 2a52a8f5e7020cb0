#include "cpu/trees/tops.h"

#include <algorithm>
#include <cstring>

namespace sardonyx::cpu {
namespace {

// Cycles for each row, as measured with AVX2.
constexpr double kStepCost = 1.8;
constexpr double kWalkCost = 1.5;  // to start a walk and to add its leaf
constexpr double kLevelTestCost = 0.018;
constexpr double kSplitCost = 0.036;
constexpr double kRankCost = 4;

constexpr size_t kMostExits = 256;

/// A place in a tree: what is there, and its slot.
struct Place {
  Forest::Link link;
  uint32_t slot;
};

}  // namespace

class ForestTops::Planner {
 public:
  Planner(ForestTops& tops, const Forest& forest, const ForestKeys& keys, const ForestSlots& slots)
      : tops_(tops),
        forest_(forest),
        keys_(keys),
        slots_(slots),
        numbers_(forest),
        uses_(static_cast<size_t>(keys.column_count())) {}

  void add_tree(size_t tree, bool use_bytes, LeafPayload payload) {
    tree_ = tree;
    const Forest::Link root = forest_.roots[tree];
    const std::span<const Forest::Link> branches = numbers_.visit(root);
    const int height = forest_.height(root);
    // The last level that bytes can do pays only where it spares the walk altogether.
    const int levels = !use_bytes ? 0 : height <= kMostLevels ? height : kMostLevels - 1;
    const double levels_cost =
        kLevelTestCost * (1 << levels) + (levels < height ? kWalkCost + kStepCost * (height - levels) : 0);
    const double splits_cost = kSplitCost * static_cast<double>(branches.size());

    Top top{.first_test = tops_.columns_.size(),
            .first_exit = tops_.entries_.size(),
            .first_value = tops_.values_.size()};
    exits_ = {{root, slots_.root(tree)}};
    if (use_bytes && splits_cost < levels_cost && branches.size() < kMostExits) {
      add_splits(branches);
      top.splits = static_cast<int>(tops_.columns_.size() - top.first_test);
      tops_.row_cost_ += splits_cost;
    } else {
      for (; top.levels < levels; ++top.levels) add_level();
      top.steps = height - levels;
      tops_.row_cost_ += levels_cost;
    }
    top.exits = static_cast<int>(exits_.size());
    for (const Place& exit : exits_) tops_.entries_.push_back(exit.slot);
    if (top.steps == 0) {
      std::vector<uint32_t> values;
      for (const Place& exit : exits_)
        values.push_back(exit.link < 0 ? payload(static_cast<size_t>(~exit.link)) : 0);
      pack_exit_values(values, tops_.values_);
    }
    tops_.tops_.push_back(top);
  }

  /// Gives the tests their bins, now that all the thresholds are known.
  void rank_thresholds() {
    std::vector<uint32_t> sorted;
    for (size_t column = 0; column < uses_.size(); ++column) {
      if (uses_[column].empty()) continue;
      std::ranges::sort(uses_[column]);
      sorted.clear();
      for (const uint64_t use : uses_[column]) {
        const auto key = static_cast<uint32_t>(use >> 32);
        const auto test = static_cast<uint32_t>(use);
        if (sorted.empty() || sorted.back() != key) sorted.push_back(key);
        const auto rank = static_cast<int64_t>(sorted.size()) - 1;
        tops_.columns_[test] =
            static_cast<uint32_t>((tops_.bin_columns_ + rank / kRanksPerBin) * tops_.bin_stride_);
        tops_.thresholds_[test] = static_cast<int8_t>(rank % kRanksPerBin - 128);
      }
      tops_.ranked_.push_back({static_cast<int64_t>(column), RankTable(sorted)});
      tops_.bin_columns_ += tops_.ranked_.back().table.bin_columns();
      tops_.row_cost_ += kRankCost;
    }
    tops_.thresholds_.resize(tops_.thresholds_.size() + 16);
  }

 private:
  Place child(Forest::Link link, bool right) const {
    const Forest::Branch& branch = forest_.branches[static_cast<size_t>(link)];
    return {right ? branch.right : branch.left, slots_.child(tree_, numbers_[link], right)};
  }

  void add_fixed_test(bool holds, size_t from = 0, size_t to = 0) {
    tops_.columns_.push_back(0);
    tops_.thresholds_.push_back(holds ? INT8_MIN : INT8_MAX);
    tops_.from_.push_back(static_cast<uint8_t>(from));
    tops_.to_.push_back(static_cast<uint8_t>(to));
  }

  void add_test(Forest::Link branch, size_t from = 0, size_t to = 0) {
    uses_[keys_.column(branch)].push_back(uint64_t{keys_.threshold(forest_, branch)} << 32 |
                                          tops_.columns_.size());
    add_fixed_test(false, from, to);
  }

  void add_level() {
    const size_t count = exits_.size();
    exits_.resize(2 * count);
    for (size_t i = 0; i < count; ++i) {
      const Place place = exits_[i];
      if (place.link < 0) {
        add_fixed_test(false);
        exits_[count + i] = place;
      } else {
        add_test(place.link);
        exits_[i] = child(place.link, false);
        exits_[count + i] = child(place.link, true);
      }
    }
  }

  /// A left child takes over its parent's exit and a right child gets a new one, unless another path has
  /// reached it already.
  void add_splits(std::span<const Forest::Link> branches) {
    std::vector<Forest::Link> parents_first(branches.begin(), branches.end());
    std::ranges::sort(parents_first, std::greater(), [&](Forest::Link link) { return forest_.height(link); });
    std::vector<size_t> exit_of(branches.size(), kMostExits);
    exit_of[0] = 0;
    for (const Forest::Link branch : parents_first) {
      const size_t from = exit_of[numbers_[branch]];
      const auto settle = [&](const Place& place, size_t free_exit) {
        if (place.link >= 0 && exit_of[numbers_[place.link]] != kMostExits)
          return exit_of[numbers_[place.link]];
        if (place.link >= 0) exit_of[numbers_[place.link]] = free_exit;
        exits_.resize(std::max(exits_.size(), free_exit + 1));
        exits_[free_exit] = place;
        return free_exit;
      };
      add_test(branch, from, settle(child(branch, true), exits_.size()));
      const size_t left = settle(child(branch, false), from);
      if (left != from) add_fixed_test(true, from, left);
    }
  }

  ForestTops& tops_;
  const Forest& forest_;
  const ForestKeys& keys_;
  const ForestSlots& slots_;
  BranchNumbers numbers_;
  std::vector<std::vector<uint64_t>> uses_;  // of each column of keys: threshold << 32 | test
  size_t tree_ = 0;
  std::vector<Place> exits_;
};

ForestTops::ForestTops(const Forest& forest, const ForestKeys& keys, const ForestSlots& slots,
                       LeafPayload payload, int64_t bin_stride)
    : bin_stride_(bin_stride) {
  // Ranking does not pay where the trees test many features once or twice each.
  double saved = 0;
  for (const Forest::Link root : forest.roots)
    saved += (kStepCost - 0.3) * std::min(forest.height(root), kMostLevels);
  const size_t most_bins = static_cast<size_t>(keys.column_count()) + forest.roots.size() + 1;
  const bool use_bytes = has_byte_vectors() && saved > kRankCost * static_cast<double>(keys.column_count()) &&
                         most_bins * static_cast<size_t>(bin_stride) < UINT32_MAX;
  Planner planner(*this, forest, keys, slots);
  for (size_t tree = 0; tree < forest.roots.size(); ++tree) planner.add_tree(tree, use_bytes, payload);
  planner.rank_thresholds();
}

void ForestTops::make_bins(const KeyGroups& groups, int64_t rows, int32_t* ranks, int8_t* bins) const {
  std::fill_n(bins, rows, INT8_MAX);
  bins += bin_stride_;
  for (const auto& [key_column, table] : ranked_) {
    table.make_bins({groups.keys + key_column * kWalkLanes, groups.stride, groups.count}, rows, ranks, bins,
                    bin_stride_);
    bins += table.bin_columns() * bin_stride_;
  }
}

void ForestTops::find_exits(const Top& top, const int8_t* bins, int64_t rows, uint8_t* exits) const {
  const size_t first = top.first_test;
  const ByteTests tests{columns_.data() + first, thresholds_.data() + first, from_.data() + first,
                        to_.data() + first};
  if (top.levels > 0) {
    descend_levels(tests, top.levels, bins, rows, exits);
  } else if (top.splits > 0) {
    apply_splits(tests, top.splits, bins, rows, exits);
  } else {
    std::memset(exits, 0, static_cast<size_t>(rows));
  }
}

}  // namespace sardonyx::cpu

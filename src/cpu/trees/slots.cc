#include "cpu/trees/slots.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "base/check.h"
#include "base/integer.h"

namespace sardonyx::cpu {

ForestKeys::ForestKeys(const Forest& forest, DType dtype) : column_of_branch_(forest.branches.size()) {
  std::unordered_map<uint32_t, uint32_t> known;
  for (size_t i = 0; i < forest.branches.size(); ++i) {
    const Forest::Branch& branch = forest.branches[i];
    if (branch.height == 0) continue;  // no root leads here
    uint32_t& column = known[2U * branch.feature + branch.missing_right];
    if (column == 0) {
      columns_.push_back({branch.feature, branch.missing_right != 0 ? UINT32_MAX : 0});
      column = static_cast<uint32_t>(columns_.size());
    }
    column_of_branch_[i] = column;
    if (dtype != DType::kFloat64) continue;
    thresholds_.resize(columns_.size());
    if (!std::isnan(branch.threshold)) thresholds_[column - 1].push_back(branch.threshold);
  }
  for (std::vector<double>& thresholds : thresholds_) {
    thresholds.push_back(std::numeric_limits<double>::infinity());  // so that `rank` has an end
    std::ranges::sort(thresholds);
    thresholds.erase(std::unique(thresholds.begin(), thresholds.end()), thresholds.end());
  }
}

uint32_t ForestKeys::rank(size_t column, double value) const {
  // std::lower_bound would mispredict a jump at every other step.
  const std::vector<double>& thresholds = thresholds_[column];
  size_t below = 0;
  for (size_t left = thresholds.size(); left > 1; left -= left / 2) {
    below += static_cast<size_t>(thresholds[below + left / 2 - 1] < value) * (left / 2);
  }
  return static_cast<uint32_t>(below) + 1;
}

uint32_t ForestKeys::threshold(const Forest& forest, Forest::Link branch) const {
  const double value = forest.branches[static_cast<size_t>(branch)].threshold;
  if (std::isnan(value)) return 0;
  if (!thresholds_.empty()) return rank(column(branch) - 1, value);
  // A float is above a double exactly if it is above that double rounded down.
  const auto nearest = static_cast<float>(value);
  return key_of(nearest > value ? std::nextafter(nearest, -INFINITY) : nearest, 0);
}

void ForestKeys::make_row(const float* x, uint32_t* keys) const {
  *keys = 0;
  for (const KeyColumn& column : columns_)
    *(keys += kWalkLanes) = key_of(x[column.feature], column.missing_key);
}

void ForestKeys::make_row(const double* x, uint32_t* keys) const {
  *keys = 0;
  for (size_t c = 0; c < columns_.size(); ++c) {
    const double value = x[columns_[c].feature];
    *(keys += kWalkLanes) = std::isnan(value) ? columns_[c].missing_key : rank(c, value);
  }
}

template <class T>
KeyGroups ForestKeys::make_groups(const T* x, int64_t rows, int64_t stride, uint32_t* keys) const {
  const KeyGroups groups{keys, group_size(), ceil_div(rows, kWalkLanes)};
  for (; rows > 0; rows -= kWalkLanes, x += kWalkLanes * stride, keys += groups.stride) {
    if constexpr (std::is_same_v<T, float>) {
      if (rows >= kWalkLanes) {
        std::fill_n(keys, kWalkLanes, 0);
        make_key_group(x, stride, columns_.data(), column_count() - 1, keys + kWalkLanes);
        continue;
      }
    }
    std::fill_n(keys, groups.stride, 0);
    for (int64_t row = 0; row < std::min(rows, kWalkLanes); ++row) make_row(x + row * stride, keys + row);
  }
  return groups;
}

template KeyGroups ForestKeys::make_groups(const float*, int64_t, int64_t, uint32_t*) const;
template KeyGroups ForestKeys::make_groups(const double*, int64_t, int64_t, uint32_t*) const;

std::span<const Forest::Link> BranchNumbers::visit(Forest::Link root) {
  for (const Forest::Link branch : branches_) numbers_[static_cast<size_t>(branch)] = kNone;
  branches_.clear();
  const auto reach = [&](Forest::Link link) {
    if (link < 0 || (*this)[link] != kNone) return;
    numbers_[static_cast<size_t>(link)] = static_cast<uint32_t>(branches_.size());
    branches_.push_back(link);
  };
  reach(root);
  for (size_t next = 0; next < branches_.size(); ++next) {
    const Forest::Branch& branch = forest_.branches[static_cast<size_t>(branches_[next])];
    reach(branch.left);
    reach(branch.right);
  }
  return branches_;
}

ForestSlots::ForestSlots(const Forest& forest, const ForestKeys& keys,
                         std::span<const uint32_t> branch_counts, LeafPayload payload)
    : roots_(round_up(forest.roots.size(), kWalkLanes)) {
  size_t count = 0;
  auto highest = static_cast<size_t>(keys.group_size());
  for (size_t tree = 0; tree < forest.roots.size(); ++tree) {
    if (tree % kWalkLanes == 0) packs_.push_back({count, 0});
    Pack& pack = packs_.back();
    pack.height = std::max(pack.height, forest.height(forest.roots[tree]));
    roots_[tree] = static_cast<uint32_t>(count - pack.first_slot);
    count += 1 + 2 * size_t{branch_counts[tree]};
    highest = std::max(highest, count - pack.first_slot);
  }
  require(highest <= UINT32_MAX, "the trees are too large");
  if (highest <= UINT16_MAX) {
    fill<uint16_t>(forest, keys, count, payload);
  } else {
    fill<uint32_t>(forest, keys, count, payload);
  }
}

template <class Index>
void ForestSlots::fill(const Forest& forest, const ForestKeys& keys, size_t count, LeafPayload payload) {
  auto& slots = slots_.emplace<std::vector<TreeSlot<Index>>>();
  slots.reserve(count);
  BranchNumbers numbers(forest);
  for (size_t tree = 0; tree < forest.roots.size(); ++tree) {
    const auto append = [&](Forest::Link link) {
      if (link < 0) {
        const size_t self = slots.size() - packs_[tree / kWalkLanes].first_slot;
        slots.push_back({payload(static_cast<size_t>(~link)), static_cast<Index>(self), 0});
      } else {
        slots.push_back({~keys.threshold(forest, link), static_cast<Index>(child(tree, numbers[link], false)),
                         static_cast<Index>(keys.column(link) * kWalkLanes)});
      }
    };
    const std::span<const Forest::Link> branches = numbers.visit(forest.roots[tree]);
    append(forest.roots[tree]);
    for (const Forest::Link branch : branches) {
      append(forest.branches[static_cast<size_t>(branch)].left);
      append(forest.branches[static_cast<size_t>(branch)].right);
    }
  }
}

void ForestSlots::walk_tree(size_t tree, int steps, const KeyGroups& groups, const uint32_t* entries,
                            const uint8_t* exits, uint32_t* payloads) const {
  const size_t first = packs_[tree / kWalkLanes].first_slot;
  std::visit([&](const auto& slots) { walk_rows(&slots[first], steps, groups, entries, exits, payloads); },
             slots_);
}

void ForestSlots::walk_row(const uint32_t* keys, uint32_t* payloads) const {
  std::visit(
      [&](const auto& slots) {
        for (size_t pack = 0; pack < packs_.size(); ++pack) {
          walk_trees(&slots[packs_[pack].first_slot], packs_[pack].height, keys, &roots_[pack * kWalkLanes],
                     payloads + pack * kWalkLanes);
        }
      },
      slots_);
}

}  // namespace sardonyx::cpu

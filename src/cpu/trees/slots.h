#pragma once

// A forest in the form that kernels/tree_walk.h walks.

#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "cpu/kernels/tree_walk.h"
#include "ops/tree_ensemble.h"

namespace sardonyx::cpu {

/// Turns features and thresholds into keys. A feature has a column for each way that its branches send NaN.
/// A float's key comes from its bits, while a double's is its rank among the column's thresholds.
class ForestKeys {
 public:
  ForestKeys(const Forest& forest, DType dtype);

  /// With the column of zeros.
  int64_t column_count() const { return static_cast<int64_t>(columns_.size()) + 1; }
  int64_t group_size() const { return column_count() * kWalkLanes; }
  /// The column and the threshold that a branch's test has among the keys.
  uint32_t column(Forest::Link branch) const { return column_of_branch_[static_cast<size_t>(branch)]; }
  uint32_t threshold(const Forest& forest, Forest::Link branch) const;

  /// Writes the keys of one row into the first lane of a group.
  void make_row(const float* x, uint32_t* keys) const;
  void make_row(const double* x, uint32_t* keys) const;
  /// Writes whole groups. Lanes past the last row get zeros.
  template <class T>
  KeyGroups make_groups(const T* x, int64_t rows, int64_t stride, uint32_t* keys) const;

 private:
  uint32_t rank(size_t column, double value) const;

  std::vector<KeyColumn> columns_;
  std::vector<uint32_t> column_of_branch_;
  std::vector<std::vector<double>> thresholds_;  // of each column, sorted; for doubles only
};

/// Gives each branch of one tree a number, from zero and in breadth-first order, however many paths reach it.
class BranchNumbers {
 public:
  explicit BranchNumbers(const Forest& forest) : forest_(forest), numbers_(forest.branches.size(), kNone) {}

  /// Forgets the last tree, and returns this one's branches by number.
  std::span<const Forest::Link> visit(Forest::Link root);
  uint32_t operator[](Forest::Link branch) const { return numbers_[static_cast<size_t>(branch)]; }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  const Forest& forest_;
  std::vector<uint32_t> numbers_;
  std::vector<Forest::Link> branches_;
};

/// What a leaf's slot carries, which depends on how votes are added up.
using LeafPayload = FunctionRef<uint32_t(size_t leaf)>;

/// Each run of kWalkLanes trees is a pack, whose slots are numbered together. A tree has its root's slot and
/// then two for the children of each branch, by the branch's number.
class ForestSlots {
 public:
  ForestSlots(const Forest& forest, const ForestKeys& keys, std::span<const uint32_t> branch_counts,
              LeafPayload payload);

  /// The slot of a tree's root, and of a child of the branch with this number.
  uint32_t root(size_t tree) const { return roots_[tree]; }
  uint32_t child(size_t tree, uint32_t branch, bool right) const {
    return roots_[tree] + 1 + 2 * branch + (right ? 1 : 0);
  }

  /// `walk_rows` for one tree.
  void walk_tree(size_t tree, int steps, const KeyGroups& groups, const uint32_t* entries,
                 const uint8_t* exits, uint32_t* payloads) const;
  /// Gives one row's payload for every tree, and for as many more as fill the last pack.
  void walk_row(const uint32_t* keys, uint32_t* payloads) const;

 private:
  struct Pack {
    size_t first_slot;
    int height;
  };

  template <class Index>
  void fill(const Forest& forest, const ForestKeys& keys, size_t count, LeafPayload payload);

  std::variant<std::vector<TreeSlot<uint16_t>>, std::vector<TreeSlot<uint32_t>>> slots_;
  std::vector<Pack> packs_;
  std::vector<uint32_t> roots_;
};

}  // namespace sardonyx::cpu

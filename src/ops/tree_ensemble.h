#pragma once

// Decision trees with one kind of test: is a feature above a threshold? Every other comparison, and set
// membership, is spelled with that one, so that a kernel has a single inner loop.

#include <memory>
#include <span>
#include <vector>

#include "ir/builder.h"

namespace sardonyx {

/// Branches may share children, but must not form a cycle.
struct Forest {
  /// A branch's index or, if negative, the complement of a leaf's.
  using Link = int32_t;

  struct Branch {
    /// A number goes right unless it is at most this, so NaN here sends every number right.
    double threshold = 0;
    uint32_t feature : 31 = 0;
    uint32_t missing_right : 1 = 0;  ///< Where NaN goes.
    Link left = 0;
    Link right = 0;
    int32_t height = 0;  ///< The most tests from here to a leaf, this one included.
  };

  /// In the order of ONNX's codes.
  enum class Comparison : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal };

  /// A test as models give it.
  struct Test {
    int64_t feature;
    Link if_true;
    Link if_false;
    bool missing_is_true;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  /// Leaf i casts the votes from `first_votes[i]` up to `first_votes[i + 1]`.
  std::vector<int32_t> first_votes;
  std::vector<int32_t> vote_targets;
  std::vector<double> vote_weights;
  int64_t targets = 0;
  int64_t features = 0;  ///< One more than the highest that is tested.

  /// These two write the branch at `index`, and append any more that the test needs.
  void set_comparison(size_t index, const Test& test, Comparison comparison, double value);
  void set_membership(size_t index, const Test& test, std::span<const double> members);
  /// Sets the heights, once every link is in range. Throws if there is a cycle.
  void finish();

  int32_t height(Link link) const { return link < 0 ? 0 : branches[static_cast<size_t>(link)].height; }
  size_t leaf_count() const { return first_votes.size() - 1; }
};

/// [rows, features] of float32 or float64 to [rows, targets]: the votes of the leaves that each row reaches,
/// combined in the order of the trees. A target without a vote gets zero.
struct TreeEnsemble {
  enum class Combine : uint8_t { kSum, kMin, kMax };

  static const OpDef def;
  std::shared_ptr<const Forest> forest;
  Combine combine = Combine::kSum;

  std::string describe() const { return "trees=" + std::to_string(forest->roots.size()); }
  bool operator==(const TreeEnsemble&) const = default;
};

}  // namespace sardonyx

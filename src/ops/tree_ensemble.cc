#include "ops/tree_ensemble.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/infer.h"

namespace sardonyx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The threshold that sends `value` itself right.
double just_below(double value) {
  return value == -kInfinity ? std::numeric_limits<double>::quiet_NaN() : std::nextafter(value, -kInfinity);
}

Forest::Branch make_branch(const Forest::Test& test, double threshold, bool true_is_right) {
  require(test.feature >= 0 && test.feature < INT32_MAX, "a branch tests the feature {}", test.feature);
  return {.threshold = threshold,
          .feature = static_cast<uint32_t>(test.feature),
          .missing_right = test.missing_is_true == true_is_right,
          .left = true_is_right ? test.if_false : test.if_true,
          .right = true_is_right ? test.if_true : test.if_false};
}

/// A binary search for the stretch of the number line, from `first` to `last`, that holds the feature.
/// Stretch i ends at `bounds[i]`, and the odd ones are members.
Forest::Branch search(Forest& forest, const Forest::Test& test, std::span<const double> bounds, size_t first,
                      size_t last) {
  const auto link = [&](size_t from, size_t to) {
    if (from == to) return from % 2 == 1 ? test.if_true : test.if_false;
    const Forest::Branch child = search(forest, test, bounds, from, to);
    forest.branches.push_back(child);
    return static_cast<Forest::Link>(forest.branches.size() - 1);
  };
  const size_t middle = (first + last) / 2;
  Forest::Branch branch = make_branch(test, bounds[middle], true);
  branch.missing_right = test.missing_is_true && middle == 0;  // NaN is led to stretch 0 or 1
  branch.left = link(first, middle);
  branch.right = link(middle + 1, last);
  return branch;
}

void infer_tree_ensemble(Infer& s) {
  const Forest& forest = *s.attrs<TreeEnsemble>().forest;
  const Type& x = s.in(0);
  require((x.dtype == DType::kFloat32 || x.dtype == DType::kFloat64) && x.rank() == 2,
          "expected a matrix of features, got {}", x);
  require(!x.dim(1).known() || x.dim(1).value() >= forest.features,
          "the trees test {} features, but the input has only {}", forest.features, x.dim(1));
  s.add(x.dtype, {x.dim(0), forest.targets});
}

}  // namespace

const OpDef TreeEnsemble::def = {.name = "TreeEnsemble", .infer = infer_tree_ensemble};

void Forest::set_comparison(size_t index, const Test& test, Comparison comparison, double value) {
  if (comparison == Comparison::kUnequal) {
    set_membership(index, {test.feature, test.if_false, test.if_true, !test.missing_is_true}, {&value, 1});
  } else if (comparison == Comparison::kEqual || std::isnan(value)) {
    set_membership(index, test, {&value, 1});
  } else {
    const bool value_goes_right = comparison == Comparison::kBelow || comparison == Comparison::kAtLeast;
    const bool true_is_right = comparison == Comparison::kAtLeast || comparison == Comparison::kAbove;
    branches[index] = make_branch(test, value_goes_right ? just_below(value) : value, true_is_right);
  }
}

void Forest::set_membership(size_t index, const Test& test, std::span<const double> members) {
  std::vector<double> sorted(members.begin(), members.end());
  std::erase_if(sorted, [](double member) { return std::isnan(member); });
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  std::vector<double> bounds;
  for (const double member : sorted) bounds.insert(bounds.end(), {just_below(member), member});
  const Branch branch =
      bounds.empty() ? make_branch(test, kInfinity, true) : search(*this, test, bounds, 0, bounds.size());
  branches[index] = branch;
}

void Forest::finish() {
  constexpr int32_t kOnPath = -1;
  std::vector<Link> path;
  const auto enter_if_new = [&](Link link) {
    if (link < 0 || height(link) > 0) return false;
    require(height(link) != kOnPath, "the branches of a tree form a cycle");
    branches[static_cast<size_t>(link)].height = kOnPath;
    path.push_back(link);
    return true;
  };
  for (const Link root : roots) {
    enter_if_new(root);
    while (!path.empty()) {
      Branch& branch = branches[static_cast<size_t>(path.back())];
      if (enter_if_new(branch.left) || enter_if_new(branch.right)) continue;
      branch.height = 1 + std::max(height(branch.left), height(branch.right));
      features = std::max<int64_t>(features, int64_t{branch.feature} + 1);
      path.pop_back();
    }
  }
}

}  // namespace sardonyx

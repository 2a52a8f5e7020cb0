// TreeEnsemble, and the classifier and regressor that it replaces.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/scalar.h"
#include "onnx/import.h"
#include "onnx/ops/tabular.h"
#include "ops/elementwise.h"
#include "ops/tree_ensemble.h"

namespace sardonyx::onnx {
namespace {

using Link = Forest::Link;
using Comparison = Forest::Comparison;

/// In the order of ONNX's codes.
enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };

/// The mode after the comparisons: LEAF in the old operators, and BRANCH_MEMBER in the new one.
constexpr int64_t kOtherMode = 6;

void require_count(std::string_view name, size_t actual, size_t expected) {
  require(actual == expected, "its attribute '{}' has {} entries, but must have {}", name, actual, expected);
}

/// Forests are large, so their lists are narrowed as they are read.
template <class Int = int32_t>
std::vector<Int> narrow_list(const Import& n, std::string_view name, std::optional<size_t> count = {}) {
  const Shape wide = n.ints_attr(name);
  if (count) require_count(name, wide.size(), *count);
  require(wide.size() < INT32_MAX / 4, "its attribute '{}' is too long", name);
  require(std::ranges::all_of(wide, [](int64_t value) { return value == static_cast<Int>(value); }),
          "its attribute '{}' has a number that is out of range", name);
  return {wide.begin(), wide.end()};
}

std::vector<int8_t> missing_flags(const Import& n, size_t count) {
  constexpr std::string_view kName = "nodes_missing_value_tracks_true";
  std::vector<int8_t> flags = narrow_list<int8_t>(n, kName);
  if (flags.empty()) flags.resize(count);
  require_count(kName, flags.size(), count);
  return flags;
}

/// Empty if it is absent.
Tensor tensor_or_empty(const Import& n, std::string_view name) {
  const auto constant = n.tensor_attr(name);
  return constant != nullptr ? constant->tensor().reshaped({constant->size()}) : Tensor(DType::kFloat32, {0});
}

/// A list of floats, or the tensor that may stand for it.
Tensor numbers(const Import& n, const std::string& name) {
  const Tensor tensor = tensor_or_empty(n, name + "_as_tensor");
  return tensor.size() > 0 ? tensor : floats_tensor(n, name);
}

double number_at(const Tensor& tensor, size_t index) {
  if (tensor.dtype() == DType::kFloat32) return static_cast<const float*>(tensor.data())[index];
  return load_double(tensor, static_cast<int64_t>(index));
}

int32_t checked_target(const Forest& forest, int32_t target) {
  require(target >= 0 && target < forest.targets, "a leaf votes for the target {}, but there are {}", target,
          forest.targets);
  return target;
}

/// Finds the old operators' nodes by tree and id.
class NodeIndex {
 public:
  NodeIndex(std::vector<int32_t> trees, std::vector<int32_t> ids)
      : trees_(std::move(trees)), ids_(std::move(ids)) {
    // Converters list each tree in one run, with ids that count from zero. Anything else is sorted.
    bool regular = true;
    for (size_t node = 0; node < size(); ++node) {
      const bool starts = node == 0 || trees_[node] != trees_[node - 1];
      regular &=
          starts ? ids_[node] == 0 && trees_[node] == std::ssize(roots_) : ids_[node] - 1LL == ids_[node - 1];
      if (starts) roots_.push_back(node);
    }
    if (!regular) sort();
  }

  size_t size() const { return trees_.size(); }
  int32_t tree(size_t node) const { return trees_[node]; }
  /// Each tree's first node.
  std::span<const size_t> roots() const { return roots_; }

  size_t find(int32_t tree, int32_t id) const {
    size_t node = size();
    if (!sorted_.empty()) {
      const auto found =
          std::ranges::lower_bound(sorted_, std::pair(tree, id), {}, [&](size_t i) { return key(i); });
      if (found != sorted_.end()) node = *found;
    } else if (static_cast<size_t>(tree) < roots_.size() && id >= 0) {
      node = roots_[static_cast<size_t>(tree)] + static_cast<size_t>(id);
    }
    require(node < size() && key(node) == std::pair(tree, id), "tree {} has no node {}", tree, id);
    return node;
  }

 private:
  std::pair<int32_t, int32_t> key(size_t node) const { return {trees_[node], ids_[node]}; }

  void sort() {
    sorted_.resize(size());
    std::iota(sorted_.begin(), sorted_.end(), 0);
    std::ranges::sort(sorted_, {}, [&](size_t node) { return key(node); });
    roots_ = {sorted_.front()};
    for (size_t i = 1; i < size(); ++i) {
      const size_t node = sorted_[i];
      require(key(node) != key(sorted_[i - 1]), "tree {} has the node {} twice", trees_[node], ids_[node]);
      if (trees_[node] != trees_[sorted_[i - 1]]) roots_.push_back(node);
      roots_.back() = std::min(roots_.back(), node);
    }
  }

  std::vector<int32_t> trees_;
  std::vector<int32_t> ids_;
  std::vector<size_t> roots_;
  std::vector<size_t> sorted_;
};

/// Returns what each node has become.
std::vector<Link> read_nodes(const Import& n, const NodeIndex& index, Forest& forest) {
  std::vector<uint8_t> modes;
  std::vector<Link> links;
  links.reserve(index.size());
  Link branches = 0;
  Link leaves = 0;
  n.each_string("nodes_modes", [&](std::string_view name) {
    const size_t mode =
        name == "LEAF"
            ? kOtherMode
            : choose("nodes_modes", name,
                     {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"});
    modes.push_back(static_cast<uint8_t>(mode));
    links.push_back(mode == kOtherMode ? ~leaves++ : branches++);
  });
  require_count("nodes_modes", modes.size(), index.size());
  const auto features = narrow_list(n, "nodes_featureids", index.size());
  const auto if_true = narrow_list(n, "nodes_truenodeids", index.size());
  const auto if_false = narrow_list(n, "nodes_falsenodeids", index.size());
  const auto missing = missing_flags(n, index.size());
  const Tensor values = numbers(n, "nodes_values");
  require_count("nodes_values", static_cast<size_t>(values.size()), index.size());

  forest.branches.resize(static_cast<size_t>(branches));
  forest.first_votes.resize(static_cast<size_t>(leaves) + 1);
  for (size_t node = 0; node < index.size(); ++node) {
    if (links[node] < 0) continue;
    const auto child = [&](int32_t id) { return links[index.find(index.tree(node), id)]; };
    forest.set_comparison(static_cast<size_t>(links[node]),
                          {features[node], child(if_true[node]), child(if_false[node]), missing[node] != 0},
                          static_cast<Comparison>(modes[node]), number_at(values, node));
  }
  for (const size_t root : index.roots()) forest.roots.push_back(links[root]);
  return links;
}

/// Sorts the votes by leaf. Those of a branch can never be cast, and are left out.
void read_votes(const Import& n, const std::string& prefix, const NodeIndex& index,
                std::span<const Link> links, Forest& forest) {
  std::vector<Link> voters = narrow_list(n, prefix + "_nodeids");
  const auto trees = narrow_list(n, prefix + "_treeids", voters.size());
  const auto targets = narrow_list(n, prefix + "_ids", voters.size());
  const Tensor weights = numbers(n, prefix + "_weights");
  require_count(prefix + "_weights", static_cast<size_t>(weights.size()), voters.size());
  std::vector<int32_t>& ends = forest.first_votes;
  for (size_t vote = 0; vote < voters.size(); ++vote) {
    voters[vote] = links[index.find(trees[vote], voters[vote])];
    if (voters[vote] < 0) ++ends[static_cast<size_t>(~voters[vote])];
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  forest.vote_targets.resize(static_cast<size_t>(ends.back()));
  forest.vote_weights.resize(static_cast<size_t>(ends.back()));
  for (size_t vote = voters.size(); vote-- > 0;) {
    if (voters[vote] >= 0) continue;
    const auto place = static_cast<size_t>(--ends[static_cast<size_t>(~voters[vote])]);
    forest.vote_targets[place] = checked_target(forest, targets[vote]);
    forest.vote_weights[place] = number_at(weights, vote);
  }
}

Forest read_old_forest(const Import& n, const std::string& vote_prefix, int64_t targets) {
  Forest forest{.targets = targets};
  std::vector<int32_t> trees = narrow_list(n, "nodes_treeids");
  std::vector<int32_t> ids = narrow_list(n, "nodes_nodeids", trees.size());
  const NodeIndex index(std::move(trees), std::move(ids));
  read_votes(n, vote_prefix, index, read_nodes(n, index, forest), forest);
  return forest;
}

void read_leaves(const Import& n, Forest& forest) {
  forest.vote_targets = narrow_list(n, "leaf_targetids");
  const Tensor weights = tensor_or_empty(n, "leaf_weights");
  require_count("leaf_weights", static_cast<size_t>(weights.size()), forest.vote_targets.size());
  for (const int32_t target : forest.vote_targets) {
    checked_target(forest, target);
    forest.vote_weights.push_back(number_at(weights, forest.vote_weights.size()));
  }
  forest.first_votes.resize(forest.vote_targets.size() + 1);
  std::iota(forest.first_votes.begin(), forest.first_votes.end(), 0);
}

Forest read_new_forest(const Import& n) {
  Forest forest{.targets = n.int_attr("n_targets")};
  read_leaves(n, forest);
  const auto features = narrow_list(n, "nodes_featureids");
  const size_t count = features.size();
  const auto link = [&](int32_t index, bool leaf) {
    require(index >= 0 && static_cast<size_t>(index) < (leaf ? forest.leaf_count() : count),
            "there is no {} {}", leaf ? "leaf" : "node", index);
    return leaf ? ~index : index;
  };
  const auto children = [&](std::string_view indices, std::string_view leaf_flags) {
    std::vector<Link> links = narrow_list(n, indices, count);
    std::ranges::transform(links, narrow_list<int8_t>(n, leaf_flags, count), links.begin(), link);
    return links;
  };
  const auto if_true = children("nodes_truenodeids", "nodes_trueleafs");
  const auto if_false = children("nodes_falsenodeids", "nodes_falseleafs");
  const auto missing = missing_flags(n, count);
  const Tensor modes = tensor_or_empty(n, "nodes_modes");
  const Tensor splits = tensor_or_empty(n, "nodes_splits");
  const Tensor members = tensor_or_empty(n, "membership_values");
  require_count("nodes_modes", static_cast<size_t>(modes.size()), count);
  require_count("nodes_splits", static_cast<size_t>(splits.size()), count);

  forest.branches.resize(count);
  int64_t next_member = 0;
  for (size_t node = 0; node < count; ++node) {
    const Forest::Test test{features[node], if_true[node], if_false[node], missing[node] != 0};
    const int64_t mode = load_int(modes, static_cast<int64_t>(node));
    require(mode >= 0 && mode <= kOtherMode, "a node has the unknown mode {}", mode);
    if (mode != kOtherMode) {
      forest.set_comparison(node, test, static_cast<Comparison>(mode), number_at(splits, node));
      continue;
    }
    require(next_member < members.size(), "'membership_values' has no set for the node {}", node);
    std::vector<double> set;
    while (next_member < members.size() && (set.empty() || !std::isnan(set.back()))) {
      set.push_back(load_double(members, next_member++));
    }
    forest.set_membership(node, test, set);
  }
  for (const int32_t root : narrow_list(n, "tree_roots")) forest.roots.push_back(link(root, false));
  return forest;
}

Val votes(Val x, Forest forest, Aggregate aggregate) {
  require(forest.targets > 0 && forest.targets <= INT32_MAX, "there cannot be {} targets", forest.targets);
  forest.finish();
  const auto trees = static_cast<double>(std::max<size_t>(forest.roots.size(), 1));
  using enum TreeEnsemble::Combine;
  const auto combine = aggregate == Aggregate::kMin ? kMin : aggregate == Aggregate::kMax ? kMax : kSum;
  const Val result = x.builder().add(TreeEnsemble{std::make_shared<Forest>(std::move(forest)), combine}, {x});
  return aggregate == Aggregate::kAverage ? result / trees : result;
}

/// Integers become floats of the thresholds' width.
Val old_features(const Import& n) {
  const auto thresholds = n.tensor_attr("nodes_values_as_tensor");
  const bool wide =
      is_integer(n.input(0).dtype()) && thresholds != nullptr && thresholds->dtype() == DType::kFloat64;
  return feature_rows(wide ? cast(n.input(0), DType::kFloat64) : n.input(0));
}

Val plus_base(Val scores, const Tensor& base) {
  if (base.size() == 0) return scores;
  require(base.size() == 1 || scores.dim(1) == base.size(), "there are {} base values for {} targets",
          base.size(), scores.dim(1));
  return scores + cast(scores.builder().constant(base), scores.dtype());
}

Val import_regressor(Import& n) {
  using enum Aggregate;
  const Aggregate aggregate = std::array{
      kSum, kAverage, kMin, kMax}[choice_attr(n, "aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  const Val scores =
      votes(old_features(n), read_old_forest(n, "target", n.int_attr("n_targets", 1)), aggregate);
  return cast(transformed(plus_base(scores, numbers(n, "base_values")), transform_attr(n)), DType::kFloat32);
}

Vals import_classifier(Import& n) {
  const Tensor labels = strings_or_ints(n, "classlabels_strings", "classlabels_int64s");
  const Tensor base = numbers(n, "base_values");
  const Transform transform = transform_attr(n);
  Forest forest = read_old_forest(n, "class", labels.size());
  if (labels.size() != 2 || std::ranges::count(forest.vote_targets, 1) > 0) {
    const Val scores = plus_base(votes(old_features(n), std::move(forest), Aggregate::kSum), base);
    return {best_label(labels, scores), cast(transformed(scores, transform), DType::kFloat32)};
  }
  // Converters give a binary classifier one score, which is the second class's although it is filed under the
  // first. It is a probability in a random forest, and a margin in a boosted one.
  const bool probability = transform == Transform::kProbit ||
                           (transform == Transform::kNone &&
                            std::ranges::none_of(forest.vote_weights, [](double w) { return w < 0; }));
  forest.targets = 1;
  require(base.size() <= 2, "there are {} base values for 2 classes", base.size());
  Val score = votes(old_features(n), std::move(forest), Aggregate::kSum);
  if (base.size() > 0) score = score + load_double(base, 0);
  return {binary_label(labels, score, probability ? 0.5 : 0),
          cast(transformed(both_classes(score, probability ? 1 : 0), transform), DType::kFloat32)};
}

Val import_ensemble(Import& n) {
  const int64_t aggregate = n.int_attr("aggregate_function", 1);
  const int64_t transform = n.int_attr("post_transform", 0);
  require(aggregate >= 0 && aggregate <= static_cast<int>(Aggregate::kMax),
          "there is no aggregate function {}", aggregate);
  require(transform >= 0 && transform <= static_cast<int>(Transform::kProbit),
          "there is no post transform {}", transform);
  const Val scores = votes(feature_rows(n.input(0)), read_new_forest(n), static_cast<Aggregate>(aggregate));
  return cast(transformed(scores, static_cast<Transform>(transform)), n.input(0).dtype());
}

}  // namespace

Family tree_operators() {
  return {kMlDomain,
          {{"TreeEnsemble", import_ensemble},
           {"TreeEnsembleClassifier", import_classifier},
           {"TreeEnsembleRegressor", import_regressor}}};
}

}  // namespace sardonyx::onnx

// In a padded batch, attention's mask keeps the padding from reaching the other rows. If no output shows the
// padded rows either, as in a classifier, the row-wise nodes can work on the live rows alone:
//
//   rows = LiveRows(mask)
//   q, k, v = PackRows(x, rows) @ w
//   y = UnpackRows(PackedAttention(q, k, v, mask, rows) @ ..., rows)
//
// Which rows are live is decided from the mask's values on each run. If all are, packing copies nothing.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/live_rows.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/packed_attention.h"
#include "passes/dead_work.h"
#include "passes/named_axes.h"
#include "passes/passes.h"
#include "passes/row_wise.h"

namespace sardonyx {
namespace {

constexpr int64_t kMostSelectedRows = 8;

/// Self-attention in which only the mask hides keys.
bool is_masked_self_attention(const Node& node) {
  const auto* attention = node.op.as<Attention>();
  if (attention == nullptr || attention->before >= 0 || attention->after >= 0 ||
      std::ranges::count(attention->heads_first, true) > 0 || node.input(Attention::kKeyCounts) != nullptr ||
      node.output()->type.dtype != DType::kFloat32) {
    return false;
  }
  return node.input(Attention::kKeep) != nullptr ? attention->fill <= LiveRows::kShut
                                                 : node.input(Attention::kBias) != nullptr;
}

/// Finds the values whose padded rows nothing needs, walking up from the outputs.
class Analysis {
 public:
  Analysis(const Graph& graph, const Node& attention)
      : bias_(attention.input(Attention::kBias)),
        keep_(attention.input(Attention::kKeep)),
        sequences_(attention.input(Attention::kQuery)->type.dims[0]),
        length_(attention.input(Attention::kQuery)->type.dims[1]),
        spare_(graph.var_count()) {
    std::vector<Node*> nodes = graph.nodes();
    std::ranges::reverse(nodes);
    for (Node* node : nodes) {
      const Var* result = node->output();
      spare_[result->id()] =
          (is_batch(result) || is_own_attention(*node)) &&
          std::ranges::all_of(result->uses(), [&](const Use& use) { return skips_padding(use); });
      if (spare_[result->id()] && batch_inputs(*node)) packed_.push_back(node);
    }
    std::ranges::reverse(packed_);
    // Packing starts where it pays.
    packed_.erase(packed_.begin(),
                  std::ranges::find_if(packed_, [](const Node* node) { return node->op.is<MatMul>(); }));
  }

  /// The nodes that may work on packed rows, in order.
  const std::vector<Node*>& packed() const { return packed_; }
  /// Which of a node's inputs have the batch's rows, if it can work on packed ones.
  std::optional<SmallVector<bool>> batch_inputs(const Node& node) const {
    if (!has_rows_of_batch(node.output())) return std::nullopt;
    if (is_own_attention(node) && node.input(Attention::kOffsets) == nullptr)
      return SmallVector<bool>(3, true);
    if (node.op.def().reshapes && has_rows_of_batch(node.input(0)) &&
        all_known(std::span(node.output()->type.dims).subspan(2))) {
      return SmallVector<bool>(1, true);
    }
    if (!is_row_wise(node)) return std::nullopt;
    SmallVector<bool> has_rows;
    for (const int axis : row_axes(node, 1).value_or(Axes())) has_rows.push_back(axis != kWholeInput);
    return has_rows;
  }
  const LiveRows& always_live() const { return always_live_; }
  /// LiveRows' inputs after its sizes.
  std::vector<Var*> masks() const {
    std::vector<Var*> masks = {bias_, keep_};
    masks.insert(masks.end(), factors_.begin(), factors_.end());
    return masks;
  }

 private:
  bool is_batch(const Var* var) const {
    const Dims& dims = var->type.dims;
    return var->type.is_ranked_tensor() && dims.size() >= 3 && dims[0] == sequences_ && dims[1] == length_;
  }

  /// A mask could broadcast attention's result to a larger batch, but not if that is then given the batch's
  /// shape.
  bool has_rows_of_batch(const Var* var) const {
    if (is_batch(var) || produced_by<Attention>(var) == nullptr) return is_batch(var);
    return std::ranges::any_of(var->uses(), [&](const Use& use) {
      return !use.node->is_return() && use.node->op.def().reshapes && is_batch(use.node->output()) &&
             product(use.node->output()->type.dims) ==
                 sequences_ * length_ * var->type.dims[2] * var->type.dims[3];
    });
  }

  bool is_own_attention(const Node& node) const {
    return is_masked_self_attention(node) && node.input(Attention::kBias) == bias_ &&
           node.input(Attention::kKeep) == keep_ &&
           std::ranges::all_of(node.inputs().first(3), [&](const Var* input) { return is_batch(input); });
  }

  /// Each input has both of the batch's axes, as its first two, or neither.
  bool is_row_wise(const Node& node) const {
    const std::optional<Axes> first = row_axes(node, 0);
    const std::optional<Axes> second = row_axes(node, 1);
    if (!first || !second || !is_batch(node.output())) return false;
    for (size_t i = 0; i < first->size(); ++i) {
      const bool has_neither = (*second)[i] == kWholeInput && ((*first)[i] == kWholeInput || sequences_ == 1);
      if (!has_neither && ((*first)[i] != 0 || (*second)[i] != 1)) return false;
    }
    return true;
  }

  bool skips_padding(const Use& use) {
    const Node& node = *use.node;
    if (node.is_return()) return false;
    const bool result_is_spare = spare_[node.output()->id()];
    if (node.op.def().reads_only_shapes) return true;
    if (node.op.def().reshapes) return use.index == 0 && result_is_spare;
    if (is_own_attention(node))
      return use.index == Attention::kQuery ? result_is_spare : use.index <= Attention::kValue;
    if (result_is_spare && is_row_wise(node) && (*row_axes(node, 1))[use.index] == 1) return true;
    return (use.index == 0 && selects_ends(node)) || is_scaled_by_mask(use);
  }

  /// A Gather or Slice of the first or last few positions, which are then kept live.
  bool selects_ends(const Node& node) {
    const auto* gather = node.op.as<Gather>();
    const auto* slice = node.op.as<Slice>();
    Dims reach;
    if (gather != nullptr && gather->axis == 1 && node.input(1)->contents) {
      reach = *node.input(1)->contents;
    } else if (slice != nullptr && slice->axes == Axes{1} && slice->steps[0] > 0 && node.input(1)->contents &&
               node.input(2)->contents) {
      const Dim& start = node.input(1)->contents->front();
      const Dim& end = node.input(2)->contents->front();
      if (start.known() && start.value() < 0) reach = {start};
      if (start.provably_nonnegative() && end.known() && end.value() > 0) reach = {end - 1};
    }
    const auto is_near_an_end = [](const Dim& index) {
      return index.known() && index.value() >= -kMostSelectedRows && index.value() < kMostSelectedRows;
    };
    if (reach.empty() || !std::ranges::all_of(reach, is_near_an_end)) return false;
    for (const Dim& index : reach) {
      always_live_.leading = std::max(always_live_.leading, index.value() + 1);
      always_live_.trailing = std::max(always_live_.trailing, -index.value());
    }
    return true;
  }

  /// Mean pooling multiplies by the mask, made float. The rows where that is not zero are then kept live.
  bool is_scaled_by_mask(const Use& use) {
    const MathOp* math = math_of(use.node->output());
    if (math == nullptr || math->fn != Math::kMul) return false;
    Var* factor = use.node->input(1 - use.index);
    if (factor->type.dtype != DType::kFloat32 ||
        factor->type.rank() != use.node->input(use.index)->type.rank())
      return false;
    const Var* source = factor;
    while (source->producer() != nullptr && is_conversion(*source->producer()))
      source = source->producer()->input(0);
    if (source->producer() != nullptr || source->constant != nullptr) return false;
    factors_.push_back(factor);
    return true;
  }

  static bool is_conversion(const Node& node) {
    const MathOp* math = math_of(node.output());
    return node.op.def().reshapes || node.op.is<Expand>() || (math != nullptr && math->fn == Math::kCast);
  }

  Var* bias_;
  Var* keep_;
  Dim sequences_;
  Dim length_;
  std::vector<bool> spare_;  // for each Var: nothing needs its padded rows
  std::vector<Node*> packed_;
  LiveRows always_live_;
  std::vector<Var*> factors_;
};

/// The nodes from `start` on that `vars` depend on, in order, unless one of them is barred or cannot be
/// repeated.
std::optional<std::vector<Node*>> late_ancestors(const Graph& graph, const Node* start,
                                                 const std::vector<Var*>& vars,
                                                 const std::vector<Node*>& barred) {
  std::unordered_set<const Node*> needed;
  for (const Var* var : vars) needed.insert(var != nullptr ? var->producer() : nullptr);
  std::vector<Node*> ancestors;
  for (std::vector<Node*> nodes = graph.nodes(); nodes.back() != start; nodes.pop_back()) {
    if (!needed.contains(nodes.back())) continue;
    if (nodes.back()->op.def().random || nodes.back()->op.def().dynamic) return std::nullopt;
    ancestors.push_back(nodes.back());
    for (const Var* input : nodes.back()->inputs())
      needed.insert(input != nullptr ? input->producer() : nullptr);
  }
  if (std::ranges::any_of(barred, [&](const Node* node) { return needed.contains(node); }))
    return std::nullopt;
  std::ranges::reverse(ancestors);
  return ancestors;
}

/// Copies the nodes to the builder's place, and returns what `vars` have become.
Vals copy_nodes(Builder& builder, const std::vector<Node*>& nodes, const std::vector<Var*>& vars) {
  std::unordered_map<const Var*, Val> copies;
  const auto copied = [&](std::span<Var* const> originals) {
    Vals vals = builder.vals(originals);
    for (Val& val : vals) {
      if (const auto copy = copies.find(val.var()); copy != copies.end()) val = copy->second;
    }
    return vals;
  };
  for (const Node* node : nodes) {
    const Vals outputs = builder.add_all(*node, copied(node->inputs()));
    for (size_t i = 0; i < outputs.size(); ++i) copies[node->output(i)] = outputs[i];
  }
  return copied(vars);
}

/// A node that is to work on packed rows.
struct PackedNode {
  Node* node;
  SmallVector<bool> has_rows;  // for each input
  Shape row;                   // of a reshape's result
};

struct Packing {
  std::vector<PackedNode> nodes;
  LiveRows always_live;
  std::vector<Var*> masks;
};

std::optional<Packing> plan_packing(const Graph& graph) {
  const std::vector<Node*> nodes = graph.nodes();
  const auto first =
      std::ranges::find_if(nodes, [](const Node* node) { return is_masked_self_attention(*node); });
  if (first == nodes.end()) return std::nullopt;
  // The last one with that mask, as the first may have broadcast the batch against it.
  const auto last = std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node* node) {
    return is_masked_self_attention(*node) &&
           node->input(Attention::kBias) == (*first)->input(Attention::kBias) &&
           node->input(Attention::kKeep) == (*first)->input(Attention::kKeep);
  });
  const Analysis analysis(graph, **last);
  // Where only keys and values can be spared, the padded rows of an output are wanted and little is saved.
  const auto feeds_from_attention = [](const Node* node) {
    const Node* source = node->op.is<MatMul>() ? node->input(0)->producer() : nullptr;
    return source != nullptr && source->op.def().reshapes &&
           produced_by<Attention>(source->input(0)) != nullptr;
  };
  if (std::ranges::none_of(analysis.packed(), feeds_from_attention)) return std::nullopt;

  Packing packing{.always_live = analysis.always_live(), .masks = analysis.masks()};
  for (Node* node : analysis.packed()) {
    const Shape row =
        node->op.def().reshapes ? to_shape(std::span(node->output()->type.dims).subspan(2)) : Shape();
    packing.nodes.push_back({node, analysis.batch_inputs(*node).value_or(SmallVector<bool>()), row});
  }
  return packing;
}

/// The live rows of x. Its sizes were only assumed to be the batch's, so it is broadcast to them, or refused.
Val pack(Val x, Val rows, Val sizes) {
  Builder& builder = x.builder();
  if (produced_by<UnpackRows>(x.var()) != nullptr) return builder.val(x.var()->producer()->input(0));
  if (sizes.var()->contents != Dims{x.dim(0), x.dim(1)}) {
    const std::vector<Extent> batch = {builder.val(sizes.var()), shape_of(x, axis_range(2, x.rank()))};
    x = reshape(expand(x, batch), batch);
  }
  return builder.add(PackRows{}, {x, rows});
}

/// The node's result for the live rows, from inputs that are packed.
Val on_packed_rows(const PackedNode& packed, Vals inputs, Val rows, Val sizes) {
  Builder& builder = rows.builder();
  const Node& node = *packed.node;
  if (const auto* attention = node.op.as<Attention>()) {
    inputs.resize(PackedAttention::kRows);
    inputs.insert(inputs.end(), {rows, sizes});
    return builder.add(PackedAttention{*attention}, inputs);
  }
  if (!node.op.def().reshapes) return builder.add_all(node, inputs).front();
  return reshape(inputs[0], {1, shape_of(rows), builder.ints(packed.row)});
}

}  // namespace

void skip_padded_rows(Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), [](const Node* node) { return is_masked_self_attention(*node); }))
    return;
  std::optional<Packing> packing = plan_packing(graph);
  if (!packing) {
    // PyTorch's newer exporter reads each size from whichever input has an axis of that name.
    const NamedAxesAssumed assumed(graph);
    packing = plan_packing(graph);
  }
  if (!packing) return;

  // The masks are needed before the first packed node.
  std::vector<Node*> nodes;
  for (const PackedNode& packed : packing->nodes) nodes.push_back(packed.node);
  const auto ancestors = late_ancestors(graph, nodes.front(), packing->masks, nodes);
  if (!ancestors) return;
  Builder entry(graph, nodes.front());
  const Val sizes = shape_of(entry.val(nodes.front()->input(0)), {0, 1});
  Vals masks = copy_nodes(entry, *ancestors, packing->masks);
  masks.insert(masks.begin(), sizes);
  const Val rows = entry.add(packing->always_live, masks);

  for (const PackedNode& packed : packing->nodes) {
    Builder builder(graph, packed.node);
    Vals inputs = builder.vals(packed.node->inputs());
    for (size_t i = 0; i < packed.has_rows.size(); ++i) {
      if (packed.has_rows[i]) inputs[i] = pack(inputs[i], rows, sizes);
    }
    const Val result = on_packed_rows(packed, inputs, builder.val(rows.var()), sizes);
    graph.replace(packed.node->output(), builder.add(UnpackRows{}, {result, rows, sizes}).var());
  }
  merge_duplicates(graph);
}

}  // namespace sardonyx

// Each node whose input is a transpose is rebuilt on the untransposed input, with the transpose after it:
//
//   relu(T(conv(x)))  ->  T(relu(conv(x)))
//
// The next convolution's own transpose then cancels it. Walking the graph once, in order, carries the
// transposes through any run of such nodes. Where one is stopped, it stays, and its readers share it.

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "passes/passes.h"

namespace sardonyx {
namespace {

Axes mapped(const Axes& axes, const Axes& permutation) {
  Axes result;
  for (const int axis : axes) result.push_back(permutation[axis]);
  return result;
}

int long_axes(const Type& type) {
  return static_cast<int>(std::ranges::count_if(type.dims, [](const Dim& dim) { return dim != 1; }));
}

/// x = transpose(source, permutation).
struct Transposed {
  Val source;
  Axes permutation;
};

std::optional<Transposed> look_through(Val x) {
  const auto* transposed = produced_by<Transpose>(x.var());
  if (transposed == nullptr) return std::nullopt;
  return Transposed{x.builder().val(x.var()->producer()->input(0)), transposed->permutation};
}

/// transpose(x, permutation), merged with a transpose that makes x.
Val transpose_once(Val x, const Axes& permutation) {
  const std::optional<Transposed> inner = look_through(x);
  return inner ? transpose(inner->source, mapped(permutation, inner->permutation))
               : transpose(x, permutation);
}

/// Whether bringing x into another layout moves no data at run time.
bool is_free_to_transpose(Val x) { return x.is_constant() || long_axes(x.type()) <= 1; }

/// The permutation to rebuild a node of many operands under: one that as many of them have as lack. A
/// result that `leaves` the graph lacks it too.
std::optional<Axes> common_permutation(const Vals& operands, int rank, bool leaves) {
  for (const Val& candidate : operands) {
    const std::optional<Transposed> wanted = look_through(candidate);
    if (!wanted || candidate.rank() != rank) continue;
    int gain = leaves ? -1 : 0;
    bool all_free = true;
    for (const Val& operand : operands) {
      const auto* own = produced_by<Transpose>(operand.var());
      const bool cancels = own != nullptr && own->permutation == wanted->permutation;
      if (is_free_to_transpose(operand)) continue;
      gain += cancels ? 1 : -1;
      all_free = false;
    }
    if (all_free || gain >= 0) return wanted->permutation;
    if (operands.size() > 3) break;  // keeps a wide Concat linear
  }
  return std::nullopt;
}

Val sink_through_all(const Node& node, Builder& builder) {
  Vals operands = builder.vals(node.inputs());
  const int rank = node.output()->type.rank();
  const bool leaves =
      std::ranges::any_of(node.output()->uses(), [](const Use& use) { return use.node->is_return(); });
  const std::optional<Axes> permutation = common_permutation(operands, rank, leaves);
  if (!permutation) return {};
  for (Val& operand : operands) {
    const bool is_single = operand.type().known_size() == 1 && operand.rank() < rank;
    if (!is_single) operand = transpose_once(with_rank(operand, rank), inverse(*permutation));
  }
  const auto* joined = node.op.as<Concat>();
  return transpose(builder.add(joined != nullptr ? Concat{(*permutation)[joined->axis]} : node.op, operands),
                   *permutation);
}

/// A squeeze or an unsqueeze, as around a 1-D convolution or after a global pool.
Val sink_through_regroup(const Regroup& regroup, const Transposed& x) {
  // Each output axis follows its source axis. A new one goes just after the axis before it.
  std::vector<std::pair<int, int>> order;  // (source axis, output axis)
  for (const auto& [first, count] : regroup.runs) {
    if (count > 1) return {};
    const int before = order.empty() ? -1 : order.back().first;
    order.emplace_back(count == 1 ? x.permutation[first] : before, static_cast<int>(order.size()));
  }
  std::ranges::sort(order);
  Regroup moved;
  Axes outputs;
  for (const auto& [source, output] : order) {
    moved.runs.push_back({std::max(source, 0), regroup.runs[output].count});
    outputs.push_back(output);
  }
  return transpose(x.source.builder().add(moved, {x.source}), inverse(outputs));
}

/// A reshape that splits axes, or merges ones that are neighbours in the source too, as in a channel shuffle
/// or where an image becomes tokens.
Val sink_through_reshape(const Node& node, const Transposed& x) {
  const Dims& from = node.input(0)->type.dims;
  const Dims& to = node.output()->type.dims;
  Builder& builder = x.source.builder();
  if (!node.output()->type.ranked || from.empty()) return {};
  std::vector<std::pair<int, int>> order;  // (source axis, output axis)
  std::vector<Extent> sizes;
  Axes shuffle(from.size());
  size_t in = 0;
  while (order.size() < to.size()) {
    // The shortest runs of axes on both sides that hold as many elements.
    const size_t out = order.size();
    size_t taken = 0;
    size_t made = 0;
    for (size_t n = 1; made == 0 && in + n <= from.size(); ++n) {
      for (size_t m = 1; made == 0 && out + m <= to.size(); ++m) {
        if (product(std::span(from).subspan(in, n)) != product(std::span(to).subspan(out, m))) continue;
        taken = n;
        made = m;
      }
    }
    const Axes run(std::span(x.permutation).subspan(in, taken));
    const int first = made > 0 ? sorted(run)[0] : 0;
    const int last = first + static_cast<int>(taken);
    // Only the innermost axes may change places among themselves, which is a shuffle of channels.
    if (made == 0 || (last == std::ssize(from) ? sorted(run) : run) != axis_range(first, last)) return {};
    std::ranges::copy(run, shuffle.begin() + first);
    for (size_t axis = out; axis < out + made; ++axis) {
      order.emplace_back(first, static_cast<int>(axis));
      if (to[axis].known()) {
        sizes.emplace_back(to[axis].value());
      } else if (made == 1) {
        Val size = size_of(x.source, x.permutation[in]);
        for (size_t i = 1; i < taken; ++i) size = size * size_of(x.source, x.permutation[in + i]);
        sizes.emplace_back(size);
      } else {
        return {};
      }
    }
    in += taken;
  }
  if (in != from.size()) return {};
  std::ranges::sort(order);
  std::vector<Extent> shape;
  Axes outputs;
  for (const auto& [source, output] : order) {
    shape.push_back(sizes[output]);
    outputs.push_back(output);
  }
  return transpose(builder.add(Reshape{}, {transpose(x.source, shuffle), make_shape(builder, shape)}),
                   inverse(outputs));
}

/// The primitive for the untransposed input, if only its axes need to change.
std::optional<Op> with_axes_mapped(const Op& op, const Axes& permutation) {
  if (const auto* reduce = op.as<Reduce>())
    return Reduce{reduce->kind, sorted(mapped(reduce->axes, permutation))};
  if (const auto* slice = op.as<Slice>()) return Slice{mapped(slice->axes, permutation), slice->steps};
  if (const auto* pad = op.as<Pad>()) return Pad{mapped(pad->axes, permutation), pad->mode};
  if (op.is<Resize>()) {
    Resize resize = op.attrs<Resize>();
    resize.axes = mapped(resize.axes, permutation);
    return resize;
  }
  const auto* softmax = op.as<Softmax>();
  const int last = static_cast<int>(permutation.size()) - 1;
  if (softmax != nullptr && permutation[softmax->axis] == last) return Softmax{last, softmax->log};
  return std::nullopt;
}

Val sink_through_first(const Node& node, Builder& builder) {
  const std::optional<Transposed> x = look_through(builder.val(node.input(0)));
  if (!x) return {};
  if (const auto* outer = node.op.as<Transpose>())
    return transpose_once(builder.val(node.input(0)), outer->permutation);
  if (const auto* regroup = node.op.as<Regroup>()) return sink_through_regroup(*regroup, *x);
  if (node.op.is<Reshape>()) return sink_through_reshape(node, *x);
  const std::optional<Op> op = with_axes_mapped(node.op, x->permutation);
  if (!op) return {};
  Vals inputs = builder.vals(node.inputs());
  inputs.front() = x->source;
  return transpose(builder.add(*op, inputs), x->permutation);
}

/// Sizes can be read before the transpose, and then do not keep it alive.
void read_sizes_before_transposes(Graph& graph, Node& node) {
  Sizes sizes = node.op.attrs<Sizes>();
  for (Sizes::Pick& pick : sizes.picks) {
    const auto* moved = pick.input >= 0 ? produced_by<Transpose>(node.input(pick.input)) : nullptr;
    if (moved != nullptr) pick.number = moved->permutation[pick.number];
  }
  node.op = std::move(sizes);
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    Node* producer = node.input(i)->producer();
    if (producer == nullptr || !producer->op.is<Transpose>()) continue;
    graph.set_input(&node, i, producer->input(0));
    graph.erase_if_unused(producer);
  }
}

}  // namespace

void sink_transposes(Graph& graph) {
  const auto is_transposed = [](const Var* var) { return produced_by<Transpose>(var) != nullptr; };
  for (Node* node : graph.nodes()) {
    if (node->erased() || std::ranges::none_of(node->inputs(), is_transposed)) continue;
    if (node->op.is<Sizes>()) {
      read_sizes_before_transposes(graph, *node);
      continue;
    }
    Builder builder(graph, node);
    const bool many = node->op.is<Elementwise>() || node->op.is<Concat>() || node->op.is<Quantize>() ||
                      node->op.is<Dequantize>();
    const Val moved = many ? sink_through_all(*node, builder) : sink_through_first(*node, builder);
    if (moved) graph.replace(node->output(), moved.var());
    for (Node* added : builder.added()) graph.erase_if_unused(added);
  }
}

}  // namespace sardonyx

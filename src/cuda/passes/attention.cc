// Models slice, reshape and transpose a projection on its way to attention. Here those steps are followed on
// symbolic strides, so that the kernel can read the projection where it lies.

#include <algorithm>
#include <map>
#include <utility>

#include "base/scalar.h"
#include "cuda/codegen/code.h"
#include "cuda/ops/primitives.h"
#include "cuda/passes/passes.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace sardonyx::cuda {
namespace {

/// Evenly spaced elements.
struct Stretch {
  Dim size = 1;
  Dim stride;
};
/// An axis, innermost stretch first. One of size 1 has none, and one that merges unrelated axes has several.
using Axis = std::vector<Stretch>;

/// A tensor as it lies inside another.
struct View {
  std::vector<Axis> axes;
  Dim start;

  /// The axis as one stretch, if it is one.
  std::optional<Stretch> even(size_t axis) const {
    if (axes[axis].size() > 1) return std::nullopt;
    return axes[axis].empty() ? Stretch{} : axes[axis].front();
  }
};

std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  const Dim quotient = a == b ? 1 : floor_div(a, b);
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

std::optional<View> reshaped(const View& from, const Dims& dims) {
  Axis all;
  for (auto axis = from.axes.rbegin(); axis != from.axes.rend(); ++axis) {
    for (const Stretch& next : *axis) {
      if (!all.empty() && next.stride == all.back().size * all.back().stride) {
        all.back().size = all.back().size * next.size;
      } else {
        all.push_back(next);
      }
    }
  }
  View view{std::vector<Axis>(dims.size()), from.start};
  auto next = all.begin();
  for (size_t axis = dims.size(); axis-- > 0;) {
    for (Dim needed = dims[axis]; needed != 1;) {
      if (next == all.end()) return std::nullopt;
      if (const std::optional<Dim> still = exact_quotient(needed, next->size)) {
        view.axes[axis].push_back(*next++);
        needed = *still;
      } else if (const std::optional<Dim> left = exact_quotient(next->size, needed)) {
        view.axes[axis].push_back({needed, next->stride});
        *next = {*left, next->stride * std::exchange(needed, 1)};
      } else {
        return std::nullopt;
      }
    }
  }
  return next == all.end() ? std::optional(view) : std::nullopt;
}

bool is_view(const Node* node) {
  if (node == nullptr) return false;
  if (node->op.is<Slice>()) return node->input(1)->contents && node->input(2)->contents;
  if (node->op.is<Gather>()) return node->input(1)->constant != nullptr && node->input(1)->type.rank() == 0;
  return node->op.def().reshapes || node->op.is<Transpose>();
}

std::optional<View> seen_through(View view, const Node& node) {
  const Dims& from = node.input(0)->type.dims;
  const Dims& to = node.output()->type.dims;
  if (const auto* transpose = node.op.as<Transpose>()) {
    std::vector<Axis> axes;
    for (const int axis : transpose->permutation) axes.push_back(view.axes[axis]);
    view.axes = std::move(axes);
  } else if (const auto* slice = node.op.as<Slice>()) {
    for (size_t i = 0; i < slice->axes.size(); ++i) {
      const int axis = slice->axes[i];
      const std::optional<Stretch> stretch = view.even(axis);
      if (!stretch || slice->steps[i] != 1) return std::nullopt;
      const SliceRange range =
          slice_range(from[axis], (*node.input(1)->contents)[i], (*node.input(2)->contents)[i], 1);
      view.start = view.start + range.first * stretch->stride;
      view.axes[axis] = to[axis] == 1 ? Axis() : Axis{{to[axis], stretch->stride}};
    }
  } else if (const auto* gather = node.op.as<Gather>()) {
    const int64_t index = load_int(node.input(1)->constant->tensor(), 0);
    const std::optional<Stretch> stretch = view.even(gather->axis);
    if (!stretch || index < 0 || !provably_at_most(index, stretch->size - 1)) return std::nullopt;
    view.start = view.start + stretch->stride * index;
    view.axes.erase(view.axes.begin() + gather->axis);
  } else {
    return reshaped(view, to);
  }
  return view;
}

/// The var, and those that it is a view of, nearest first.
std::vector<Var*> lineage(Var* var) {
  std::vector<Var*> vars = {var};
  while (is_view(vars.back()->producer())) vars.push_back(vars.back()->producer()->input(0));
  return vars;
}

/// Where the first of `vars` lies in the last, if that is in each of its rows, and aligned for the kernel.
std::optional<FusedAttention::Columns> find_columns(std::span<Var* const> vars, bool heads_first) {
  const Dims& source = vars.back()->type.dims;
  if (source.size() < 3 || source.size() > 8) return std::nullopt;
  const Dim row = product(std::span(source).subspan(2));
  const Dims row_strides = {source[1] * row, row};
  std::optional<View> view = reshaped(View{{Axis{Stretch{product(source), 1}}}}, source);
  for (size_t i = vars.size() - 1; view && i-- > 0;) view = seen_through(*view, *vars[i]->producer());
  if (!view || !view->even(0) || !view->even(1) || !view->even(2) || !view->even(3)) return std::nullopt;

  const Stretch heads = *view->even(heads_first ? 1 : 2);
  const Stretch elements = *view->even(3);
  const auto aligned = [](const Dim& dim) { return dim.known() && dim.value() % 8 == 0; };
  if (elements.stride != 1 || !aligned(elements.size) || !heads.size.known() || !aligned(heads.stride) ||
      !aligned(view->start) || !aligned(row))
    return std::nullopt;
  const auto is_axis = [&](size_t axis, size_t of_source) {
    const Stretch stretch = *view->even(axis);
    return stretch.size == source[of_source] &&
           (stretch.size == 1 || stretch.stride == row_strides[of_source]);
  };
  for (const size_t batch : {0, 1}) {
    if (is_axis(0, batch) && is_axis(heads_first ? 2 : 1, 1 - batch))
      return {
          {batch == 1, view->start.value(), heads.stride.value(), heads.size.value(), elements.size.value()}};
  }
  return std::nullopt;
}

Val fuse(const Attention& attention, Vals inputs) {
  FusedAttention fused{attention};
  Builder& builder = inputs[0].builder();
  for (size_t i = 0; i < fused.columns.size(); ++i) {
    for (std::vector<Var*> vars = lineage(inputs[i].var()); vars.size() > 1 && !fused.columns.at(i);
         vars.pop_back()) {
      fused.columns.at(i) = find_columns(vars, attention.heads_first.at(i));
      if (fused.columns.at(i)) inputs[i] = builder.val(vars.back());
    }
  }
  return builder.add(fused, inputs);
}

bool suits_kernel(const Node& node, const Engine& engine) {
  const DType dtype = runs_on_halves(node, engine.options) ? DType::kFloat16 : DType::kFloat32;
  const auto size = [&](size_t input) -> const Dim& { return node.input(input)->type.dim(3); };
  const auto fits = [&](const Dim& dim) {
    return dim.known() && dim.value() > 0 && dim.value() <= 128 &&
           dim.value() * element_size(dtype) % 16 == 0;
  };
  return is_computable(node.input(0)->type.dtype) && fits(size(0)) && fits(size(1)) && fits(size(2)) &&
         std::cmp_less_equal(FusedAttention::shared_bytes(dtype, size(0).value(), size(2).value()),
                             engine.gpu.shared_bytes);
}

/// x times constant weights, plus a constant bias or none.
struct Projection {
  Var* result;
  Node* product;
  Var* bias = nullptr;

  static std::optional<Projection> making(Var* result) {
    Projection projection{result, result->producer()};
    if (const MathOp* math = math_of(result); math != nullptr && math->fn == Math::kAdd) {
      const size_t side = projection.product->input(0)->constant != nullptr ? 0 : 1;
      projection.bias = projection.product->input(side);
      const Var* sum = projection.product->input(1 - side);
      if (projection.bias->constant == nullptr || sum->uses().size() != 1 || sum->type.rank() == 0 ||
          projection.bias->type.dims != Dims{sum->type.dim(-1)}) {
        return std::nullopt;
      }
      projection.product = sum->producer();
    }
    const Node* node = projection.product;
    const bool fits = node != nullptr && node->op.is<MatMul>() && node->input(1)->constant != nullptr &&
                      node->input(1)->type.rank() == 2;
    return fits ? std::optional(projection) : std::nullopt;
  }

  bool joins(const Projection& other) const {
    return result != other.result && product->input(0) == other.product->input(0) &&
           product->op == other.product->op && (bias == nullptr) == (other.bias == nullptr);
  }
};

void join(Graph& graph, const std::vector<Projection>& group, Node* before) {
  Builder builder(graph, before);
  Vals weights;
  Vals biases;
  for (const Projection& projection : group) {
    weights.push_back(builder.val(projection.product->input(1)));
    if (projection.bias != nullptr) biases.push_back(builder.val(projection.bias));
  }
  const MatMul op = before->op.attrs<MatMul>();
  Val joint = builder.add(op, {builder.val(before->input(0)), concat(weights, op.transpose_b ? 0 : 1)});
  if (!biases.empty()) joint = joint + concat(biases, 0);
  Vals parts;
  int64_t start = 0;
  for (const Projection& projection : group) {
    const int64_t end = start + projection.result->type.dim(-1).value();
    parts.push_back(slice(joint, -1, std::exchange(start, end), end));
  }
  for (size_t i = 0; i < group.size(); ++i) graph.replace(group[i].result, parts[i].var());
}

}  // namespace

void join_projections(Graph& graph) {
  const std::vector<Node*> nodes = graph.nodes();
  std::map<const Node*, size_t> positions;
  for (const Node* node : nodes) positions.emplace(node, positions.size());
  for (const Node* node : nodes) {
    if (node->erased() || !node->op.is<Attention>()) continue;
    // The value's comes first, as in cross attention only the key's joins it.
    std::vector<Projection> group;
    for (const size_t input : {Attention::kValue, Attention::kKey, Attention::kQuery}) {
      const std::optional<Projection> projection = Projection::making(lineage(node->input(input)).back());
      if (projection && positions.contains(projection->product) &&
          std::ranges::all_of(group, [&](const Projection& member) { return member.joins(*projection); })) {
        group.push_back(*projection);
      }
    }
    if (group.size() > 1)
      join(graph, group,
           std::ranges::min(group, {}, [&](const Projection& p) { return positions[p.product]; }).product);
  }
}

void lower_attention(Graph& graph, const Engine& engine) {
  const Placement placement(graph);
  for (Node* node : graph.nodes()) {
    if (node->erased() || !node->op.is<Attention>() || placement.is_shape_arithmetic(*node)) continue;
    const auto& attention = node->op.attrs<Attention>();
    Builder builder(graph, node);
    Vals in = builder.vals(node->inputs());
    in.resize(Attention::kOffsets + 1);
    if (suits_kernel(*node, engine)) {
      graph.replace(node->output(), fuse(attention, in).var());
      continue;
    }
    // Scores are too large for halves.
    const DType dtype = in[0].dtype();
    for (Val& input : std::span(in).first(Attention::kKeep))
      input = input ? cast(input, DType::kFloat32) : input;
    const Val result =
        attention_by_stages(attention, {in[0], in[1], in[2], in[3], in[4], in[5], in[6]}).result;
    graph.replace(node->output(), cast(result, dtype).var());
  }
}

}  // namespace sardonyx::cuda

#include "passes/grow_caches.h"

#include <algorithm>
#include <optional>

#include "ops/attention.h"
#include "ops/cache.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"

namespace sardonyx {
namespace {

/// How a cache is made: a Concat, perhaps with a WriteWindow after it.
struct Growth {
  Node* concat;
  Node* write;
  int axis;
};

/// Whether all that reads the elements of `var`, and not only its shape, is what `accepts`.
template <class Accepts>
bool only_read_by(const Var* var, const Accepts& accepts) {
  return std::ranges::all_of(var->uses(), [&](const Use& use) {
    return (!use.node->is_return() && use.node->op.is<Sizes>()) || accepts(use);
  });
}

std::optional<Growth> find_growth(const Graph& graph, size_t output) {
  const Var* present = graph.outputs()[output];
  const auto* window = produced_by<WriteWindow>(present);
  Node* write = window != nullptr ? present->producer() : nullptr;
  const Var* joined = write != nullptr ? write->input(0) : present;
  const auto* join = produced_by<Concat>(joined);
  if (join == nullptr || joined->producer()->inputs().size() != 2) return {};
  const Growth growth{joined->producer(), write, join->axis};
  if (write != nullptr && (window->circular || window->axis != growth.axis || write->input(2) == nullptr ||
                           joined->uses().size() != 1)) {
    return {};
  }
  const Var* past = growth.concat->input(0);
  const bool private_past =
      past->producer() == nullptr && past->constant == nullptr && past->type.is_ranked_tensor() &&
      only_read_by(past, [&](const Use& use) { return use.node == growth.concat && use.index == 0; });
  const bool private_present = only_read_by(present, [&](const Use& use) {
    if (use.node->is_return()) return use.index == output;
    const auto* attention = use.node->op.as<Attention>();
    return attention != nullptr && (use.index == Attention::kKey || use.index == Attention::kValue) &&
           attention->length_axis(use.index) == growth.axis;
  });
  return private_past && private_present && is_float(past->type.dtype) ? std::optional(growth) : std::nullopt;
}

bool is_buffer(const Var* var) { return produced_by<GrowCache>(var) != nullptr; }

/// Without a buffer's spare room.
Val size_in_use(Builder& builder, Var* var, int axis) {
  const auto* grown = produced_by<GrowCache>(var);
  if (grown == nullptr) return size_of(builder.val(var), axis);
  const auto size = [&](size_t input) { return size_of(builder.val(var->producer()->input(input)), axis); };
  return axis == grown->axis ? size(GrowCache::kPast) + size(GrowCache::kFresh) : size(GrowCache::kPast);
}

/// Has a reader of buffers see only what is in use.
void hide_spare_room(Graph& graph, Node& node) {
  Builder builder(graph, &node);
  if (const auto* attention = node.op.as<Attention>()) {
    Vals inputs = builder.vals(node.inputs());
    const auto length = [&](size_t input) {
      return size_in_use(builder, node.input(input), attention->length_axis(input));
    };
    inputs.resize(Attention::kLengths);
    inputs.push_back(make_shape(builder, {length(Attention::kKey), length(Attention::kValue)}));
    graph.replace(node.output(), builder.add(*attention, inputs).var());
    return;
  }
  const auto& sizes = node.op.attrs<Sizes>();
  std::vector<Extent> parts;
  for (const auto [input, number] : sizes.picks) {
    parts.push_back(
        input < 0 ? Extent(number)
                  : size_in_use(builder, node.input(static_cast<size_t>(input)), static_cast<int>(number)));
  }
  const Val all = cast(make_shape(builder, parts), sizes.dtype);
  graph.replace(node.output(), (sizes.scalar ? squeeze(all, {0}) : all).var());
}

}  // namespace

std::vector<GrowingCache> grow_caches(Graph& graph) {
  std::vector<GrowingCache> caches;
  const size_t outputs = graph.outputs().size();
  for (size_t output = 0; output < outputs; ++output) {
    const std::optional<Growth> growth = find_growth(graph, output);
    if (!growth) continue;
    const auto [concat, write, axis] = *growth;
    Var* past = concat->input(0);
    Var* fresh = concat->input(1);
    const auto input = static_cast<size_t>(std::ranges::find(graph.inputs(), past) - graph.inputs().begin());
    Type type = past->type;
    type.dims[static_cast<size_t>(axis)] = Dim::unknown();
    Builder builder(graph, write != nullptr ? write : concat);
    Vals inputs = {builder.input(type, past->name + " buffer"), builder.val(past), builder.val(fresh)};
    if (write != nullptr)
      inputs.insert(inputs.end(), {builder.val(write->input(1)), builder.val(write->input(2))});
    const Vals grown = builder.add_all(GrowCache{axis}, inputs);
    graph.add_output(grown[1].var());
    graph.replace(graph.outputs()[output], grown[0].var());
    caches.push_back({input, output, axis});
  }
  for (Node* node : graph.nodes()) {
    if (!node->erased() && std::ranges::any_of(node->inputs(), is_buffer)) hide_spare_room(graph, *node);
  }
  return caches;
}

}  // namespace sardonyx

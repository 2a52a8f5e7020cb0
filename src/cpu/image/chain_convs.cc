// The ConvChain primitive, and the pass that makes it.

#include <algorithm>

#include "cpu/image/conv_chain.h"
#include "cpu/image/direct.h"
#include "cpu/image/passes.h"
#include "cpu/image/stage.h"
#include "ir/infer.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace sardonyx::cpu {
namespace {

void infer_chain(Infer& s) {
  const auto& chain = s.attrs<ConvChain>();
  Type image = s.in(0);
  require(image.rank() == 4, "expected images, got {}", image);
  if (chain.planar) std::rotate(image.dims.begin() + 1, image.dims.begin() + 2, image.dims.end());
  if (chain.gated) {
    const Type& gates = s.in(s.input_count() - 1);
    require(may_equal(product(gates.dims), image.dims[0] * image.dims[3]), "cannot scale {} by {}", image,
            gates);
  }
  std::vector<Facts> facts;
  for (size_t link = 0; link < chain.links.size(); ++link) {
    facts.assign(chain.links[link].input_count, {});
    SmallVector<const Facts*, 8> inputs;
    for (size_t i = 0; i < facts.size(); ++i) {
      const bool present = i == 0 || s.has(chain.input_of(link, i));
      if (present) facts[i].type = i == 0 ? image : s.in(chain.input_of(link, i));
      inputs.push_back(present ? &facts[i] : nullptr);
    }
    image = std::move(infer(chain.links[link].operation, inputs).front().type);
  }
  s.add(image);
  if (chain.means) s.add(image.dtype, {image.dims[0], 1, 1, image.dims[3]});
}

enum class Role : uint8_t { kNone, kStem, kPointwise, kDepthwise, kPool };

bool has_simple_epilogue(const Node& node) {
  const Type& result = node.output()->type;
  if (result.dtype != DType::kFloat32 || result.rank() != 4) return false;
  std::vector<const Facts*> inputs(node.inputs().begin(), node.inputs().end());
  Type bare;
  infer(node, inputs, &bare);
  return std::ranges::all_of(node.inputs().last(node.epilogue_input_count()), [&](const Var* operand) {
    const Dims& dims = operand->type.dims;
    const Dim size = product(dims);
    return dims == bare.dims || size == 1 || (size == dims.back() && size == bare.dims.back());
  });
}

Role role_of(const Node* node) {
  if (node == nullptr || node->is_return() || !(node->op.is<Conv>() || node->op.is<Pool>()))
    return Role::kNone;
  if (node->outputs().size() != 1 || node->input(0)->type.dtype != DType::kFloat32 ||
      !has_simple_epilogue(*node))
    return Role::kNone;
  const auto* conv = node->op.as<Conv>();
  if (conv == nullptr) return Role::kPool;
  const auto own = node->inputs().first(node->inputs().size() - node->epilogue_input_count());
  const auto is_fed = [](const Var* var) { return var != nullptr && var->constant == nullptr; };
  if (std::ranges::any_of(own.subspan(1), is_fed) || own[1]->constant->size() == 0) return Role::kNone;
  const Shape& weights = own[1]->constant->shape();
  if (is_depthwise(node->op, weights)) return Role::kDepthwise;
  if (conv->groups != 1) return Role::kNone;
  const Window plain = Window::plain(2);
  if (weights[2] * weights[3] == 1 && conv->window.strides == plain.strides &&
      conv->window.pads == plain.pads)
    return Role::kPointwise;
  return takes_planar(weights, conv->window, conv->groups) ? Role::kStem : Role::kNone;
}

/// The node that alone reads a node's result, as its image.
Node* only_reader(const Node& node) {
  const std::vector<Use>& uses = node.output()->uses();
  return uses.size() == 1 && uses.front().index == 0 ? uses.front().node : nullptr;
}

Node* find_mean(const Var& image) {
  const auto use = std::ranges::find_if(image.uses(), [](const Use& candidate) {
    const auto* reduce = candidate.node->is_return() ? nullptr : candidate.node->op.as<Reduce>();
    return reduce != nullptr && *reduce == Reduce{Reduce::Kind::kMean, {1, 2}} &&
           candidate.node->epilogue.empty();
  });
  return use != image.uses().end() ? use->node : nullptr;
}

/// If `product` has one use, and is an image times a factor for each of its channels: those two.
std::optional<std::array<Var*, 2>> find_gated_image(const Var& product) {
  const MathOp* math = math_of(&product);
  if (math == nullptr || math->fn != Math::kMul || product.uses().size() != 1) return {};
  const Dims& dims = product.type.dims;
  for (const size_t i : {0, 1}) {
    Var* image = product.producer()->input(i);
    Var* gates = product.producer()->input(1 - i);
    if (dims[1] != 1 && image->type.dims == dims && gates->type.dims == Dims{dims[0], 1, 1, dims[3]})
      return {{image, gates}};
  }
  return {};
}

void chain_from(Graph& graph, Node* first) {
  std::vector<Node*> members = {first};
  const Role head = role_of(first);
  if (head == Role::kNone || head == Role::kPool) return;
  Role last = head;
  const auto extend = [&](std::initializer_list<Role> roles) {
    Node* next = only_reader(*members.back());
    const Role role = role_of(next);
    if (std::ranges::count(roles, role) == 0) return;
    members.push_back(next);
    last = role;
  };
  if (last != Role::kDepthwise) extend({Role::kDepthwise, Role::kPool});
  if (last == Role::kDepthwise) extend({Role::kPointwise});

  ConvChain chain;
  std::vector<Var*> inputs = {first->input(0)};
  const auto* moved = produced_by<Transpose>(inputs[0]);
  chain.planar = head == Role::kStem && moved != nullptr && moved->permutation == Axes{0, 2, 3, 1};
  if (chain.planar) inputs[0] = inputs[0]->producer()->input(0);
  const bool is_narrow =
      head == Role::kPointwise && first->input(1)->constant->shape()[0] <= Direct::kMostGatedOutputs;
  const auto gated = is_narrow ? find_gated_image(*inputs[0]) : std::nullopt;
  chain.gated = gated.has_value();
  if (gated) inputs[0] = gated->front();
  Var* result = members.back()->output();
  Node* mean = last == Role::kDepthwise ? find_mean(*result) : nullptr;
  chain.means = mean != nullptr;
  if (members.size() == 1 && !chain.planar && !chain.gated && !chain.means) return;

  for (const Node* member : members) {
    chain.links.push_back({*member, member->inputs().size()});
    inputs.insert(inputs.end(), member->inputs().begin() + 1, member->inputs().end());
  }
  if (gated) inputs.push_back(gated->back());
  std::vector<Facts> outputs = {{.type = result->type}};
  if (chain.means) outputs.push_back({.type = mean->output()->type});
  const Node* node =
      graph.insert(members.back(), {.op = std::move(chain), .origin = first->origin}, inputs, outputs);
  if (mean != nullptr) graph.replace(mean->output(), node->output(1));
  graph.replace(result, node->output());
}

}  // namespace

const OpDef ConvChain::def = {.name = "ConvChain", .infer = infer_chain};

size_t ConvChain::input_of(size_t link, size_t index) const {
  for (size_t earlier = 0; earlier < link; ++earlier) index += links[earlier].input_count - 1;
  return index;
}

std::string ConvChain::describe() const {
  std::string result = planar ? "planar " : (gated ? "gated " : "");
  for (const Link& link : links) {
    result += (&link == &links.front() ? "" : " | ") + to_string(link.operation.op);
    if (!link.operation.epilogue.empty()) result += " then " + to_string(link.operation.epilogue);
  }
  return means ? result + " | mean" : result;
}

bool is_depthwise(const Op& op, const Shape& weights) {
  const auto* conv = op.as<Conv>();
  return conv != nullptr && conv->groups > 1 && conv->groups == weights[0] && weights[1] == 1;
}

void chain_convs(Graph& graph) {
  for (Node* node : graph.nodes()) {
    if (!node->erased()) chain_from(graph, node);
  }
}

}  // namespace sardonyx::cpu

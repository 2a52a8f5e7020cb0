#include "ops/gradient.h"

#include <algorithm>

#include "base/check.h"
#include "ops/backward.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace sardonyx {
namespace {

bool may_hold_floats(const Type& type) { return type.kind == Type::Kind::kUnknown || is_float(type.dtype); }

}  // namespace

void Tape::add(const Var* var, Val gradient) {
  Val& sum = gradients[var];
  sum = sum ? sum + gradient : gradient;
}

void Tape::run_back(const std::vector<Node*>& nodes) {
  std::vector<const Node*> on_the_way;
  for (const Node* node : nodes) {
    bool depends = false;
    for (size_t i = 0; i < node->inputs().size(); ++i) depends |= Grad(*this, *node).wants(i);
    if (!depends) continue;
    on_the_way.push_back(node);
    for (const Var* output : node->outputs()) {
      if (may_hold_floats(output->type)) active.insert(output);
    }
  }

  const std::string origin = builder.origin();
  for (; !on_the_way.empty(); on_the_way.pop_back()) {
    const Node& node = *on_the_way.back();
    const auto has_gradient = [&](const Var* output) {
      return active.contains(output) && gradients.contains(output);
    };
    if (std::ranges::none_of(node.outputs(), has_gradient)) continue;
    if (node.op.def().gradient == nullptr) {
      fail(ErrorCode::kNotImplemented, "{} has no gradient, but lies between a trainable weight and the loss",
           node.origin.empty() ? std::string(node.op.def().name) : node.origin);
    }
    builder.set_origin(node.origin.starts_with("the gradient of") ? node.origin
                                                                  : "the gradient of " + node.origin);
    Grad grad(*this, node);
    node.op.def().gradient(grad);
  }
  builder.set_origin(origin);
}

Vals differentiate(Builder& builder, const Vals& outputs, const Vals& seeds, const Vals& sources) {
  const std::vector<Node*> nodes = builder.graph().nodes();
  Tape tape{builder};
  for (const Val& source : sources) tape.active.insert(source.var());
  for (size_t i = 0; i < outputs.size(); ++i) tape.add(outputs[i].var(), seeds[i]);
  tape.run_back(nodes);
  Vals gradients;
  for (const Val& source : sources) gradients.push_back(tape.gradients[source.var()]);
  return gradients;
}

Val sum_to(Val gradient, Val like) {
  const int added = gradient.rank() - like.rank();
  Axes summed = axis_range(0, added);
  bool decided = true;
  for (int axis = 0; axis < like.rank(); ++axis) {
    if (like.dim(axis) == gradient.dim(added + axis)) continue;
    if (like.dim(axis) == 1) summed.push_back(added + axis);
    decided &= like.dim(axis).known();
  }
  const Val sum = squeeze(sum_keep(gradient, summed), axis_range(0, added));
  return decided ? sum : sum.builder().add(SumTo{}, {sum, shape_of(like)});
}

bool Grad::wants(size_t input) const {
  const OpDef& def = node_.op.def();
  return tape_.active.contains(node_.input(input)) && !def.reads_only_shapes && !def.shapes_output(input);
}

void Grad::add(size_t input, Val gradient) {
  if (wants(input)) tape_.add(node_.input(input), gradient);
}

void Grad::add_broadcast(size_t input, Val gradient) {
  if (wants(input)) add(input, sum_to(gradient, in(input)));
}

void Grad::update(size_t input, FunctionRef<Val(Val)> change) {
  if (!wants(input)) return;
  const Val changed = change(or_zeros(node_.input(input)));
  tape_.gradients[node_.input(input)] = changed;
}

void Grad::through(FunctionRef<Vals()> spell) {
  const auto before = static_cast<ptrdiff_t>(builder().added().size());
  const Vals outputs = spell();
  const std::vector<Node*> nodes(builder().added().begin() + before, builder().added().end());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (has_incoming(i)) tape_.add(outputs[i].var(), incoming(i));
  }
  tape_.run_back(nodes);
}

Val Grad::or_zeros(Var* var) const {
  const auto found = tape_.gradients.find(var);
  return found != tape_.gradients.end() ? found->second : full_like(builder().val(var), 0);
}

}  // namespace sardonyx

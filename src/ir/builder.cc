#include "ir/builder.h"

#include <algorithm>

#include "base/scalar.h"
#include "ir/infer.h"

namespace sardonyx {
namespace {

// Larger constants are folded after the rules have run, as a rule may absorb the node for nothing: MatMul
// takes a transposed weight as it is.
constexpr int64_t kMostFoldedAtOnce = 8192;

bool is_small(const Facts* facts) {
  return facts == nullptr || facts->type.known_size().value_or(INT64_MAX) <= kMostFoldedAtOnce;
}

bool is_constant(const Var* var) { return var == nullptr || var->constant != nullptr; }

}  // namespace

Builder& Val::builder() const {
  require(var_ != nullptr, "a required input is missing");
  return *builder_;
}

const Type& Val::type() const {
  require(var_ != nullptr, "a required input is missing");
  return var_->type;
}

std::optional<double> Val::number() const {
  if (!is_constant() || var_->constant->size() != 1) return std::nullopt;
  if (!is_float(dtype()) && !is_integer(dtype()) && dtype() != DType::kBool) return std::nullopt;
  return load_double(var_->constant->tensor(), 0);
}

Builder::Builder(Graph& graph, Node* before)
    : graph_(graph), before_(before), origin_(before != nullptr ? before->origin : "") {}

Vals Builder::vals(std::span<Var* const> vars) {
  Vals result;
  result.reserve(vars.size());
  for (Var* var : vars) result.push_back(val(var));
  return result;
}

Val Builder::constant(Tensor tensor) { return constant(std::make_shared<const Constant>(std::move(tensor))); }

Val Builder::scalar(DType dtype, double value) {
  Tensor tensor(dtype, {});
  store_double(dtype, tensor.data(), 0, value);
  return constant(std::move(tensor));
}

Val Builder::integer(int64_t value) { return constant(Tensor::of<int64_t>({}, std::span(&value, 1))); }

Val Builder::ints(const Shape& values) {
  return constant(Tensor::of<int64_t>({static_cast<int64_t>(values.size())}, std::span(values)));
}

Vals Builder::add_all(Operation operation, const Vals& inputs) {
  if (operation.origin.empty()) operation.origin = origin_;
  std::vector<Var*> vars(inputs.size());
  std::ranges::transform(inputs, vars.begin(), &Val::var);
  const std::vector<const Facts*> facts(vars.begin(), vars.end());
  std::vector<Facts> outputs = infer(operation, facts);

  const OpDef& def = operation.op.def();
  Facts& first = outputs.front();
  first.settle();
  if (outputs.size() == 1 && first.constant != nullptr) return {constant(first.constant)};
  if (def.reshapes && inputs.front().is_constant() &&
      first.type.known_size() == vars.front()->constant->size()) {
    return {constant(reshaped(vars.front()->constant, to_shape(first.type.dims)))};
  }
  if (!def.folds_late && std::ranges::all_of(vars, is_constant) && std::ranges::all_of(facts, is_small) &&
      (def.dynamic || std::ranges::all_of(outputs, [](const Facts& output) { return is_small(&output); }))) {
    Vals folded;
    for (auto& output : fold(graph_, operation, vars)) folded.push_back(constant(std::move(output)));
    if (!folded.empty()) return folded;
  }

  first.constant = nullptr;
  added_.push_back(graph_.insert(before_, std::move(operation), vars, std::move(outputs)));
  return vals(added_.back()->outputs());
}

std::vector<std::shared_ptr<const Constant>> fold(const Graph& graph, const Operation& operation,
                                                  std::span<Var* const> inputs) {
  if (graph.evaluator() == nullptr || operation.op.def().random || !operation.bodies.empty() ||
      !std::ranges::all_of(inputs, is_constant)) {
    return {};
  }
  std::vector<Tensor> tensors;
  for (const Var* input : inputs) tensors.push_back(input != nullptr ? input->constant->tensor() : Tensor());
  std::vector<std::shared_ptr<const Constant>> outputs;
  try {
    for (Tensor& output : graph.evaluator()(operation, tensors)) {
      outputs.push_back(std::make_shared<const Constant>(std::move(output)));
    }
  } catch (const Error&) {
    return {};
  }
  return outputs;
}

}  // namespace sardonyx

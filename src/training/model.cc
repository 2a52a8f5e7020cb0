#include "training/model.h"

#include <fnmatch.h>

#include <algorithm>
#include <unordered_map>

#include "base/memory.h"
#include "base/narrow_float.h"
#include "cpu/backend.h"
#include "onnx/operators.h"
#include "onnx/reader.h"
#include "onnx/scope.h"
#include "onnx/training.h"
#include "onnx/writer.h"
#include "ops/elementwise.h"
#include "ops/random.h"
#include "passes/passes.h"
#include "training/checkpoint.h"

namespace sardonyx::training {
namespace {

std::set<std::string> choose_trainable(const onnx::GraphProto& graph,
                                       const std::vector<std::string>& patterns) {
  std::set<std::string> weights = onnx::find_weights(graph);
  require(!weights.empty() || !patterns.empty(), "the model has no float initializers that act as weights");
  if (patterns.empty()) return weights;
  std::set<std::string> chosen;
  for (const std::string& pattern : patterns) {
    bool matched = false;
    for (const auto& [name, value] : graph.initializers) {
      const bool is_named = name == pattern && is_float(value->dtype());
      if (!is_named && !(weights.contains(name) && fnmatch(pattern.c_str(), name.c_str(), 0) == 0)) continue;
      chosen.insert(name);
      matched = true;
    }
    require(matched, "the pattern '{}' matches none of the model's {} weights{}", pattern, weights.size(),
            weights.empty() ? "" : text(", such as '{}'", *weights.begin()));
  }
  return chosen;
}

Tensor converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  return cpu::evaluate({.op = Elementwise{{.fn = Math::kCast, .to = dtype}}}, {&tensor, 1}).front();
}

/// Makes each random node a function of the key, so that a step can be repeated.
void key_random_nodes(Graph& graph, Var* key) {
  uint64_t number = 0;
  for (Node* node : graph.nodes()) {
    const auto* uniform = node->op.as<Uniform>();
    if (uniform == nullptr) continue;
    Builder builder(graph, node);
    const Val keyed =
        builder.add(Uniform{uniform->dtype, ++number}, {builder.val(node->input(0)), builder.val(key)});
    graph.replace(node->output(), keyed.var());
  }
}

}  // namespace

TrainableModel::TrainableModel(FunctionRef<onnx::Storage()> open, const TrainerOptions& options) {
  onnx::Storage storage = open();
  onnx::Model model = onnx::read_model(storage);
  onnx::check_operators(model);
  onnx::inline_functions(model);
  onnx::link(model.graph);
  signature_ = onnx::signature_of(model);
  signature_.overridable_initializers.clear();
  onnx::untie_initializers(model.graph);

  const std::set<std::string> trained = choose_trainable(model.graph, options.trainable);
  inference_ = training_ = std::move(model.graph);
  onnx::set_inference_mode(inference_);
  std::vector<std::string> names(trained.begin(), trained.end());
  weight_count_ = names.size();
  for (const auto& [name, next] :
       onnx::set_training_mode(training_, options.freeze_batch_norm ? std::set<std::string>() : trained)) {
    require(!trained.contains(name), "'{}' is a running statistic, which cannot be trained", name);
    names.push_back(name);
    training_.outputs.push_back({.name = next});
  }
  take_variables(names);
  onnx::detach(training_);

  std::map<std::string, Tensor> emptied;
  for (const Variable& variable : variables_) {
    emptied[variable.name] = Tensor(variable.stored_as, {0});
    fingerprint_ = checksum(variable.name + to_string(variable.value.shape()), fingerprint_);
  }
  for (const onnx::NodeProto& node : inference_.nodes) fingerprint_ = checksum(node.op_type, fingerprint_);
  onnx::Storage again = open();
  skeleton_ = onnx::rewrite_model(again, emptied, onnx::Mode::kInference);
}

void TrainableModel::take_variables(const std::vector<std::string>& names) {
  std::unordered_map<std::string, std::shared_ptr<const Constant>> taken;
  for (const std::string& name : names) taken.emplace(name, nullptr);
  for (onnx::GraphProto* graph : {&inference_, &training_}) {
    std::erase_if(graph->initializers, [&](const onnx::Initializer& initializer) {
      const auto wanted = taken.find(initializer.name);
      if (wanted != taken.end()) wanted->second = initializer.value;
      return wanted != taken.end();
    });
  }
  WeightMemory memory;
  for (const std::string& name : names) {
    const Constant& constant = *taken.at(name);
    const std::shared_ptr<void> elements = memory.allocate(constant.byte_size());
    constant.read(0, constant.size(), elements.get());
    const Tensor stored(constant.dtype(), constant.shape(), elements.get(), elements);
    variables_.push_back({name, stored.dtype(),
                          is_narrow_float(stored.dtype()) ? converted(stored, DType::kFloat32) : stored});
  }
}

std::shared_ptr<Graph> TrainableModel::forward(bool for_training) const {
  auto graph = std::make_shared<Graph>(cpu::evaluate);
  Builder builder(*graph);
  onnx::Scope scope(builder);
  for (const ValueInfo& input : signature_.inputs)
    scope.define(input.name, builder.input(onnx::input_type(input), input.name));
  for (const Variable& variable : variables_) {
    scope.define(variable.name,
                 cast(builder.input(Type::of(variable.value), variable.name), variable.stored_as));
  }
  for (const Val& output : scope.import(for_training ? training_ : inference_))
    graph->add_output(output.var());
  if (for_training)
    key_random_nodes(*graph, graph->add_input(Type::tensor(DType::kInt64, {1}), "random key"));
  graph->prune();
  simplify(*graph);
  return graph;
}

std::string TrainableModel::serialize() const {
  std::map<std::string, Tensor> values;
  for (const Variable& variable : variables_)
    values[variable.name] = converted(variable.value, variable.stored_as);
  onnx::Storage storage(skeleton_, "");
  return onnx::rewrite_model(storage, values);
}

}  // namespace sardonyx::training

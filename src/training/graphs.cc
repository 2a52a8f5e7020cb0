#include "training/graphs.h"

#include "base/check.h"
#include "base/narrow_float.h"
#include "ir/copy.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/movement.h"

namespace sardonyx::training {
namespace {

/// A new graph that holds the forward pass and the loss, and has no outputs yet.
struct Draft {
  Draft(const TrainableModel& model, const Objective& objective, bool for_training) {
    const std::shared_ptr<Graph> forward = model.forward(for_training);
    graph = std::make_shared<Graph>(forward->evaluator());
    builder.emplace(*graph);
    Vals inputs;
    for (const Var* input : forward->inputs()) inputs.push_back(builder->input(input->type, input->name));
    const Vals outputs = copies_of(forward->outputs(), copy_graph(*builder, *forward, inputs));
    const auto first_variable = inputs.begin() + std::ssize(model.signature().inputs);
    variables.assign(first_variable, first_variable + std::ssize(model.variables()));
    weights.assign(first_variable, first_variable + static_cast<ptrdiff_t>(model.weight_count()));
    next_statistics.assign(outputs.begin() + std::ssize(model.signature().outputs), outputs.end());

    Val output = outputs[objective.output];
    require(output.type().is_ranked_tensor() && is_float(output.dtype()),
            "a loss needs floats of a rank that is known in advance, but the output '{}' is {}",
            model.signature().outputs[objective.output].name, output.type());
    if (is_narrow_float(output.dtype())) output = cast(output, DType::kFloat32);
    if (objective.loss.takes_labels())
      labels = builder->input(objective.loss.label_type(output.type()), "labels");
    builder->set_origin(labels ? "the labels" : "the loss");
    loss = objective.loss.build(output, labels);
    builder->set_origin("");
  }

  std::shared_ptr<Graph> finish(const Vals& outputs) const {
    for (const Val& output : outputs) graph->add_output(output.var());
    return graph;
  }

  std::shared_ptr<Graph> graph;
  std::optional<Builder> builder;
  Vals variables;
  Vals weights;
  Vals next_statistics;
  Val labels;
  Val loss;
};

}  // namespace

std::shared_ptr<Graph> evaluation_graph(const TrainableModel& model, const Objective& objective) {
  const Draft draft(model, objective, false);
  return draft.finish({draft.loss});
}

std::shared_ptr<Graph> gradient_graph(const TrainableModel& model, const Objective& objective) {
  const Draft draft(model, objective, true);
  Vals gradients =
      differentiate(draft.loss.builder(), {draft.loss}, {full_like(draft.loss, 1)}, draft.weights);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) gradients[i] = full_like(draft.weights[i], 0);
  }
  gradients.push_back(draft.loss);  // which checks the labels
  return draft.finish(gradients);
}

StepGraph step_graph(const TrainableModel& model, const Objective& objective, Update update,
                     bool accumulates) {
  const Draft draft(model, objective, true);
  Builder& builder = draft.loss.builder();
  // As the seed is no constant, no gradient can turn out to be a mere view of a weight that is being changed.
  const Val share = cast(builder.input(Type::tensor(DType::kFloat64, {}), "share"), draft.loss.dtype());
  const Val control =
      builder.input(Type::tensor(DType::kFloat64, {int64_t{Update::kControlSize}}), "control");
  const Vals gradients = differentiate(builder, {draft.loss}, {share}, draft.weights);

  StepGraph step{.labels = draft.labels ? draft.labels.type() : Type()};
  Vals operands = {draft.loss, control};
  Vals assignments;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) continue;
    step.reached.push_back(i);
    const Type& type = draft.weights[i].type();
    Vals moments(update.moment_count());
    for (Val& moment : moments) moment = builder.input(type);
    Val gradient = gradients[i];
    if (accumulates) {
      const Val so_far = builder.input(type);
      gradient = gradient + so_far;
      assignments.insert(
          assignments.end(),
          {so_far, where(gather(control, builder.integer(Update::kStep), 0) > 0, 0, gradient)});
    }
    operands.insert(operands.end(), {draft.weights[i], gradient});
    operands.insert(operands.end(), moments.begin(), moments.end());
  }
  require(!step.reached.empty(), "the loss depends on none of the trainable weights");
  for (size_t i = 0; i < draft.next_statistics.size(); ++i) {
    const Val statistic = draft.variables[draft.weights.size() + i];
    assignments.insert(assignments.end(), {statistic, cast(draft.next_statistics[i], statistic.dtype())});
  }
  operands.insert(operands.end(), assignments.begin(), assignments.end());
  update.weight_count = step.reached.size();
  step.graph = draft.finish({draft.loss, builder.add(update, operands)});
  return step;
}

}  // namespace sardonyx::training

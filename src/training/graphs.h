#pragma once

// The graphs that a trainer runs. Each takes the inputs of `TrainableModel::forward`, then the labels if the
// loss has any, and then what is noted here.

#include <memory>
#include <vector>

#include "ops/update.h"
#include "training/losses.h"
#include "training/model.h"

namespace sardonyx::training {

/// What is compared with what.
struct Objective {
  Loss loss;
  size_t output = 0;
};

/// It gives the loss, in inference mode.
std::shared_ptr<Graph> evaluation_graph(const TrainableModel& model, const Objective& objective);

/// It gives each weight's gradient, and then the loss.
std::shared_ptr<Graph> gradient_graph(const TrainableModel& model, const Objective& objective);

struct StepGraph {
  /// It also takes the share of this batch in a step, Update's control, and then the optimizer's state: for
  /// each of `reached`, the moments and, if it accumulates, the gradient so far. It gives the loss and the
  /// gradients' norm.
  std::shared_ptr<Graph> graph;
  /// The weights that the loss depends on. The others stay as they are.
  std::vector<size_t> reached;
  Type labels;
};
StepGraph step_graph(const TrainableModel& model, const Objective& objective, Update update,
                     bool accumulates);

}  // namespace sardonyx::training

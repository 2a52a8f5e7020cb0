#include "onnx/import.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace sardonyx::onnx {
namespace {

/// `scores` are [N, C, places...] and the labels [N, places...].
Val negative_log_likelihood(const Import& n, Val scores) {
  Builder& b = n.builder();
  require(is_integer(n.input(1).dtype()), "the labels must be integers, not {}", n.input(1).dtype());
  Val labels = cast(n.input(1), DType::kInt64);
  require(scores.rank() >= 2 && labels.rank() == scores.rank() - 1,
          "the labels must have the axes of {} except the classes, but are {}", scores.type(), labels.type());
  for (int axis = 0; axis < labels.rank(); ++axis) {
    unify(labels.dim(axis), scores.dim(axis == 0 ? 0 : axis + 1), "the sizes of the scores and the labels");
  }
  const Val ignored = n.has("ignore_index") ? equal(labels, b.integer(n.int_attr("ignore_index"))) : Val();
  if (ignored) labels = where(ignored, 0, labels);

  Val loss = -widen(squeeze(b.add(GatherElements{1}, {scores, unsqueeze(labels, {1})}), {1}));
  Val weights;
  if (n.has_input(2)) {
    weights = widen(gather(n.input(2), labels, 0));
    loss = loss * weights;
  }
  if (ignored) {
    weights = where(ignored, 0, weights ? weights : b.scalar(loss.dtype(), 1));
    loss = where(ignored, 0, loss);
  }

  const std::string reduction = n.string_attr("reduction", "mean");
  const Axes all = axis_range(0, loss.rank());
  if (reduction == "sum") {
    loss = squeeze(sum_keep(loss, all), all);
  } else if (reduction == "mean") {
    loss = squeeze(weights ? sum_keep(loss, all) / sum_keep(weights, all) : mean_keep(loss, all), all);
  } else {
    require(reduction == "none", "reduction must be none, sum or mean, not '{}'", reduction);
  }
  return cast(loss, n.input(0).dtype());
}

Vals import_cross_entropy(Import& n) {
  const Val log_probabilities = softmax(widen(n.input(0)), 1, true);
  return {negative_log_likelihood(n, log_probabilities), cast(log_probabilities, n.input(0).dtype())};
}

}  // namespace

Family loss_family() {
  return {kOnnxDomain,
          {
              {"NegativeLogLikelihoodLoss", [](Import& n) { return negative_log_likelihood(n, n.input(0)); }},
              {"SoftmaxCrossEntropyLoss", import_cross_entropy},
          }};
}

}  // namespace sardonyx::onnx

#include "training/losses.h"

#include <array>

#include "base/scalar.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace sardonyx::training {
namespace {

constexpr int64_t kIgnoredLabel = -100;

Val total(Reduce::Kind kind, Val x) {
  const Axes all = axis_range(0, x.rank());
  return squeeze(reduce(kind, x, all), all);
}

Val mean(Val x) { return total(Reduce::Kind::kMean, x); }

/// Broadcasting labels against an output would train on nonsense without a word.
Val shaped_like(Val labels, Val output) {
  const Val excess = shape_of(labels) - shape_of(output);
  const Val same = checked(labels, {excess, -excess},
                           text("they must have the shape {}, as the output has", output.dims()));
  return reshape(same, {shape_of(output)});
}

/// A model that ends in its activation is trained on what goes into that, which is exact and cannot overflow.
Val input_of(Val activated) { return activated.builder().val(activated.var()->producer()->input(0)); }

}  // namespace

Loss::Loss(const std::string& name, std::optional<int> class_axis) : class_axis_(class_axis) {
  constexpr std::array<std::string_view, 4> kNames = {"cross_entropy", "binary_cross_entropy", "mse", "l1"};
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (name == kNames.at(i)) kind_ = static_cast<Kind>(i);
  }
}

Type Loss::label_type(const Type& output) const {
  if (kind_ != Kind::kCrossEntropy) return Type::of_rank(output.dtype, output.dims.size());
  require(output.rank() > 0, "cross-entropy needs an output with an axis of classes, not {}", output);
  return Type::of_rank(DType::kInt64, output.dims.size() - 1);
}

Tensor Loss::convert(const Tensor& labels, const Type& type) const {
  require(static_cast<bool>(labels), "this loss needs labels");
  Shape shape = labels.shape();
  if (labels.rank() + 1 == type.rank() && kind_ != Kind::kCrossEntropy) shape.push_back(1);
  if (labels.rank() == type.rank() + 1 && shape.back() == 1) shape.pop_back();
  require(std::ssize(shape) == type.rank(), "the labels must have rank {}, but have the shape {}",
          type.rank(), labels.shape());
  require(kind_ != Kind::kCrossEntropy || is_integer(labels.dtype()),
          "cross-entropy takes class numbers as labels, which must be integers, not {}", labels.dtype());

  Tensor converted = labels.dtype() == type.dtype ? labels.reshaped(shape) : Tensor(type.dtype, shape);
  const bool is_checked = kind_ == Kind::kCrossEntropy || kind_ == Kind::kBinaryCrossEntropy;
  for (int64_t i = 0; (is_checked || labels.dtype() != type.dtype) && i < labels.size(); ++i) {
    const double label = load_double(labels, i);
    require(kind_ != Kind::kCrossEntropy || label >= 0 || label == kIgnoredLabel,
            "the label {} is out of range: classes start at 0", label);
    require(kind_ != Kind::kBinaryCrossEntropy || (label >= 0 && label <= 1),
            "the label {} is out of range: it must be from 0 to 1", label);
    if (labels.dtype() != type.dtype) store_double(type.dtype, converted.data(), i, label);
  }
  return converted;
}

Val Loss::cross_entropy(Val output, Val labels) const {
  const int axis = normalize_axis(class_axis_.value_or(output.rank() >= 4 ? 1 : -1), output.rank());
  const auto* activation = produced_by<Softmax>(output.var());
  const Val scores =
      move_axis(activation != nullptr && activation->axis == axis ? input_of(output) : output, axis, -1);
  const Val classes = shaped_like(unsqueeze(labels, {labels.rank()}), slice(scores, -1, 0, 1));
  const Val counted = ~equal(classes, kIgnoredLabel);
  const Val chosen = output.builder().add(GatherElements{labels.rank()},
                                          {softmax(scores, -1, true), where(counted, classes, 0)});
  return -total(Reduce::Kind::kSum, where(counted, chosen, 0)) /
         total(Reduce::Kind::kSum, cast(counted, output.dtype()));
}

Val Loss::build(Val output, Val labels) const {
  if (kind_ == Kind::kOwn) return mean(output);
  if (kind_ == Kind::kCrossEntropy) return cross_entropy(output, labels);
  labels = shaped_like(labels, output);
  if (kind_ == Kind::kSquared) return mean(pow(output - labels, 2));
  if (kind_ == Kind::kAbsolute) return mean(abs(output - labels));
  const MathOp* activation = math_of(output.var());
  const Val logits = activation != nullptr && activation->fn == Math::kSigmoid ? input_of(output) : output;
  return mean(apply(Math::kSoftplus, logits) - logits * labels);
}

}  // namespace sardonyx::training

#pragma once

#include <optional>
#include <string>

#include "ir/builder.h"

namespace sardonyx::training {

/// How a model's output is compared with labels. Each loss is a mean, as in PyTorch.
class Loss {
 public:
  /// An unknown name is taken for that of an output, which is then the loss itself.
  Loss(const std::string& name, std::optional<int> class_axis);

  bool takes_labels() const { return kind_ != Kind::kOwn; }
  /// The type of the labels for this output, with every size open.
  Type label_type(const Type& output) const;
  /// The user's labels as that type. Throws if they cannot be labels.
  Tensor convert(const Tensor& labels, const Type& type) const;
  /// A scalar. `labels` is absent if there are none.
  Val build(Val output, Val labels) const;

 private:
  enum class Kind : uint8_t { kCrossEntropy, kBinaryCrossEntropy, kSquared, kAbsolute, kOwn };

  Val cross_entropy(Val output, Val labels) const;

  Kind kind_ = Kind::kOwn;
  std::optional<int> class_axis_;
};

}  // namespace sardonyx::training

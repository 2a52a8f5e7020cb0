#pragma once

#include "ir/builder.h"

namespace sardonyx {

/// The end of a training step, and the one primitive that writes to its inputs. Those are state that lies
/// outside the arena, and it must be the last node to read them. Unless the loss and every gradient are
/// finite it throws and changes nothing. It gives the gradients' norm before clipping, as a double.
///
/// Its inputs are the loss and the control, then (weight, gradient, moments...) for each weight, then (state,
/// new value) for each other piece of state.
struct Update {
  enum class Optimizer : uint8_t { kSgd, kAdamW };
  enum Input : uint8_t { kLoss, kControl, kFirstWeight };
  /// The elements of the control, which are doubles. With a step of zero, only the other state changes.
  enum Control : uint8_t { kLearningRate, kStep, kControlSize };

  static const OpDef def;
  Optimizer optimizer = Optimizer::kAdamW;
  double beta1 = 0;  ///< SGD's momentum.
  double beta2 = 0;
  double epsilon = 0;
  double weight_decay = 0;
  double max_norm = 0;  ///< Zero for no clipping.
  size_t weight_count = 0;

  size_t moment_count() const { return optimizer == Optimizer::kAdamW ? 2 : 1; }
  size_t weight_input(size_t weight) const { return kFirstWeight + weight * (2 + moment_count()); }
  bool operator==(const Update&) const = default;
};

}  // namespace sardonyx

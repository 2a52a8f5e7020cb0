#pragma once

#include "ops/update.h"
#include "sardonyx/trainer.h"

namespace sardonyx::training {

/// The optimizer that the options ask for. Throws if any of them is out of range.
Update make_optimizer(const TrainerOptions& options);

/// What the learning rate is multiplied by, after so many steps.
double rate_factor(const TrainerOptions& options, int64_t steps);

}  // namespace sardonyx::training

#include "training/optimizer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/check.h"

namespace sardonyx::training {

Update make_optimizer(const TrainerOptions& options) {
  const bool is_sgd = options.optimizer == "sgd";
  require(is_sgd || options.optimizer == "adamw", "the optimizer must be 'adamw' or 'sgd', not '{}'",
          options.optimizer);
  const bool decays = options.schedule == "linear" || options.schedule == "cosine";
  require(decays || options.schedule == "constant",
          "the schedule must be 'constant', 'linear' or 'cosine', not '{}'", options.schedule);
  require(options.warmup_steps >= 0 && (!decays || options.total_steps > options.warmup_steps),
          "the {} schedule cannot have {} warm-up steps and {} total steps", options.schedule,
          options.warmup_steps, options.total_steps);
  require(options.accumulation_steps >= 1, "the accumulation steps cannot be {}", options.accumulation_steps);
  const auto below = [](double limit, const char* name, double value) {
    require(value >= 0 && value < limit, "the {} must be at least 0 and below {}, not {}", name, limit,
            value);
    return value;
  };
  below(HUGE_VAL, "learning rate", options.learning_rate);
  return {.optimizer = is_sgd ? Update::Optimizer::kSgd : Update::Optimizer::kAdamW,
          .beta1 = below(1, "momentum", options.momentum),
          .beta2 = below(1, "second beta", options.beta2),
          .epsilon = std::max(below(HUGE_VAL, "epsilon", options.epsilon),
                              1e-30),  // a zero gradient must not give 0 / 0
          .weight_decay = below(HUGE_VAL, "weight decay", options.weight_decay.value_or(is_sgd ? 0 : 0.01)),
          .max_norm = below(HUGE_VAL, "largest gradient norm", options.max_gradient_norm)};
}

double rate_factor(const TrainerOptions& options, int64_t steps) {
  const auto share = [](int64_t part, int64_t whole) {
    return std::min(1.0, static_cast<double>(part) / static_cast<double>(whole));
  };
  if (steps < options.warmup_steps) return share(steps + 1, options.warmup_steps);
  if (options.schedule == "constant") return 1;
  const double progress = share(steps - options.warmup_steps, options.total_steps - options.warmup_steps);
  return options.schedule == "linear" ? 1 - progress : (1 + std::cos(progress * std::numbers::pi)) / 2;
}

}  // namespace sardonyx::training

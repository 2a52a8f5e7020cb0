#pragma once

// Where several kernels can do a job, the first run of the step times them on its real operands. The winner
// is kept for every problem of about that size, in the cache too, so a new shape rarely sets off another
// search.

#include <functional>
#include <string>
#include <vector>

#include "cuda/engine.h"
#include "runtime/step.h"

namespace sardonyx::cuda {

/// Does the job, and must not write its inputs. A library returns false if it has no way to.
using Attempt = std::function<bool(const Call&)>;

inline Attempt always(Step step) {
  return [step = std::move(step)](const Call& call) { return step(call), true; };
}

struct Candidate {
  std::string name;
  /// Called during the bind, or not at all.
  std::function<Attempt()> make;
};

/// The fastest of the candidates for `problem` or, if that is empty, the first that works. If none works,
/// `last_resort` runs.
Step choose(Engine& engine, const std::string& problem, const std::vector<Candidate>& candidates,
            Step last_resort);

/// Sizes that round to the same value share their choices.
int64_t tuning_size(int64_t size);

}  // namespace sardonyx::cuda

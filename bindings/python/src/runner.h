#pragma once

#include <utility>
#include <vector>

#include "interrupt.h"
#include "sardonyx/session.h"
#include "values.h"

namespace sardonyx::python {

/// A session, called with Python's objects. The GIL guards its profile.
class Runner {
 public:
  explicit Runner(Session session) : session_(std::move(session)) {}

  const Session& session() const { return session_; }

  /// `names` is a sequence of output names; None or an empty one means all. Releases the GIL while it runs.
  nb::list run(nb::handle names, nb::handle feeds, const CancelFlag* cancel);

  void start_profiling() { profiling_ = true; }
  /// Stops profiling, and returns the steps of each run since the start.
  std::vector<std::vector<StepProfile>> end_profiling();

 private:
  std::vector<Value> read_feeds(nb::handle feeds, InputReader& reader) const;
  void execute(std::span<const Value> inputs, std::span<Value> outputs, const CancelFlag* cancel);

  Session session_;
  bool profiling_ = false;
  std::vector<std::vector<StepProfile>> profile_;
};

}  // namespace sardonyx::python

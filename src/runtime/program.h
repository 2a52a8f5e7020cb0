#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/backend.h"
#include "sardonyx/device.h"

namespace sardonyx {

struct GrowingCache;

/// A compiled graph. It never changes, and any number of threads may run it: each run borrows a context
/// with its own arena and plans.
class Program {
 public:
  /// Optimizes the graph in place, and reads and packs its weights. After that nothing needs the model's
  /// file. If it is `for_streams`, it may find caches.
  Program(std::shared_ptr<Graph> graph, Target target, bool for_streams = false);
  ~Program();

  /// The inputs must have the graph's input types, and `run.team` the target's number of threads. The outputs
  /// may share memory with the inputs, with constants and with each other: see `Value::unshare`.
  void run(Run& run, std::span<const Value> inputs, std::span<Value> outputs) const;
  /// The same, but it empties the inputs, so that a sequence that nothing else holds can grow in place.
  void run_consuming(Run& run, std::span<Value> inputs, std::span<Value> outputs) const;

  /// The outputs that a stream can have grow in place.
  std::span<const GrowingCache> caches() const;
  /// `run` with a buffer, or none, for each cache: see GrowCache. The caches' lengths follow the outputs.
  /// Those are on the host, unless there are `destinations`, one for each.
  void run_buffered(Run& run, std::span<const Value> inputs, std::span<const Value> buffers,
                    std::span<Value> outputs, std::span<const Destination> destinations = {}) const;

  const Graph& graph() const;
  /// The graph as text, with the place where each node runs.
  std::string describe() const;

 private:
  class Impl;
  std::unique_ptr<const Impl> impl_;
};

}  // namespace sardonyx

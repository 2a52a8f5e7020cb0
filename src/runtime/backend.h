#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/kernel.h"

namespace sardonyx {

struct Plan;

/// One context's ordered line of work on a device, and the memory that it works in.
class Queue {
 public:
  virtual ~Queue() = default;
  /// For a tensor that leaves a plan. It may outlive the queue.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  virtual std::shared_ptr<void> allocate_arena(size_t bytes) = 0;
  /// Each side is on the host or on this queue's device. A copy to the host is done when this returns.
  virtual void copy(void* to, Device to_device, const void* from, Device from_device, size_t bytes) = 0;
  /// Runs a plan by calling `steps`, or replays what that did before at the same `addresses`.
  virtual void execute(Plan& plan, std::span<void* const> addresses, FunctionRef<void()> steps) = 0;
  /// Waits for all work.
  virtual void finish() = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;
  /// ONNX Runtime's name for the provider.
  virtual std::string_view name() const = 0;
  virtual Device device() const = 0;
  /// Makes a graph runnable here and, if `optimize`, quick. Only a target's first back end is asked, after
  /// the passes that all share; what it does not support must stay runnable on the host.
  virtual void lower(Graph& graph, bool optimize) const = 0;
  virtual bool supports(const Node& node) const = 0;
  virtual Kernel prepare(Preparation& preparation) const = 0;
  virtual std::unique_ptr<Queue> make_queue() const = 0;
};

/// What a graph is compiled for.
struct Target {
  /// In order of preference. The last is the host's, and supports everything.
  std::vector<std::shared_ptr<const Backend>> backends;
  int threads = 1;
  bool optimize = true;

  const Backend& host() const { return *backends.back(); }
};

}  // namespace sardonyx

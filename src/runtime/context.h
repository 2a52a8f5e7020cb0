#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/arena.h"
#include "runtime/plan.h"
#include "sardonyx/device.h"

namespace sardonyx {

/// All that changes while a program runs: registers, arenas and plans. One run uses it at a time. Once it has
/// met a set of shapes, running them again allocates only the values that leave a stage.
class Context {
 public:
  Context(const Schedule& schedule, const Target& target);
  /// To be set before each run.
  Value& input(size_t index) { return registers_[index]; }
  void run(Run& run, std::span<Value> outputs, std::span<const Destination> destinations);

 private:
  /// One for each back end.
  struct Lane {
    Device device;
    std::unique_ptr<Queue> queue;
    Arena arena;
  };
  /// Most recently used first.
  using Plans = std::vector<std::unique_ptr<Plan>>;

  void run_dynamic(const Stage& stage, Run& run);
  void run_planned(const Stage& stage, Plans& plans, Run& run);
  Plan& find_plan(const Stage& stage, Plans& plans, bool profiling);
  void run_steps(const Plan& plan, Queue& queue, Run& run);
  Tensor export_value(const Plan::Export& value, Lane& lane) const;
  void note_destinations(std::span<const Destination> destinations);
  const Tensor* destination_of(const Stage& stage, const Plan& plan, size_t base) const;
  void deliver(std::span<Value> outputs, std::span<const Destination> destinations);
  Queue& queue_between(Device from, Device to);
  Value on_host(Value value);
  void end_run();

  const Schedule& schedule_;
  const Target& target_;
  std::vector<Lane> lanes_;
  std::vector<Plans> plans_;  // for each stage
  std::vector<Value> registers_;
  // Only in a run with destinations: its input tensors, and the registers that may be computed in the
  // caller's memory.
  std::vector<Tensor> borrowed_;
  std::vector<std::pair<size_t, const Tensor*>> direct_;

  // The current stage's, kept here for their capacity.
  std::vector<int64_t> key_;
  std::vector<std::byte*> bases_;
  std::vector<std::shared_ptr<void>> owners_;  // of the bases
  std::vector<void*> addresses_;
  std::vector<Value> arguments_;
  StringPool strings_;
};

}  // namespace sardonyx

#pragma once

// Compile: a back end turns each node into a Kernel, once for each model. Weights are packed here.

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "runtime/step.h"
#include "sardonyx/run_options.h"
#include "sardonyx/value.h"

namespace sardonyx {

struct Target;

/// What all the programs of one run share.
struct Run {
  Team& team;
  const RunOptions& options;

  void check_cancelled() const {
    if (options.cancel != nullptr && options.cancel->load(std::memory_order_relaxed)) [[unlikely]]
      fail(ErrorCode::kCancelled, "the run was cancelled");
  }
};

/// Concurrent runs share a kernel, and it outlives its steps. Exactly one member is set.
struct Kernel {
  std::function<Step(Binding&)> bind;
  /// For a dynamic primitive. The inputs are on the host, an absent one is none, and the kernel may move from
  /// them, but not write to their elements.
  std::function<void(Run& run, std::span<Value> inputs, std::span<Value> outputs)> run;
};

/// The reading and packing of a model's weights, gathered from all its nodes and then run in parallel.
class WeightLoader {
 public:
  /// Aligned memory, not zeroed, for what a kernel keeps.
  std::shared_ptr<void> allocate(size_t bytes) { return memory_.allocate(bytes); }
  /// Has `task(0)` to `task(count - 1)` run after this kernel's `prepare` returns, and before its first bind.
  /// Each should handle some hundred kilobytes, so that the threads share a large weight.
  void schedule(int64_t count, std::function<void(int64_t)> task);
  /// Has the constant brought into memory in the same way.
  void load(const std::shared_ptr<const Constant>& constant);
  /// A slot, empty at first, through which the nodes that use one constant share their own form of it. `form`
  /// tells different forms apart.
  std::shared_ptr<void>& shared_form(const std::shared_ptr<const Constant>& constant, std::string form);
  void run(Team& team);

 private:
  struct Job {
    int64_t end;  // of its tasks, counted over all jobs
    std::function<void(int64_t)> task;
  };
  struct Loading {
    std::shared_ptr<const Constant> constant;
    Tensor elements;
  };

  WeightMemory memory_;
  std::vector<Job> jobs_;
  std::vector<Loading> loading_;
  std::map<std::pair<std::shared_ptr<const Constant>, std::string>, std::shared_ptr<void>> forms_;
};

/// One node at compile time. Its sizes may be symbolic.
class Preparation {
 public:
  Preparation(const Operation& operation, std::span<const Facts* const> inputs, const Target& target,
              WeightLoader& weights)
      : operation_(operation),
        inputs_(inputs),
        target_(target),
        weights_(weights),
        consumed_(inputs.size()) {}

  const Operation& operation() const { return operation_; }
  template <class Attrs>
  const Attrs& attrs() const {
    return operation_.op.attrs<Attrs>();
  }
  /// With the epilogue's, which come last.
  size_t input_count() const { return inputs_.size(); }
  /// Whether the primitive's own input is there.
  bool has(size_t index) const {
    return index < inputs_.size() - operation_.epilogue_input_count() && inputs_[index] != nullptr;
  }
  const Type& in(size_t index) const { return inputs_[index]->type; }
  /// Null unless the input is a constant.
  const std::shared_ptr<const Constant>& constant(size_t index) const { return inputs_[index]->constant; }
  /// The kernel keeps its own form of this constant, so its steps get no address for it and it is not loaded.
  /// The kernel must not keep the Constant itself past its scheduled tasks.
  void consume(size_t index) { consumed_[index] = true; }
  bool consumed(size_t index) const { return consumed_[index]; }

  WeightLoader& weights() const { return weights_; }
  /// To compile bodies for. A kernel that needs it later keeps a copy.
  const Target& target() const { return target_; }

 private:
  const Operation& operation_;
  std::span<const Facts* const> inputs_;
  const Target& target_;
  WeightLoader& weights_;
  SmallVector<bool, 16> consumed_;
};

/// A row of a back end's table: how it runs one primitive.
class KernelEntry {
 public:
  using Prepare = Kernel (*)(Preparation&);
  using Bind = Step (*)(Binding&);
  using RunDynamic = void (*)(const Op& op, Run& run, std::span<Value> inputs, std::span<Value> outputs);

  /// For a kernel with state of its own, such as packed weights.
  KernelEntry(const OpDef& op, Prepare prepare) : op_(&op), prepare_(prepare) {}
  KernelEntry(const OpDef& op, Bind bind) : op_(&op), bind_(bind) {}
  KernelEntry(const OpDef& op, RunDynamic run) : op_(&op), run_(run) {}

  /// Fusion may give the nodes that `accepts` picks an epilogue, which the kernel then has to run.
  KernelEntry with_epilogue(bool (*accepts)(const Node&)) const {
    KernelEntry entry = *this;
    entry.accepts_epilogue_ = accepts;
    return entry;
  }

  const OpDef& op() const { return *op_; }
  bool accepts_epilogue(const Node& node) const {
    return accepts_epilogue_ != nullptr && accepts_epilogue_(node);
  }
  Kernel prepare(Preparation& preparation) const;

 private:
  const OpDef* op_;
  Prepare prepare_ = nullptr;
  Bind bind_ = nullptr;
  RunDynamic run_ = nullptr;
  bool (*accepts_epilogue_)(const Node&) = nullptr;
};

using KernelTable = std::vector<KernelEntry>;

}  // namespace sardonyx

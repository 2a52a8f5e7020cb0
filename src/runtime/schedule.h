#pragma once

// A program is a list of stages. In a planned stage every shape follows from the stage's inputs, so it binds
// as a whole and runs as a flat list of steps in one arena. A stage ends where a shape depends on computed
// data or where the device changes, and each dynamic node is a stage of its own. Most models are one stage.
// Values pass between stages in registers.

#include <vector>

#include "runtime/backend.h"

namespace sardonyx {

struct Stage {
  static constexpr int kAbsent = -1;

  /// A Var that the stage touches. The stage refers to it by its place in `locals`.
  struct Local {
    const Var* var = nullptr;
    bool addressed = false;  ///< A kernel reads its memory.
    Operand operand;         ///< Of a constant.
    Tensor constant;         ///< On the stage's device, if addressed.
  };

  struct Entry {
    const Node* node = nullptr;
    /// It is shape arithmetic: computed on the host during the bind, with no kernel or step.
    bool at_bind = false;
    SmallVector<int> inputs;
    SmallVector<bool, 16> addressed;  ///< For each input: its step gets an address.
    int first_output = 0;
    Kernel kernel;
  };

  struct Port {
    int local = 0;
    size_t reg = 0;
    bool keyed = false;     ///< An input whose elements a plan depends on.
    bool last_use = false;  ///< An input that no later stage or output needs.
  };

  size_t backend = 0;  ///< In the target's list.
  bool dynamic = false;
  std::vector<Local> locals;
  std::vector<Entry> entries;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct Schedule {
  /// A graph's output: a register, or else a constant.
  struct Result {
    const Var* var = nullptr;
    size_t reg = 0;
  };

  std::vector<Stage> stages;
  size_t register_count = 0;  ///< The first ones hold the graph's inputs.
  std::vector<Result> results;
};

/// For each Var's id, whether the host may compute it during a bind, wherever its node would otherwise run.
std::vector<bool> find_shape_arithmetic(const Graph& graph);

/// Places each node and cuts the stages. Kernels and constants are left for `prepare`.
Schedule make_schedule(const Graph& graph, const Target& target);

/// Gives each entry its kernel, and brings the constants that are read in place to their devices. It then
/// cuts the graph's constants loose from the model's file, and drops those that kernels have consumed.
void prepare(Schedule& schedule, Graph& graph, const Target& target);

/// For a catch block: throws the current error again, with the user's node in front.
[[noreturn]] void rethrow_from(const Operation& operation);

}  // namespace sardonyx

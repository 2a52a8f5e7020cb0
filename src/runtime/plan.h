#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/arena_marks.h"
#include "runtime/schedule.h"

namespace sardonyx {

/// A stage bound to the shapes of its inputs: steps, and where their operands lie. It belongs to one context.
struct Plan {
  /// An offset from one of a run's base addresses, which come in this order: null (for constants), the arena,
  /// the stage's inputs, and the allocations.
  struct Address {
    size_t base = 0;
    size_t offset = 0;
  };
  static constexpr size_t kArenaBase = 1;
  static constexpr size_t kFirstInputBase = 2;

  struct Item {
    Step step;
    const Node* node = nullptr;
    size_t first_operand = 0;  ///< In `operands`: its inputs, then its outputs.
    size_t scratch_offset = 0;
    const char* algorithm = "";
    double flops = 0;
    std::string shapes;  ///< Only in a plan bound for profiling.
  };

  /// One of the stage's outputs.
  struct Export {
    DType dtype = DType::kUndefined;
    Shape shape;
    Address address;
    /// It is not the whole of an allocation or an input, and must not keep something larger alive.
    bool copied = false;
    Tensor known;  ///< Set if it was computed during the bind.
  };

  /// The inputs' types and keyed elements that it was bound for.
  std::vector<int64_t> key;
  std::vector<Item> items;
  std::vector<Address> operands;
  /// The sizes of the buffers that leave the stage, and so are made anew for each run.
  std::vector<size_t> allocations;
  std::vector<Export> exports;
  /// The arena starts with each worker's scratch, which so stays in that worker's cache from step to step.
  size_t worker_stride = 0;
  size_t arena_bytes = 0;
  ArenaMarks marks;  ///< Only on the host, under AddressSanitizer.
  /// Values computed during the bind that steps read.
  std::vector<Tensor> held;
  /// For the queue's own use, such as a recording to replay.
  std::shared_ptr<void> attachment;
};

/// `inputs` are the stage's, with the keyed ones on the host.
std::unique_ptr<Plan> bind_stage(const Stage& stage, std::span<const Tensor* const> inputs,
                                 const Target& target, Queue& queue, bool profiling);

}  // namespace sardonyx

#pragma once

// Bind and run: a kernel sees one node with known shapes, decides all that it can, and returns a step that
// needs only addresses.
//
//   Step bind_negate(Binding& b) {
//     b.may_overwrite(0, 0);
//     return [count = b.out(0).size](const Call& call) { negate(call.in<float>(0), call.out<float>(0),
//     count); };
//   }

#include <cstddef>
#include <forward_list>
#include <functional>
#include <span>
#include <string>

#include "base/check.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "ir/graph.h"

namespace sardonyx {

class Queue;

/// Keeps the text of the strings that steps make, until the runtime has copied out those that are results.
class StringPool {
 public:
  /// Not thread-safe.
  StringRef keep(std::string text) { return &strings_.emplace_front(std::move(text)); }
  void clear() { strings_.clear(); }

 private:
  std::forward_list<std::string> strings_;
};

/// The addresses and threads of one step in one run. Operands are dense, aligned for their elements only, and
/// have no padding: never touch a byte past their end.
struct Call {
  void* const* inputs;  ///< Null for one that is absent, consumed, or among `OpDef::shape_inputs`.
  void* const* outputs;
  std::byte* shared_scratch;
  std::byte* workers_scratch;
  size_t worker_stride;
  Team& team;
  Queue& queue;
  StringPool& strings;

  template <class T = std::byte>
  const T* in(size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T = std::byte>
  T* out(size_t index) const {
    return static_cast<T*>(outputs[index]);
  }
  /// `offset` came from `Binding::scratch`.
  template <class T = std::byte>
  T* scratch(size_t offset) const {
    return reinterpret_cast<T*>(shared_scratch + offset);
  }
  /// `offset` came from `Binding::worker_scratch`.
  template <class T = std::byte>
  T* worker_scratch(int worker, size_t offset) const {
    return reinterpret_cast<T*>(workers_scratch + static_cast<size_t>(worker) * worker_stride + offset);
  }
};

/// It allocates nothing and takes no lock. It belongs to one context, so it never runs twice at once. It may
/// throw, as for an index out of range. An empty Step means that there is nothing to do.
using Step = std::function<void(const Call&)>;

/// An input or output, with its shape known.
struct Operand {
  DType dtype = DType::kUndefined;  ///< Undefined if absent.
  Shape shape;
  int64_t size = 0;
  const Tensor* value = nullptr;  ///< Its elements on the host, if known by now. Valid during the bind only.
  bool used = true;               ///< False for an output that nothing reads. It still has memory.

  static Operand of(const Type& type);
  int rank() const { return static_cast<int>(shape.size()); }
  /// A negative axis counts from the end.
  int64_t dim(int axis) const { return shape[static_cast<size_t>(axis < 0 ? axis + rank() : axis)]; }
  /// The product of the sizes from axis `first` up to but excluding `last`.
  int64_t size_between(int first, int last) const;
  size_t byte_size() const { return static_cast<size_t>(size) * element_size(dtype); }
};

/// One node at bind time. Its shape rule has accepted the shapes, and some output has elements; inputs may be
/// empty. Binding happens for each new shape, so it must take about a microsecond.
class Binding {
 public:
  /// An output's claim on an input's memory.
  struct Alias {
    size_t output;
    size_t input;
    size_t byte_offset;
    bool overwrites;
  };

  Binding(const Operation& operation, std::span<const Operand* const> inputs,
          std::span<const Operand* const> outputs, const Operand& bare, int threads)
      : operation_(operation), inputs_(inputs), outputs_(outputs), bare_(bare), threads_(threads) {}

  const Operation& operation() const { return operation_; }
  template <class Attrs>
  const Attrs& attrs() const {
    return operation_.op.attrs<Attrs>();
  }
  /// With the epilogue's, which come last.
  size_t input_count() const { return inputs_.size(); }
  size_t own_input_count() const { return inputs_.size() - operation_.epilogue_input_count(); }
  size_t output_count() const { return outputs_.size(); }
  /// Whether the primitive's own input is there.
  bool has(size_t index) const {
    return index < own_input_count() && inputs_[index]->dtype != DType::kUndefined;
  }
  const Operand& in(size_t index) const { return *inputs_[index]; }
  const Operand& out(size_t index) const { return *outputs_[index]; }
  /// The first output before the epilogue. That may change its dtype and, rarely, broadcast it to a larger
  /// shape.
  const Operand& bare_out() const { return bare_; }
  /// The elements of one of `OpDef::shape_inputs`.
  Shape ints(size_t index) const;
  /// The size of the run's Team. It may decide how work is split, but never the order of a sum.
  int threads() const { return threads_; }

  /// The output is a contiguous part of the input, and the step must not write it.
  void view(size_t output, size_t input, size_t byte_offset = 0) {
    aliases_.push_back({output, input, byte_offset, false});
  }
  /// The step is right even if the output starts at the input's address. The first such input that is of the
  /// output's size in bytes and that nothing else needs gives its memory.
  void may_overwrite(size_t output, size_t input) { aliases_.push_back({output, input, 0, true}); }
  /// Reserves aligned memory for the length of the step, and returns its offset.
  size_t scratch(size_t bytes) { return reserve(scratch_bytes_, bytes); }
  /// The same, once for each worker.
  size_t worker_scratch(size_t bytes) { return reserve(worker_scratch_bytes_, bytes); }
  /// For profiles. `algorithm` is a literal.
  void report(const char* algorithm, double flops = 0) {
    algorithm_ = algorithm;
    flops_ = flops;
  }

  std::span<const Alias> aliases() const { return aliases_; }
  size_t scratch_bytes() const { return scratch_bytes_; }
  size_t worker_scratch_bytes() const { return worker_scratch_bytes_; }
  const char* algorithm() const { return algorithm_; }
  double flops() const { return flops_; }

 private:
  static size_t reserve(size_t& total, size_t bytes);

  const Operation& operation_;
  std::span<const Operand* const> inputs_;
  std::span<const Operand* const> outputs_;
  const Operand& bare_;
  int threads_;
  SmallVector<Alias, 4> aliases_;
  size_t scratch_bytes_ = 0;
  size_t worker_scratch_bytes_ = 0;
  const char* algorithm_ = "";
  double flops_ = 0;
};

}  // namespace sardonyx

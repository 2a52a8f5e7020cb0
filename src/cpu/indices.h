#pragma once

// Indices are the user's data, so they are checked on every run, a block at a time, before anything is moved.

#include <cstddef>
#include <cstdint>

#include "runtime/step.h"

namespace sardonyx::cpu {

/// The positions that are worked out at once, on the stack.
inline constexpr int64_t kIndexBlock = 512;

/// An operand of int32 or int64.
struct Indices {
  DType dtype;
  const std::byte* data;

  /// Turns `count` indices, from `first` on, into positions on an axis of `size`. Negative ones count from
  /// the end. Throws if one is out of range.
  void resolve(int64_t first, int64_t count, int64_t size, int64_t* positions) const;
  int64_t position(int64_t index, int64_t size) const {
    int64_t result = 0;
    resolve(index, 1, size, &result);
    return result;
  }
};

/// Maps each slot of an index operand, which is one index or one tuple, to the slice of a tensor that it
/// addresses. Gathering and scattering share it.
class Addressing {
 public:
  /// As GatherElements and GatherND read their indices.
  static Addressing elements(const Operand& x, const Operand& indices, int axis);
  static Addressing tuples(const Operand& x, const Operand& indices, int batch_axes);

  int64_t slots() const { return slots_; }
  /// The elements in a slice.
  int64_t slice() const { return slice_; }
  /// Runs of this many slots never address the same slice as another run.
  int64_t separate_run() const { return separate_run_; }
  /// Numbers the slices of at most kIndexBlock slots. Throws if an index is out of range.
  void resolve(const std::byte* indices, int64_t first, int64_t count, int64_t* positions) const;

 private:
  struct Axis {
    int64_t size;
    int64_t stride;  // in slices
  };

  void add_place(Axis axis);
  void combine_tuples(const std::byte* indices, int64_t first, int64_t count, int64_t* positions) const;

  DType dtype_ = DType::kInt64;
  SmallVector<Axis> indexed_;  // one for each index of a slot
  SmallVector<Axis> places_;   // what a slot's own coordinates add
  int64_t slots_ = 0;
  int64_t slice_ = 1;
  int64_t separate_run_ = 0;
};

}  // namespace sardonyx::cpu

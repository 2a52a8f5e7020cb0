#pragma once

// The weights of an IntegerProduct in the form that its kernels read. Constant ones are packed as the model
// loads, and others at the start of each run.

#include <atomic>

#include "cpu/kernels/integer_gemm.h"
#include "ops/integer_product.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {

/// What turns a byte of this dtype into an unsigned one, 128 higher if it was signed.
inline uint8_t flip_of(DType dtype) { return dtype == DType::kInt8 ? 0x80 : 0; }

/// There is one matrix for each group of a convolution, or for each of a stack. Its depth goes by tap, and
/// then by channel. A packed weight is the original, made unsigned, less its column's base.
struct WeightLayout {
  WeightLayout(const IntegerProduct& op, DType dtype, const Shape& shape, bool signed_weights);

  /// Kept for each column.
  struct Column {
    int32_t base;
    uint32_t sum;  ///< Of the packed weights.
  };

  int64_t strips() const { return ceil_div(columns, kStripColumns); }
  size_t bytes() const { return static_cast<size_t>(checked_mul(matrices, matrix_bytes_)); }
  /// The panels from this column on, which must start one.
  const uint8_t* panels(const std::byte* packed, int64_t matrix, int64_t column) const {
    return reinterpret_cast<const uint8_t*>(packed) + panel_offset(matrix, column);
  }
  const Column* column_facts(const std::byte* packed, int64_t matrix) const {
    return reinterpret_cast<const Column*>(packed + panel_offset(matrix, padded_columns_));
  }

  /// Where a strip's first element lies in the original.
  int64_t source_offset(int64_t matrix, int64_t strip) const;
  size_t room_bytes() const { return static_cast<size_t>(checked_mul(kStripColumns, padded_depth(depth))); }
  /// Packs from the strip's first element, and raises `largest` to the greatest magnitude that it wrote.
  void pack_strip(const std::byte* source, int64_t matrix, int64_t strip, std::byte* room, std::byte* packed,
                  std::atomic<int>& largest) const;

  int64_t matrices = 1;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t taps = 1;
  bool by_columns = true;  ///< Each column of the original lies in one piece.
  bool is_signed = false;
  uint8_t flip = 0;

 private:
  int64_t panel_offset(int64_t matrix, int64_t column) const {
    return matrix * matrix_bytes_ + column * padded_depth(depth);
  }
  void gather_columns(const std::byte* source, int64_t count, std::byte* room) const;

  int64_t padded_columns_ = 0;
  int64_t matrix_bytes_ = 0;
};

/// Constant weights, which are complete by the first bind.
struct PackedWeights {
  WeightLayout layout;
  std::shared_ptr<void> memory;
  std::atomic<int> largest{0};
};

std::shared_ptr<const PackedWeights> pack_constant(WeightLoader& loader, const WeightLayout& layout,
                                                   const std::shared_ptr<const Constant>& weights);

/// The weights for one shape: constant ones, which it borrows, or else room to pack those of each run.
class IntegerWeights {
 public:
  IntegerWeights(Binding& binding, const PackedWeights* constant, bool signed_weights);

  const WeightLayout& layout() const { return layout_; }
  /// Packs them unless they are constant. It comes first in a step, outside any task.
  WeightRange load(const Call& call) const;
  const std::byte* data(const Call& call) const {
    return constant_ != nullptr ? static_cast<const std::byte*>(constant_->memory.get())
                                : call.scratch(packed_);
  }
  /// The zero points of the packed weights, for some columns of one strip.
  void read_zeros(const Call& call, int64_t matrix, int64_t column, int64_t count, int32_t* zeros) const;

 private:
  const PackedWeights* constant_;
  WeightLayout layout_;
  int64_t zero_count_;
  size_t packed_ = 0;
  size_t room_ = 0;
};

/// For `sum_depthwise`. Each strip has a row of weights less their zero points for each tap, and one of their
/// sums.
std::shared_ptr<const int32_t> pack_depthwise(WeightLoader& loader, const Constant& weights,
                                              const Constant* zeros);

}  // namespace sardonyx::cpu

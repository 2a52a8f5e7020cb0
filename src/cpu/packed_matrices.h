#pragma once

#include <memory>

#include "cpu/kernels/gemm.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {

/// A stack of constant matrices of depth x columns, in the panels that `gemm` takes. Copies share them.
class PackedMatrices {
 public:
  PackedMatrices() = default;
  /// Schedules the packing of `weights`, read as [count, depth, columns] or, if `transposed`, as
  /// [count, columns, depth]. It goes piece by piece, so the unpacked form never exists whole. 16-bit floats
  /// stay narrow.
  PackedMatrices(WeightLoader& loader, const std::shared_ptr<const Constant>& weights, int64_t depth,
                 int64_t columns, bool transposed);

  explicit operator bool() const { return memory_ != nullptr; }
  Panels operator[](int64_t index) const {
    return {first_.data + index * matrix_stride_, first_.row_stride, first_.panel_stride, first_.dtype};
  }

 private:
  std::shared_ptr<void> memory_;
  Panels first_;
  int64_t matrix_stride_ = 0;
};

}  // namespace sardonyx::cpu

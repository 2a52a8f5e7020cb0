#pragma once

#include <optional>

#include "cpu/epilogue.h"
#include "cpu/kernels/quantize.h"
#include "ops/integer_product.h"

namespace sardonyx::cpu {

/// To an 8-bit dtype.
Rounding rounding_to(DType dtype, int zero, IntegerProduct::Clamp clamp = {});

/// All that an IntegerProduct does to its sums, the node's epilogue included. The result is taken as a matrix
/// whose columns are its last axis.
class IntegerStages {
 public:
  IntegerStages(Binding& binding, const EpiloguePlan& plan);

  /// The input's zero point, in its own dtype.
  int x_zero(const Call& call) const;
  /// The caller has set the first two arrays of `finish`, and its `row_sums`, for a block of one strip.
  void finish(const Call& call, int worker, StripFinish& finish, const int32_t* sums,
              const Block& block) const;
  void after_all(const Call& call) const;

 private:
  template <class T>
  void read_columns(const Call& call, size_t input, const Block& block, T* to) const;

  const IntegerProduct& op_;
  DType x_dtype_;
  DType y_dtype_;
  int64_t columns_;
  std::array<int64_t, IntegerProduct::kInputCount> sizes_{};  // zero for an absent input
  std::optional<Epilogue> epilogue_;
};

}  // namespace sardonyx::cpu

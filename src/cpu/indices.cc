#include "cpu/indices.h"

#include "base/check.h"
#include "base/scalar.h"
#include "cpu/kernels/select.h"

namespace sardonyx::cpu {

void Indices::resolve(int64_t first, int64_t count, int64_t size, int64_t* positions) const {
  const bool in_range =
      dtype == DType::kInt64
          ? resolve_indices(reinterpret_cast<const int64_t*>(data) + first, count, size, positions)
          : resolve_indices(reinterpret_cast<const int32_t*>(data) + first, count, size, positions);
  for (int64_t i = 0; !in_range && i < count; ++i) {
    if (positions[i] < 0 || positions[i] >= size) refuse_index(load_int(dtype, data, first + i), size);
  }
}

void refuse_index(int64_t index, int64_t size) {
  fail(ErrorCode::kInvalidArgument, "the index {} is out of range for an axis of size {}", index, size);
}

}  // namespace sardonyx::cpu

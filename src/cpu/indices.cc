#include "cpu/indices.h"

#include <algorithm>

#include "base/scalar.h"
#include "cpu/kernels/select.h"
#include "cpu/strided_copy.h"

namespace sardonyx::cpu {
namespace {

[[noreturn]] void refuse_index(int64_t index, int64_t size) {
  fail(ErrorCode::kInvalidArgument, "the index {} is out of range for an axis of size {}", index, size);
}

}  // namespace

void Indices::resolve(int64_t first, int64_t count, int64_t size, int64_t* positions) const {
  const bool in_range =
      dtype == DType::kInt64
          ? resolve_indices(reinterpret_cast<const int64_t*>(data) + first, count, size, positions)
          : resolve_indices(reinterpret_cast<const int32_t*>(data) + first, count, size, positions);
  for (int64_t i = 0; !in_range && i < count; ++i) {
    if (positions[i] < 0 || positions[i] >= size) refuse_index(load_int(dtype, data, first + i), size);
  }
}

Addressing Addressing::elements(const Operand& x, const Operand& indices, int axis) {
  const Shape strides = dense_strides(x.shape);
  Addressing result;
  result.dtype_ = indices.dtype;
  result.slots_ = indices.size;
  result.separate_run_ = indices.size_between(axis, indices.rank());
  result.indexed_ = {{x.dim(axis), strides[axis]}};
  for (int a = 0; a < x.rank(); ++a) result.add_place({indices.dim(a), a == axis ? 0 : strides[a]});
  return result;
}

Addressing Addressing::tuples(const Operand& x, const Operand& indices, int batch_axes) {
  const int end = batch_axes + static_cast<int>(indices.dim(-1));
  Addressing result;
  result.dtype_ = indices.dtype;
  result.slots_ = indices.size_between(0, indices.rank() - 1);
  result.slice_ = x.size_between(end, x.rank());
  result.separate_run_ = indices.size_between(batch_axes, indices.rank() - 1);
  for (int a = batch_axes; a < end; ++a) result.indexed_.push_back({x.dim(a), x.size_between(a + 1, end)});
  result.add_place({x.size_between(0, batch_axes), x.size_between(batch_axes, end)});
  result.add_place({result.separate_run_, 0});
  return result;
}

void Addressing::add_place(Axis axis) {
  if (places_.empty() || places_.back().size == 1) {
    places_ = {axis};
  } else if (places_.back().stride == axis.size * axis.stride) {
    places_.back() = {places_.back().size * axis.size, axis.stride};
  } else if (axis.size != 1) {
    places_.push_back(axis);
  }
}

void Addressing::combine_tuples(const std::byte* indices, int64_t first, int64_t count,
                                int64_t* positions) const {
  std::fill_n(positions, count, 0);
  visit_dtype<int64_t, int32_t>(dtype_, [&]<class T>(std::type_identity<T>) {
    const int64_t length = std::ssize(indexed_);
    const T* column = reinterpret_cast<const T*>(indices) + first * length;
    for (const auto [size, stride] : indexed_) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t index = column[i * length];
        const int64_t position = index + (index < 0 ? size : 0);
        if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(size)) refuse_index(index, size);
        positions[i] += position * stride;
      }
      ++column;
    }
  });
}

void Addressing::resolve(const std::byte* indices, int64_t first, int64_t count, int64_t* positions) const {
  int64_t scale = 1;
  if (indexed_.size() == 1) {
    Indices{dtype_, indices}.resolve(first, count, indexed_[0].size, positions);
    scale = indexed_[0].stride;
  } else {
    combine_tuples(indices, first, count, positions);
  }
  const auto [length, step] = places_.back();
  if (scale == 1 && step == 0 && places_.size() == 1) return;
  int64_t row = first / length;
  for (int64_t done = 0, column = first % length; done < count; ++row, column = 0) {
    int64_t offset = column * step;
    int64_t rest = row;
    for (size_t axis = places_.size() - 1; axis-- > 1; rest /= places_[axis].size) {
      offset += rest % places_[axis].size * places_[axis].stride;
    }
    offset += rest * places_[0].stride;
    const int64_t end = std::min(count, done + length - column);
    if (scale == 1 && step == 0) {
      for (; done < end; ++done) positions[done] += offset;
    } else {
      for (; done < end; ++done, offset += step) positions[done] = positions[done] * scale + offset;
    }
  }
}

}  // namespace sardonyx::cpu

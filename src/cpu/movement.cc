// Views, and the copies that need no indices.

#include "ops/movement.h"

#include <algorithm>
#include <cstring>

#include "base/scalar.h"
#include "cpu/strided_copy.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

Step bind_view(Binding& b) {
  b.view(0, 0);
  return {};
}

/// Copies from element `first` of the first input, or makes a view where that is enough.
Step copy_or_view(Binding& b, const CopyAxes& axes, int64_t first = 0) {
  StridedCopy copy(b.out(0).dtype, axes);
  const size_t offset = static_cast<size_t>(first) * element_size(b.out(0).dtype);
  if (copy.is_dense()) {
    b.view(0, 0, offset);
    return {};
  }
  return [copy = std::move(copy), offset](const Call& call) {
    copy(call.in(0) + offset, call.out(0), call.team);
  };
}

Step bind_transpose(Binding& b) {
  const Axes& permutation = b.attrs<Transpose>().permutation;
  const Shape strides = dense_strides(b.in(0).shape);
  CopyAxes axes = dense_axes(b.out(0).shape);
  for (size_t i = 0; i < axes.size(); ++i) axes[i].from = strides[permutation[i]];
  return copy_or_view(b, axes);
}

Step bind_expand(Binding& b) {
  const Shape& shape = b.in(0).shape;
  const Shape strides = dense_strides(shape);
  CopyAxes axes = dense_axes(b.out(0).shape);
  const size_t added = axes.size() - shape.size();
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].from = i < added || shape[i - added] == 1 ? 0 : strides[i - added];
  }
  return copy_or_view(b, axes);
}

Step bind_slice(Binding& b) {
  const auto& slice = b.attrs<Slice>();
  const Shape starts = b.ints(1);
  const Shape ends = b.ints(2);
  const Shape strides = dense_strides(b.in(0).shape);
  CopyAxes axes = dense_axes(b.out(0).shape);
  for (size_t i = 0; i < axes.size(); ++i) axes[i].from = strides[i];
  int64_t first = 0;
  for (size_t i = 0; i < slice.axes.size(); ++i) {
    CopyAxis& axis = axes[slice.axes[i]];
    first +=
        slice_range(b.in(0).dim(slice.axes[i]), starts[i], ends[i], slice.steps[i]).first.value() * axis.from;
    if (axis.size > 1) axis.from *= slice.steps[i];
  }
  return copy_or_view(b, axes, first);
}

/// Each row of the output is one row of each part, end to end. A thread writes whole stretches of it.
class Join {
 public:
  explicit Join(const Binding& b) {
    const int axis = b.attrs<Concat>().axis;
    rows_ = b.out(0).size_between(0, axis);
    for (size_t i = 0; i < b.input_count(); ++i) {
      const int64_t bytes = static_cast<int64_t>(b.in(i).byte_size()) / rows_;
      if (bytes > 0) parts_.push_back({i, row_bytes_, bytes});
      row_bytes_ += bytes;
    }
    for (Part& part : parts_) part.copier = block_copier(block(part, rows_));
  }

  std::optional<size_t> only_input() const {
    return parts_.size() == 1 ? std::optional(parts_[0].input) : std::nullopt;
  }

  void operator()(const Call& call) const {
    if (row_bytes_ <= kCopyTile) {
      call.team.for_ranges(rows_, kCopyGrain / row_bytes_,
                           [&](int64_t begin, int64_t end, int /*worker*/) { copy_rows(call, begin, end); });
    } else {
      call.team.for_ranges(rows_ * row_bytes_, kCopyGrain, [&](int64_t begin, int64_t end, int /*worker*/) {
        copy_stretch(call, begin, end);
      });
    }
  }

 private:
  struct Part {
    size_t input;
    int64_t offset;
    int64_t bytes;
    BlockCopier copier;
  };

  CopyBlock block(const Part& part, int64_t rows) const {
    return {.width = part.bytes, .columns = {rows, part.bytes, row_bytes_}};
  }

  void copy_rows(const Call& call, int64_t begin, int64_t end) const {
    const int64_t band = kCopyTile / row_bytes_;
    for (int64_t row = begin; row < end; row += band) {
      for (const Part& part : parts_) {
        part.copier(block(part, std::min(band, end - row)), call.in(part.input) + row * part.bytes,
                    call.out(0) + row * row_bytes_ + part.offset);
      }
    }
  }

  void copy_stretch(const Call& call, int64_t begin, int64_t end) const {
    for (int64_t at = begin; at < end;) {
      const Part& part = *(std::ranges::upper_bound(parts_, at % row_bytes_, {}, &Part::offset) - 1);
      const int64_t skipped = at % row_bytes_ - part.offset;
      const int64_t bytes = std::min(part.bytes - skipped, end - at);
      std::memcpy(call.out(0) + at, call.in(part.input) + at / row_bytes_ * part.bytes + skipped,
                  static_cast<size_t>(bytes));
      at += bytes;
    }
  }

  SmallVector<Part, 4> parts_;
  int64_t rows_ = 0;
  int64_t row_bytes_ = 0;
};

Step bind_concat(Binding& b) {
  Join join(b);
  if (const std::optional<size_t> input = join.only_input()) {
    b.view(0, *input);
    return {};
  }
  return join;
}

Step bind_range(Binding& b) {
  Step step;
  visit_number(b.out(0).dtype, [&]<class T>(std::type_identity<T>) {
    // Each element is rounded once, and integers may wrap on the way to one that fits.
    using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
    const auto number = [&](size_t input) {
      return static_cast<Wide>(b.in(input).value->elements<const T>()[0]);
    };
    step = [start = number(0), delta = number(2), count = b.out(0).size](const Call& call) {
      T* out = call.out<T>(0);
      for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(start + static_cast<Wide>(i) * delta);
    };
  });
  return step;
}

}  // namespace

KernelTable movement_kernels() {
  return {
      {Reshape::def, bind_view},  {Regroup::def, bind_view},        {Check::def, bind_view},
      {Expand::def, bind_expand}, {Transpose::def, bind_transpose}, {Slice::def, bind_slice},
      {Concat::def, bind_concat}, {Range::def, bind_range},
  };
}

}  // namespace sardonyx::cpu

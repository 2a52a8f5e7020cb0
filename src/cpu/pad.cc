// Pad copies the input into the middle of the output, and then grows that box one axis at a time, the last
// axis first. A border comes from the fill value, or from what the box already holds.

#include <algorithm>

#include "cpu/strided_copy.h"
#include "ops/movement.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

class Padding {
 public:
  explicit Padding(const Binding& b)
      : dtype_(b.out(0).dtype), mode_(b.attrs<Pad>().mode), box_(dense_axes(b.out(0).shape)) {
    const Axes& axes = b.attrs<Pad>().axes;
    const Shape pads = b.ints(1);
    const Shape strides = dense_strides(b.in(0).shape);
    Shape before(box_.size());
    int64_t first = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int axis = axes[i];
      const int64_t size = b.in(0).dim(axis);
      const int64_t cropped = -std::clamp<int64_t>(pads[i], -size, 0);
      box_[axis].size = size - cropped + std::clamp<int64_t>(pads[axes.size() + i], cropped - size, 0);
      before[axis] = std::clamp<int64_t>(pads[i], 0, b.out(0).dim(axis));
      first += cropped * strides[axis];
      corner_ += before[axis] * box_[axis].to;
    }
    if (std::ranges::find(box_, 0, &CopyAxis::size) != box_.end()) {
      require(mode_ == Pad::Mode::kConstant, "no element of {} is left to pad with", b.in(0).shape);
      add(Source::kFill, {{b.out(0).size, 0, 1}}, 0, 0);
      return;
    }
    CopyAxes inner = box_;
    for (size_t axis = 0; axis < inner.size(); ++axis) inner[axis].from = strides[axis];
    add(Source::kInput, inner, first, corner_);
    for (size_t axis = box_.size(); axis-- > 0;) {
      grow(axis, before[axis], b.out(0).shape[axis] - before[axis] - box_[axis].size);
    }
  }

  void operator()(const Call& call, bool has_fill) const {
    static constexpr std::byte kZero[16] = {};
    const std::byte* sources[] = {call.in(0), has_fill ? call.in(2) : kZero, call.out(0)};
    for (const Piece& piece : pieces_) {
      piece.copy(sources[static_cast<int>(piece.source)] + piece.from, call.out(0) + piece.to, call.team);
    }
  }

 private:
  enum class Source : uint8_t { kInput, kFill, kOutput };
  struct Piece {
    StridedCopy copy;
    Source source;
    int64_t from;
    int64_t to;
  };

  void add(Source source, const CopyAxes& axes, int64_t from, int64_t to) {
    const auto width = static_cast<int64_t>(element_size(dtype_));
    pieces_.push_back({StridedCopy(dtype_, axes), source, from * width, to * width});
  }

  /// Adds `count` layers to one side of the box. The first is a copy of layer `from`, counted from the box's
  /// corner, and each next one's source lies `step` further.
  void extend(size_t axis, bool at_start, int64_t count, int64_t from, int64_t step) {
    if (count == 0) return;
    const int64_t stride = box_[axis].to;
    const int64_t to = corner_ + (at_start ? -count : box_[axis].size) * stride;
    CopyAxes border = box_;
    border[axis] = {count, step * stride, stride};
    if (mode_ == Pad::Mode::kConstant) {
      for (CopyAxis& each : border) each.from = 0;
      add(Source::kFill, border, 0, to);
    } else {
      add(Source::kOutput, border, corner_ + from * stride, to);
    }
    box_[axis].size += count;
    if (at_start) corner_ = to;
  }

  void grow(size_t axis, int64_t before, int64_t after) {
    const int64_t size = box_[axis].size;
    if (mode_ == Pad::Mode::kConstant || mode_ == Pad::Mode::kEdge || size == 1) {
      extend(axis, false, after, size - 1, 0);
      extend(axis, true, before, 0, 0);
      return;
    }
    const auto take = [](int64_t& left, int64_t most) {
      const int64_t taken = std::min(left, most);
      left -= taken;
      return taken;
    };
    if (mode_ == Pad::Mode::kReflect) {
      extend(axis, false, take(after, size - 1), size - 2, -1);
      const int64_t count = take(before, size - 1);
      extend(axis, true, count, count, -1);
    }
    // From here on the pattern repeats, so each copy can double the box.
    const int64_t period = mode_ == Pad::Mode::kReflect ? 2 * (size - 1) : size;
    while (before > 0 || after > 0) {
      const int64_t shift = box_[axis].size / period * period;
      extend(axis, false, take(after, shift), box_[axis].size - shift, 1);
      const int64_t count = take(before, shift);
      extend(axis, true, count, shift - count, 1);
    }
  }

  DType dtype_;
  Pad::Mode mode_;
  CopyAxes box_;  // the part of the output that the pieces so far write
  int64_t corner_ = 0;
  std::vector<Piece> pieces_;
};

Step bind_pad(Binding& b) {
  if (std::ranges::all_of(b.ints(1), [](int64_t amount) { return amount == 0; })) {
    b.view(0, 0);
    return {};
  }
  return [padding = Padding(b), has_fill = b.has(2)](const Call& call) { padding(call, has_fill); };
}

}  // namespace

KernelTable pad_kernels() { return {{Pad::def, bind_pad}}; }

}  // namespace sardonyx::cpu

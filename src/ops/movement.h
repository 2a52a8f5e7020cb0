#pragma once

// The primitives that copy whole rows and blocks of elements.

#include "ir/builder.h"
#include "ops/axes.h"
#include "ops/shape.h"

namespace sardonyx {

/// Output axis i is input axis permutation[i].
struct Transpose {
  static const OpDef def;
  Axes permutation;

  std::string describe() const { return to_string(permutation); }
  bool operator==(const Transpose&) const = default;
};

struct Concat {
  static const OpDef def;
  int axis = 0;

  std::string describe() const { return "axis=" + std::to_string(axis); }
  bool operator==(const Concat&) const = default;
};

/// (x, starts, ends), with one start and end for each of `axes`. They count from the end when negative, and
/// are held to the axis, as in ONNX.
struct Slice {
  static const OpDef def;
  Axes axes;
  Shape steps;

  std::string describe() const { return "axes=" + to_string(axes) + " steps=" + to_string(steps); }
  bool operator==(const Slice&) const = default;
};

struct SliceRange {
  Dim first;
  Dim count;
};
/// Where a slice of an axis of `size` begins, and how many elements it takes.
SliceRange slice_range(const Dim& size, const Dim& start, const Dim& end, int64_t step);

/// (x, pads, fill). `pads` has what goes before each of `axes`, then what goes after each; a negative amount
/// crops. `fill` is one element, or absent for zero.
struct Pad {
  enum class Mode : uint8_t { kConstant, kReflect, kEdge, kWrap };

  static const OpDef def;
  Axes axes;
  Mode mode = Mode::kConstant;

  std::string describe() const { return "axes=" + to_string(axes); }
  bool operator==(const Pad&) const = default;
};

/// (x, indices): the indices' axes take the place of `axis`. Here and in indexing.h an index is an int32 or
/// an int64, a negative one counts from the end, and one out of range is an error.
struct Gather {
  static const OpDef def;
  int axis = 0;

  std::string describe() const { return "axis=" + std::to_string(axis); }
  bool operator==(const Gather&) const = default;
};

/// Throws unless the elements can serve as indices.
void require_indices(const Type& indices);

// In these functions a negative `axis` counts from the end.
Val transpose(Val x, const Axes& permutation);
Val move_axis(Val x, int from, int to);
/// [N, C, spatial...] to [N, spatial..., C], the layout of convolution and pooling, and back.
inline Val channels_last(Val x) { return move_axis(x, 1, -1); }
inline Val channels_first(Val x) { return move_axis(x, -1, 1); }
Val concat(const Vals& parts, int axis);
Val slice(Val x, int axis, const Extent& start, const Extent& end, int64_t step = 1);
/// An `end` for `slice`.
inline constexpr int64_t kToEnd = INT64_MAX;
/// Consecutive slices. The sizes are int64s of rank 0, which must add up to the axis.
Vals split(Val x, int axis, const Vals& sizes);
Val pad(Val x, int axis, const Extent& before, const Extent& after, Val fill = {});
Val gather(Val x, Val indices, int axis);

}  // namespace sardonyx

#pragma once

// The primitives that read, change or fill shapes.

#include "ir/builder.h"
#include "ops/axes.h"

namespace sardonyx {

/// Integers picked from the inputs' shapes, as a tensor of rank 1 or, if `scalar`, of rank 0.
struct Sizes {
  struct Pick {
    int input = -1;      ///< Negative for `number` itself.
    int64_t number = 0;  ///< The axis of that input.
    bool operator==(const Pick&) const = default;
  };

  static const OpDef def;
  std::vector<Pick> picks;
  bool scalar = false;
  DType dtype = DType::kInt64;

  std::string describe() const;
  bool operator==(const Sizes&) const = default;
};

/// (x, shape). One size may be -1, for whatever is left.
struct Reshape {
  static const OpDef def;
  bool zero_copies = false;  ///< A zero stands for the input's size on that axis.

  bool operator==(const Reshape&) const = default;
};

/// A reshape that needs no shape tensor: squeeze, unsqueeze and flatten. Each output axis merges a run of
/// input axes, in order. An empty run gives size 1, and an axis in no run must have size 1.
struct Regroup {
  struct Run {
    int first = 0;
    int count = 0;
    bool operator==(const Run&) const = default;
  };

  static const OpDef def;
  SmallVector<Run> runs;

  bool operator==(const Regroup&) const = default;
};

/// (x, shape): x broadcast together with a tensor of that shape.
struct Expand {
  static const OpDef def;
  bool operator==(const Expand&) const = default;
};

/// (start, limit, step), one element each.
struct Range {
  static const OpDef def;
  bool operator==(const Range&) const = default;
};

/// (x, amounts): x itself, or an error if one of the integer amounts is negative.
struct Check {
  static const OpDef def;
  std::string message;

  bool operator==(const Check&) const = default;
};

/// `x`, once none of the integer `amounts` has turned out negative. It adds nothing where that is provable.
Val checked(Val x, const Vals& amounts, std::string message);

/// The sizes of these axes, as int64s of rank 1.
Val shape_of(Val x, const Axes& axes);
inline Val shape_of(Val x) { return shape_of(x, axis_range(0, x.rank())); }
/// An int64 of rank 0. A negative axis counts from the end.
Val size_of(Val x, int axis);

/// Part of a shape: a number, or an integer Val of rank 0 or 1.
struct Extent {
  Extent(int64_t size) : number(size) {}
  Extent(Val sizes) : value(sizes) {}
  int64_t number = 0;
  Val value;
};
/// The parts joined as int64s of rank 1: `make_shape(b, {size_of(x, 0), -1, heads})`.
Val make_shape(Builder& builder, const std::vector<Extent>& parts);

Val reshape(Val x, const std::vector<Extent>& shape);
Val squeeze(Val x, const Axes& axes);
/// `axes` are places in the result.
Val unsqueeze(Val x, const Axes& axes);
/// With leading axes of size 1, up to `rank`.
Val with_rank(Val x, int rank);
/// Merges the axes from `first` up to but excluding `last` into one, which has size 1 if there are none.
Val flatten(Val x, int first, int last);
Val expand(Val x, const std::vector<Extent>& shape);
/// A tensor of x's dtype and shape, filled with `value`.
Val full_like(Val x, double value);
Val range(Val start, Val limit, Val step);
/// 0, 1, ..., count - 1, in count's dtype.
Val iota(Val count);

}  // namespace sardonyx

#pragma once

// The primitives that read, write or find single elements and slices by index.

#include "ops/movement.h"

namespace sardonyx {

/// (x, indices), of one rank: each index replaces its own position on `axis`. The result has their shape.
struct GatherElements {
  static const OpDef def;
  int axis = 0;

  std::string describe() const { return "axis=" + std::to_string(axis); }
  bool operator==(const GatherElements&) const = default;
};

/// (x, indices): each tuple on the indices' last axis picks a slice of x. The first `batch_axes` are shared.
struct GatherND {
  static const OpDef def;
  int batch_axes = 0;

  bool operator==(const GatherND&) const = default;
};

/// How an update joins the element that it lands on. Updates apply in order.
enum class Reduction : uint8_t { kReplace, kAdd, kMul, kMin, kMax, kMean };

/// (x, indices, updates): x with the updates at the places that GatherElements would read.
struct ScatterElements {
  static const OpDef def;
  int axis = 0;
  Reduction reduction = Reduction::kReplace;

  bool operator==(const ScatterElements&) const = default;
};

/// (x, indices, updates): x with the updates at the places that GatherND would read.
struct ScatterND {
  static const OpDef def;
  Reduction reduction = Reduction::kReplace;

  bool operator==(const ScatterND&) const = default;
};

/// (x, update, starts): x with the update written along `axis`, from one start for each entry of axis 0.
struct WriteWindow {
  static const OpDef def;
  int axis = 1;
  bool circular = false;  ///< It wraps round the axis. Otherwise it must fit.

  bool operator==(const WriteWindow&) const = default;
};

/// (x, k): the k first elements of the last axis in sorted order, and their int64 positions. NaN counts as
/// the largest, and equal elements keep their order.
struct TopK {
  static const OpDef def;
  bool largest = true;

  bool operator==(const TopK&) const = default;
};

/// The coordinates of a bool or complex tensor's elements that are not zero, as int64[rank, count].
struct NonZero {
  static const OpDef def;
  bool operator==(const NonZero&) const = default;
};

/// Groups the equal rows of a matrix, in sorted order or in that of their first appearance. It gives each
/// group's first row, each row's group, and each group's size, as int64s. NaNs are equal, and sort last.
struct GroupRows {
  static const OpDef def;
  bool sorted = true;

  bool operator==(const GroupRows&) const = default;
};

/// The slices of x along `axis` for which the bool vector holds. Those past its end are left out.
Val compress(Val x, Val condition, int axis);

}  // namespace sardonyx

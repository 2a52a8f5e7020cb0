#include "ops/axes.h"

#include <algorithm>

#include "base/check.h"
#include "ir/type.h"

namespace sardonyx {

Axes axis_range(int first, int last) {
  Axes axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Axes normalize_axes(std::span<const int64_t> axes, int rank) {
  Axes normalized;
  for (const int64_t axis : axes) {
    require(!contains(normalized, normalize_axis(axis, rank)), "axis {} is named twice", axis);
    normalized.push_back(normalize_axis(axis, rank));
  }
  return normalized;
}

Axes sorted(Axes axes) {
  std::sort(axes.begin(), axes.end());
  return axes;
}

bool contains(const Axes& axes, int axis) { return std::find(axes.begin(), axes.end(), axis) != axes.end(); }

Axes inverse(const Axes& permutation) {
  Axes result(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) result[permutation[i]] = static_cast<int>(i);
  return result;
}

std::string to_string(const Axes& axes) {
  Shape values;
  for (const int axis : axes) values.push_back(axis);
  return to_string(values);
}

}  // namespace sardonyx

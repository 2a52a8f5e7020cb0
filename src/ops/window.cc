#include "ops/window.h"

#include <algorithm>

#include "base/check.h"

namespace sardonyx {
namespace {

// Keeps the products of attributes and positions inside 64 bits.
constexpr int64_t kLargestAttribute = INT32_MAX;

bool all_from(const Shape& values, int64_t least) {
  return std::ranges::all_of(values, [&](int64_t v) { return v >= least && v <= kLargestAttribute; });
}

bool all_equal(const Shape& values, int64_t value) {
  return std::ranges::count(values, value) == std::ssize(values);
}

}  // namespace

Window Window::plain(int rank) {
  const auto count = static_cast<size_t>(rank);
  return {.strides = Shape(count, 1), .dilations = Shape(count, 1), .pads = Shape(2 * count, 0)};
}

void Window::check(const Type& x) const {
  require(rank() >= 1 && x.rank() == rank() + 2,
          "a window with {} strides does not suit an input of rank {}, which also has a batch and channels",
          rank(), x.rank());
  require(all_from(strides, 1), "strides must be positive and below 2^31, not {}", strides);
  require(dilations.size() == strides.size() && all_from(dilations, 1),
          "expected {} dilations, positive and below 2^31, got {}", rank(), dilations);
  require(pads.size() == 2 * strides.size() && all_from(pads, 0),
          "expected {} pads, not negative and below 2^31, got {}", 2 * rank(), pads);
}

std::string Window::describe() const {
  std::string result = "strides=" + to_string(strides);
  if (!all_equal(dilations, 1)) result += " dilations=" + to_string(dilations);
  if (!all_equal(pads, 0)) result += " pads=" + to_string(pads);
  if (padding != Padding::kExplicit) result += padding == Padding::kSameUpper ? " same_upper" : " same_lower";
  if (ceil_mode) result += " ceil";
  return result;
}

WindowAxis slide(const Window& window, int axis, const Dim& size, const Dim& taps) {
  require(!taps.known() || (taps.value() >= 1 && taps.value() <= kLargestAttribute),
          "a window's size must be positive and below 2^31, not {}", taps);
  const int64_t stride = window.strides[axis];
  const Dim extent = reach(taps, window.dilations[axis]);
  if (window.padding != Window::Padding::kExplicit) {
    const Dim output = ceil_div(size, Dim(stride));
    const Dim total = max((output - 1) * stride + extent - size, 0);
    const Dim before = floor_div(window.padding == Window::Padding::kSameUpper ? total : total + 1, 2);
    return {before, total - before, output};
  }
  const int64_t before = window.pads[axis];
  const int64_t after = window.pads[window.rank() + axis];
  const Dim slack = size + before + after - extent;
  const Dim output = window.ceil_mode
                         ? min(ceil_div(slack, Dim(stride)) + 1, ceil_div(size + before, Dim(stride)))
                         : floor_div(slack, stride) + 1;
  require(!output.known() || output.value() >= 0,
          "a window that spans {} does not fit spatial axis {}, whose size with padding is {}", extent, axis,
          size + before + after);
  return {before, after, output};
}

}  // namespace sardonyx

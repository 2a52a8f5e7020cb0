#include "ops/movement.h"

#include <algorithm>
#include <numeric>

#include "cuda/ops/operator.h"

namespace sardonyx::cuda {
namespace {

// Every operand starts on such a boundary, which vector accesses and the libraries rely on.
constexpr size_t kOperandAlignment = 16;
constexpr size_t kMostParts = 192;
constexpr int64_t kTile = 32;

Step bind_view(const Site& site) {
  site.binding.view(0, 0);
  return {};
}

/// `across` is the axis of the walk that is contiguous in the input.
Step bind_tiled_transpose(const Site& site, const Walk& walk, size_t across) {
  Shape sizes;
  Shape input_strides;
  Shape output_strides;
  int64_t stride = site.result.size();
  int64_t across_stride = 0;
  for (size_t axis = walk.sizes.size(); axis-- > 1;) {
    stride /= walk.sizes[axis];
    if (axis == across) across_stride = stride;
    sizes.push_back(axis == across ? 1 : walk.sizes[axis]);
    input_strides.push_back(walk.strides[axis]);
    output_strides.push_back(stride);
  }
  const Shape tiles = {ceil_div(walk.sizes[across], kTile), ceil_div(walk.sizes[0], kTile)};
  const DType dtype = site.in(0).dtype;
  Source k = site.source("transpose");
  k.type("T", dtype);
  k.pointer("x", dtype, Place::input(0));
  k.divisor("tiles_across", tiles[0]);
  k.divisor("tiles_down", tiles[1]);
  k.number("size_across", walk.sizes[across]);
  k.number("size_down", walk.sizes[0]);
  k.number("input_stride", walk.strides[0]);
  k.number("output_stride", across_stride);
  k.walk("input_rest", {sizes, input_strides});
  k.walk("output_rest", {sizes, output_strides});
  site.result.add_to(k, 1);
  return k.launch({.blocks = tiles[0] * tiles[1] * element_count(sizes),
                   .shared_bytes = kTile * (kTile + 1) * element_size(dtype)});
}

/// The result is input 0 seen through `strides`.
Step bind_restrided(const Site& site, int64_t start, const Shape& strides) {
  const Walk walk(site.binding.bare_out().shape, strides);
  const size_t offset = static_cast<size_t>(start) * element_size(site.in(0).dtype);
  const bool contiguous = walk.sizes.size() == 1 && (walk.strides[0] == 1 || walk.sizes[0] == 1);
  if (contiguous && site.binding.operation().epilogue.empty() && offset % kOperandAlignment == 0) {
    site.binding.view(0, 0, offset);
    return {};
  }
  const auto across = static_cast<size_t>(std::ranges::find(walk.strides, 1) - walk.strides.begin());
  if (site.binding.operation().op.is<Transpose>() && across > 0 && across < walk.sizes.size() &&
      std::min(walk.sizes[0], walk.sizes[across]) >= kTile / 2) {
    return bind_tiled_transpose(site, walk, across);
  }
  return bind_strided(site, site.input(0), start, walk, site.result);
}

Step bind_transpose(const Site& site) {
  const Shape dense = dense_strides(site.in(0).shape);
  Shape strides;
  for (const int axis : site.binding.attrs<Transpose>().permutation) strides.push_back(dense[axis]);
  return bind_restrided(site, 0, strides);
}

Step bind_expand(const Site& site) {
  return bind_restrided(site, 0, broadcast_strides(site.in(0).shape, site.binding.bare_out().shape.size()));
}

Step bind_slice(const Site& site) {
  const auto& [axes, steps] = site.binding.attrs<Slice>();
  const Shape starts = site.binding.ints(1);
  const Shape ends = site.binding.ints(2);
  Shape strides = dense_strides(site.in(0).shape);
  int64_t start = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const SliceRange range = slice_range(site.in(0).dim(axes[i]), starts[i], ends[i], steps[i]);
    start += range.first.value() * strides[axes[i]];
    if (range.count.value() > 1) strides[axes[i]] *= steps[i];
  }
  return bind_restrided(site, start, strides);
}

Step bind_concat(const Site& site) {
  const int axis = site.binding.attrs<Concat>().axis;
  const DType dtype = site.in(0).dtype;
  std::vector<Place> parts;
  Shape starts = {0};
  int64_t run = 0;
  for (size_t i = 0; i < site.binding.own_input_count(); ++i) {
    const int64_t columns = site.in(i).size_between(axis, site.in(i).rank());
    parts.push_back(Place::input(i));
    starts.push_back(starts.back() + columns);
    run = std::gcd(run, columns);
  }
  const int width = site.result.width(run, dtype);
  Source k = site.source("concat");
  k.pointers("parts", dtype, parts);
  k.numbers("starts", starts);
  k.divisor("columns", starts.back());
  site.result.add_to(k, width);
  return k.over(site.result.size() / width);
}

Step bind_pad(const Site& site) {
  const auto& [axes, mode] = site.binding.attrs<Pad>();
  const Operand& x = site.in(0);
  const Shape pads = site.binding.ints(1);
  Shape sizes = site.binding.bare_out().shape;
  Shape kept = x.shape;
  Shape strides = dense_strides(x.shape);
  Shape before(sizes.size(), 0);
  int64_t start = 0;
  int64_t run = x.rank() > 0 ? x.dim(-1) : 1;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    const int64_t size = x.dim(axis);
    const int64_t cropped = -std::clamp<int64_t>(pads[i], -size, 0);
    kept[axis] = size - cropped + std::clamp<int64_t>(pads[axes.size() + i], cropped - size, 0);
    before[axis] = std::clamp<int64_t>(pads[i], 0, sizes[axis]);
    start += cropped * strides[axis];
    if (axis == x.rank() - 1 && (pads[i] != 0 || pads[axes.size() + i] != 0)) run = 1;
  }
  require(mode == Pad::Mode::kConstant || element_count(kept) > 0, "no element of {} is left to pad with",
          x.shape);
  if (x.rank() == 0) sizes = kept = strides = {1}, before = {0};

  const int width = site.result.width(run, x.dtype);
  Source k = site.source("pad");
  k.constant("MODE", static_cast<int>(mode));
  k.constant("RANK", std::ssize(sizes));
  k.constant("HAS_FILL", site.binding.has(2) ? 1 : 0);
  k.pointer("x", x.dtype, Place::input(0));
  k.pointer("fill", x.dtype, Place::input(site.binding.has(2) ? 2 : 0));
  k.number("start", start);
  k.divisors("sizes", sizes);
  k.numbers("before", before);
  k.numbers("kept", kept);
  k.numbers("strides", strides);
  site.result.add_to(k, width);
  return k.over(site.result.size() / width);
}

}  // namespace

Step bind_strided(const Site& site, const Located& from, int64_t start, const Walk& walk,
                  const Result& result) {
  const int width = result.width(walk.sizes[0], from.dtype);
  const auto aligned = [&](int64_t offset) { return offset % width == 0; };
  const bool contiguous = walk.strides[0] == 1 && aligned(start) &&
                          std::ranges::all_of(std::span(walk.strides).subspan(1), aligned);
  Source k = site.source("strided");
  k.reaches(result.size());
  k.constant("CONTIGUOUS", contiguous ? 1 : 0);
  k.pointer("x", from.dtype, from.place);
  k.number("start", start);
  k.walk("walk", walk);
  result.add_to(k, width);
  return k.over(result.size() / width);
}

Operators movement_operators() {
  return {
      {.def = &Reshape::def, .bind = bind_view, .takes_epilogue = false},
      {.def = &Regroup::def, .bind = bind_view, .takes_epilogue = false},
      {.def = &Check::def, .bind = bind_view, .takes_epilogue = false},
      {&Transpose::def, bind_transpose},
      {&Expand::def, bind_expand},
      {&Slice::def, bind_slice},
      {&Concat::def, bind_concat,
       [](const Node& node) { return node.inputs().size() - node.epilogue_input_count() <= kMostParts; }},
      {&Pad::def, bind_pad},
  };
}

}  // namespace sardonyx::cuda

#include "ops/movement.h"

#include <algorithm>

#include "ir/infer.h"
#include "ops/elementwise.h"
#include "ops/gradients/rules.h"

namespace sardonyx {
namespace {

// No axis is this long, so a bound past it means "to the end" whatever the size.
constexpr int64_t kBeyondAnyAxis = int64_t{1} << 60;

/// `count` integers from an input, all symbols if nothing is known of them.
Dims ints_or_symbols(const Infer& s, size_t input, size_t count, const char* what) {
  std::optional<Dims> values = s.ints(input);
  if (!values) std::ranges::generate(values.emplace(count), Dim::unknown_signed);
  require(values->size() == count, "expected {} {}, got {}", count, what, values->size());
  return *std::move(values);
}

/// A slice's bound as a position from `low` to `high`.
Dim position(const Dim& bound, const Dim& size, const Dim& low, const Dim& high) {
  if (bound.known() && bound.value() >= kBeyondAnyAxis) return high;
  if (bound.known() && bound.value() <= -kBeyondAnyAxis) return min(low, high);
  if (bound.provably_nonnegative()) return min(bound, high);
  if (bound.known()) return min(max(size + bound, low), high);
  return Dim::unknown_signed();
}

void infer_transpose(Infer& s) {
  const Type& x = s.in(0);
  const Axes& permutation = s.attrs<Transpose>().permutation;
  require(sorted(permutation) == axis_range(0, x.rank()), "{} is no permutation of the axes of {}",
          permutation, x.dims);
  Dims dims;
  dims.reserve(x.dims.size());
  for (const int axis : permutation) dims.push_back(x.dims[axis]);
  s.add(x.dtype, std::move(dims));
}

void infer_concat(Infer& s) {
  const int axis = s.attrs<Concat>().axis;
  Type type = s.in(0);
  type.dims[normalize_axis(axis, type.rank())] = 0;
  std::optional<Dims> contents = axis == 0 ? std::optional(Dims()) : std::nullopt;
  for (size_t i = 0; i < s.input_count(); ++i) {
    const Type& part = s.in(i);
    bool fits = part.dtype == type.dtype && part.rank() == type.rank();
    for (int a = 0; fits && a < type.rank(); ++a) {
      fits = a == axis || may_equal(type.dims[a], part.dims[a]);
      if (a == axis) type.dims[a] = type.dims[a] + part.dims[a];
      if (a != axis && part.dims[a].known()) type.dims[a] = part.dims[a];
    }
    require(fits, "cannot join {} and {} on axis {}", s.in(0), part, axis);
    if (s.contents(i) == nullptr) contents.reset();
    if (contents) contents->insert(contents->end(), s.contents(i)->begin(), s.contents(i)->end());
  }
  s.add(std::move(type));
  if (contents) s.set_contents(*std::move(contents));
}

void infer_slice(Infer& s) {
  const auto& [axes, steps] = s.attrs<Slice>();
  require(steps.size() == axes.size(), "expected {} steps, got {}", axes.size(), steps.size());
  const Dims starts = ints_or_symbols(s, 1, axes.size(), "starts");
  const Dims ends = ints_or_symbols(s, 2, axes.size(), "ends");
  Type type = s.in(0);
  SliceRange range;
  for (size_t i = 0; i < axes.size(); ++i) {
    range = slice_range(type.dim(axes[i]), starts[i], ends[i], steps[i]);
    type.dims[axes[i]] = range.count;
  }
  s.add(std::move(type));

  const Dims* from = s.contents(0);
  if (from == nullptr || s.in(0).rank() != 1 || axes.empty() || !range.first.known() || !range.count.known())
    return;
  Dims contents;
  for (int64_t i = 0; i < range.count.value(); ++i)
    contents.push_back((*from)[range.first.value() + i * steps[0]]);
  s.set_contents(std::move(contents));
}

void infer_pad(Infer& s) {
  const auto& [axes, mode] = s.attrs<Pad>();
  Type type = s.in(0);
  if (s.has(2)) {
    require(s.in(2).dtype == type.dtype && s.in(2).known_size().value_or(1) == 1,
            "the fill value must be one {}, not {}", type.dtype, s.in(2));
  }
  const Dims pads = ints_or_symbols(s, 1, 2 * axes.size(), "pads");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim size = type.dim(axes[i]) + pads[i] + pads[axes.size() + i];
    type.dims[axes[i]] = size.known() || size.provably_nonnegative() ? size : Dim::unknown();
  }
  s.add(std::move(type));
}

void infer_gather(Infer& s) {
  const Type& x = s.in(0);
  const Type& indices = s.in(1);
  require_indices(indices);
  const int axis = normalize_axis(s.attrs<Gather>().axis, x.rank());
  Dims dims(x.dims.begin(), x.dims.begin() + axis);
  dims.insert(dims.end(), indices.dims.begin(), indices.dims.end());
  dims.insert(dims.end(), x.dims.begin() + axis + 1, x.dims.end());
  s.add(x.dtype, std::move(dims));

  const Dims* from = s.contents(0);
  if (from == nullptr || x.rank() != 1 || s.contents(1) == nullptr) return;
  const int64_t size = std::ssize(*from);
  Dims contents;
  for (const Dim& index : *s.contents(1)) {
    if (!index.known() || index.value() < -size || index.value() >= size) return;
    contents.push_back((*from)[(index.value() + size) % size]);
  }
  s.set_contents(std::move(contents));
}

}  // namespace

const OpDef Transpose::def = {
    .name = "Transpose", .infer = infer_transpose, .gradient = transpose_gradient, .moves_only = true};
const OpDef Concat::def = {
    .name = "Concat", .infer = infer_concat, .gradient = concat_gradient, .moves_only = true};
const OpDef Slice::def = {.name = "Slice",
                          .infer = infer_slice,
                          .gradient = slice_gradient,
                          .shape_inputs = inputs_at(1, 2),
                          .moves_only = true};
const OpDef Pad::def = {.name = "Pad",
                        .infer = infer_pad,
                        .gradient = pad_gradient,
                        .shape_inputs = inputs_at(1),
                        .moves_only = true};
const OpDef Gather::def = {
    .name = "Gather", .infer = infer_gather, .gradient = gather_gradient, .moves_only = true};

SliceRange slice_range(const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  require(step != 0, "a step must not be zero");
  const int64_t stride = std::abs(std::clamp(step, -kBeyondAnyAxis, kBeyondAnyAxis));
  if (step > 0) {
    const Dim first = position(start, size, 0, size);
    return {first, ceil_div(max(position(end, size, 0, size) - first, 0), stride)};
  }
  const Dim first = position(start, size, 0, size - 1);
  return {first, ceil_div(max(first - position(end, size, -1, size - 1), 0), stride)};
}

void require_indices(const Type& indices) {
  require(indices.dtype == DType::kInt64 || indices.dtype == DType::kInt32,
          "indices must be int32 or int64, not {}", indices.dtype);
}

Val transpose(Val x, const Axes& permutation) {
  return permutation == axis_range(0, x.rank()) ? x : x.builder().add(Transpose{permutation}, {x});
}

Val move_axis(Val x, int from, int to) {
  from = normalize_axis(from, x.rank());
  to = normalize_axis(to, x.rank());
  Axes permutation = axis_range(0, x.rank());
  int* axes = permutation.data();
  if (from < to) std::rotate(axes + from, axes + from + 1, axes + to + 1);
  if (to < from) std::rotate(axes + to, axes + from, axes + from + 1);
  return transpose(x, permutation);
}

Val concat(const Vals& parts, int axis) {
  require(!parts.empty(), "there is nothing to join");
  const Concat op{normalize_axis(axis, parts.front().rank())};
  return parts.size() == 1 ? parts.front() : parts.front().builder().add(op, parts);
}

Val slice(Val x, int axis, const Extent& start, const Extent& end, int64_t step) {
  Builder& builder = x.builder();
  return builder.add(Slice{{normalize_axis(axis, x.rank())}, {step}},
                     {x, make_shape(builder, {start}), make_shape(builder, {end})});
}

Vals split(Val x, int axis, const Vals& sizes) {
  Vals bounds = {x.builder().integer(0)};
  for (const Val size : sizes) bounds.push_back(bounds.back() + size);
  Vals amounts = sizes;
  amounts.insert(amounts.end(), {bounds.back() - size_of(x, axis), size_of(x, axis) - bounds.back()});
  x = checked(x, amounts, text("the sizes of the {} parts must add up to axis {}", sizes.size(), axis));
  Vals parts;
  for (size_t i = 0; i < sizes.size(); ++i) parts.push_back(slice(x, axis, bounds[i], bounds[i + 1]));
  return parts;
}

Val pad(Val x, int axis, const Extent& before, const Extent& after, Val fill) {
  return x.builder().add(Pad{{normalize_axis(axis, x.rank())}},
                         {x, make_shape(x.builder(), {before, after}), fill});
}

Val gather(Val x, Val indices, int axis) {
  return x.builder().add(Gather{normalize_axis(axis, x.rank())}, {x, indices});
}

}  // namespace sardonyx

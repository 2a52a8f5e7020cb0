// The image operators that read or write at computed places.

#include "onnx/choice.h"
#include "onnx/import.h"
#include "onnx/window.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/sample.h"

namespace sardonyx::onnx {
namespace {

Val import_grid_sample(Import& n) {
  using Filter = Sample::Filter;
  const std::string mode = n.string_attr("mode", "linear");
  const Sample op{mode.starts_with("bi") ? choice_attr<Filter>(n, "mode", {"bilinear", "nearest", "bicubic"})
                                         : choice_attr<Filter>(n, "mode", {"linear", "nearest", "cubic"}),
                  choice_attr<Sample::Outside>(n, "padding_mode", {"zeros", "border", "reflection"}),
                  n.flag("align_corners") ? Sample::Units::kCentres : Sample::Units::kEdges};
  const Val x = n.input(0);
  const Val grid = n.input(1);
  require(x.rank() >= 3 && grid.rank() == x.rank() && is_float(grid.dtype()),
          "cannot sample {} at the grid {}", x.type(), grid.type());
  const auto sample = [&](Val image, DType dtype) {
    return channels_first(n.builder().add(op, {channels_last(cast(image, dtype)), cast(grid, dtype)}));
  };
  if (is_float(x.dtype()) || op.filter != Filter::kNearest) {
    const bool narrow =
        bit_width(x.dtype()) <= (is_float(x.dtype()) ? 32 : 16) && grid.dtype() != DType::kFloat64;
    return cast(sample(x, narrow ? DType::kFloat32 : DType::kFloat64), x.dtype());
  }
  // Elements of any type are picked exactly by sampling their positions, with zero for what lies outside.
  const Val elements = flatten(x, 0, x.rank());
  const Val positions = reshape(iota(size_of(elements, 0)) + 1, {shape_of(x)});
  return gather(pad(elements, 0, 1, 0), cast(sample(positions, DType::kFloat64), DType::kInt64), 0);
}

Val import_affine_grid(Import& n) {
  Builder& builder = n.builder();
  const Val size = n.input(1);
  require(n.input(0).rank() == 3 && size.rank() == 1, "expected matrices and a shape, got {} and {}",
          n.input(0).type(), size.type());
  const int rank = static_cast<int>(size.dim(0).known() ? size.dim(0).value() : n.constant(1).size()) - 2;
  require(rank == 2 || rank == 3, "'size' must have 4 or 5 elements");
  const auto size_at = [&](int axis) { return gather(size, builder.integer(axis), 0); };
  const Val theta = reshape(
      checked(cast(n.input(0), bit_width(n.input(0).dtype()) < 32 ? DType::kFloat32 : n.input(0).dtype()),
              {size}, "a size is negative"),
      {size_at(0), rank, rank + 1});
  const auto column = [&](int index) { return unsqueeze(gather(theta, builder.integer(index), 2), {1}); };
  const auto places = [&](int axis) {
    const Val count = cast(size_at(axis), theta.dtype());
    const Val doubled = unsqueeze(cast(iota(size_at(axis)), theta.dtype()) * 2, {1});
    return n.flag("align_corners") ? (doubled - (count - 1)) / maximum(count - 1, 1)
                                   : (doubled + 1) / count - 1;
  };
  // [N, 1, the axes so far * rank]: each outer axis adds to whole rows of the inner ones.
  const Val first_row = places(rank + 1) * column(0) + column(rank);
  Val grid = unsqueeze(flatten(first_row, 1, 3), {1});
  for (int index = 1; index < rank; ++index) {
    const Val slope = reshape(expand(column(index), {1, size_of(grid, 2) / rank, rank}), {shape_of(grid)});
    grid = unsqueeze(flatten(places(rank + 1 - index) * slope + grid, 1, 3), {1});
  }
  return cast(reshape(grid, {size_at(0), slice(size, 0, 2, kToEnd), rank}), n.input(0).dtype());
}

Val pool_boxes(const Import& n, const PoolBoxes& op, Val boxes, Val images) {
  require(n.input(0).rank() == 4, "expected images, got {}", n.input(0).type());
  return channels_first(n.builder().add(op, {channels_last(n.input(0)), boxes, cast(images, DType::kInt64)}));
}

Val import_roi_align(Import& n) {
  return pool_boxes(
      n,
      {.kind = choice_attr<PoolBoxes::Kind>(n, "mode", {"avg", "max"}),
       .height = n.int_attr("output_height", 1),
       .width = n.int_attr("output_width", 1),
       .scale = n.float_attr("spatial_scale", 1),
       .samples = n.int_attr("sampling_ratio", 0),
       .half_pixel = n.opset() >= 16 && choice_attr<int>(n, "coordinate_transformation_mode",
                                                         {"half_pixel", "output_half_pixel"}) == 0},
      n.input(1), n.input(2));
}

Val import_max_roi_pool(Import& n) {
  const Shape bins = n.ints_attr("pooled_shape");
  require(bins.size() == 2, "'pooled_shape' must have two sizes");
  const Val rois = n.input(1);
  return pool_boxes(n, {PoolBoxes::Kind::kMaxPixel, bins[0], bins[1], n.float_attr("spatial_scale", 1)},
                    slice(rois, 1, 1, kToEnd), gather(rois, n.builder().integer(0), 1));
}

Val import_max_unpool(Import& n) {
  const Val x = n.input(0);
  std::vector<Extent> shape;
  if (n.has_input(2)) {
    shape = {reshape(n.input(2), {x.rank()})};
  } else {
    const Window window = window_attrs(n, x);
    const Shape kernel = n.ints_attr("kernel_shape");
    window.check(x.type());
    require(std::ssize(kernel) == window.rank(), "'kernel_shape' must have {} sizes", window.rank());
    shape = {shape_of(x, {0, 1})};
    for (size_t i = 0; i < kernel.size(); ++i) {
      const auto number = [&](int64_t value) { return n.builder().integer(value); };
      shape.emplace_back((size_of(x, static_cast<int>(i) + 2) - 1) * number(window.strides[i]) +
                         number(kernel[i]) - number(window.pads[i] + window.pads[i + kernel.size()]));
    }
  }
  const Val zeros = expand(n.builder().scalar(x.dtype(), 0), shape);
  const auto flat = [](Val tensor) { return flatten(tensor, 0, tensor.rank()); };
  const Val indices = reshape(flat(n.input(1)), {size_of(flat(x), 0)});
  return reshape(n.builder().add(ScatterElements{}, {flat(zeros), indices, flat(x)}), {shape_of(zeros)});
}

Val import_col2im(Import& n) {
  const Val x = n.input(0);
  const Shape block = n.constant_ints(2);
  require(!block.empty() && block.size() <= 32, "a block cannot have {} axes", block.size());
  const FoldBlocks op{window_attrs(n, static_cast<int>(block.size())), block};
  const Val image = reshape(n.input(1), {std::ssize(block)});
  return cast(n.builder().add(op, {is_float(x.dtype()) ? x : cast(x, DType::kUInt64), image}), x.dtype());
}

/// [N * offset groups, places..., taps, rank]: where each tap reads, innermost axis first.
Val deformed_points(const Import& n, const Window& window, const Shape& kernel, int64_t groups) {
  Builder& builder = n.builder();
  const Val x = n.input(0);
  const int rank = window.rank();
  const int64_t taps = element_count(kernel);
  std::vector<Extent> shape = {size_of(x, 0), groups, taps, rank};
  Vals regular;
  int64_t tap_step = taps;
  for (int axis = 0; axis < rank; ++axis) {
    const auto i = static_cast<size_t>(axis);
    const auto number = [&](int64_t value) { return builder.integer(value); };
    const Val stride = number(window.strides[i]);
    const Val padded = size_of(x, axis + 2) + number(window.pads[i] + window.pads[i + kernel.size()]);
    const Val places = (padded - number(reach(kernel[i], window.dilations[i]).value()) + stride) / stride;
    shape.emplace_back(places);
    tap_step /= kernel[i];
    const Val tap = apply(Math::kMod, iota(number(taps)) / number(tap_step), number(kernel[i]));
    const Val line =
        unsqueeze(tap * number(window.dilations[i]), {1}) + (iota(places) * stride - number(window.pads[i]));
    std::vector<Extent> spread(kernel.size() + 1, 1);
    spread[0] = taps;
    spread[i + 1] = places;
    regular.push_back(reshape(line, spread));
  }
  const Val offsets = flatten(reshape(n.input(2), shape), 0, 2);
  Vals coordinates;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const Val moved =
        gather(offsets, builder.integer(axis), 2) + cast(regular[static_cast<size_t>(axis)], x.dtype());
    coordinates.push_back(unsqueeze(channels_last(moved), {rank + 2}));
  }
  return concat(coordinates, -1);
}

/// Samples what each tap reads, and multiplies that by the filters.
Val import_deform_conv(Import& n) {
  const Val x = n.input(0);
  const Val weights = n.input(1);
  const Window window = window_attrs(n, x);
  window.check(x.type());
  const int rank = window.rank();
  require(weights.rank() == x.rank() && n.input(2).rank() == x.rank(),
          "the weights and the offsets must have the rank of {}", x.type());
  const std::span<const Dim> kernel_dims = std::span(weights.dims()).subspan(2);
  const Shape kernel = all_known(kernel_dims)  ? to_shape(kernel_dims)
                       : n.has("kernel_shape") ? n.ints_attr("kernel_shape")
                                               : Shape(std::span(n.constant(1).shape()).subspan(2));
  const int64_t taps = element_count(kernel);
  const int64_t groups = n.int_attr("group", 1);
  const int64_t offset_groups = n.int_attr("offset_group", 1);
  require(std::ssize(kernel) == rank && taps > 0 && groups > 0 && offset_groups > 0,
          "the kernel's sizes and the groups must be positive");
  const auto share = [&](Val size, int64_t parts) { return size / n.builder().integer(parts); };
  const Val batch = size_of(x, 0);
  const Val channels = size_of(x, 1);

  const Val parts = reshape(x, {batch * n.builder().integer(offset_groups), share(channels, offset_groups),
                                shape_of(x, axis_range(2, x.rank()))});
  const Val points = deformed_points(n, window, kernel, offset_groups);
  const Val places = shape_of(points, axis_range(1, rank + 1));
  Val columns = n.builder().add(Sample{.units = Sample::Units::kPixels}, {channels_last(parts), points});
  if (n.has_input(4)) {
    columns = columns *
              unsqueeze(channels_last(reshape(n.input(4), {size_of(parts, 0), taps, places})), {rank + 2});
  }
  // To [N, groups, places, taps * a group's channels].
  columns = flatten(columns, 1, rank + 1);
  const Val count = size_of(columns, 1);
  columns = move_axis(reshape(columns, {batch, offset_groups, count, taps, size_of(parts, 1)}), 1, 3);
  columns =
      flatten(move_axis(reshape(columns, {batch, count, taps, groups, share(channels, groups)}), 3, 1), 3, 5);
  const Val filters =
      reshape(channels_last(weights), {groups, share(size_of(weights, 0), groups), size_of(columns, 3)});
  Val result = reshape(move_axis(n.builder().add(MatMul{.transpose_b = true}, {columns, filters}), 1, 2),
                       {batch, places, size_of(weights, 0)});
  if (n.has_input(3)) result = result + reshape(n.input(3), {size_of(weights, 0)});
  return channels_first(result);
}

Val import_suppression(Import& n) {
  return n.builder().add(
      SuppressBoxes{n.flag("center_point_box")},
      {n.input(0), n.input(1), n.optional_input(2), n.optional_input(3), n.optional_input(4)});
}

}  // namespace

Family sampling_operators() {
  return {kOnnxDomain,
          {
              {"AffineGrid", import_affine_grid},
              {"Col2Im", import_col2im},
              {"DeformConv", import_deform_conv},
              {"GridSample", import_grid_sample},
              {"MaxRoiPool", import_max_roi_pool},
              {"MaxUnpool", import_max_unpool},
              {"NonMaxSuppression", import_suppression},
              {"RoiAlign", import_roi_align},
          }};
}

}  // namespace sardonyx::onnx

// The operators that copy whole rows and blocks of elements.

#include "ops/movement.h"

#include <algorithm>

#include "onnx/import.h"
#include "ops/elementwise.h"

namespace sardonyx::onnx {
namespace {

Val element(Val list, int64_t index) { return gather(list, list.builder().integer(index), 0); }

/// The number of elements of an input, which is needed before any run.
int length_of(Import& n, size_t input) {
  const std::optional<int64_t> known = n.input(input).type().known_size();
  return static_cast<int>(std::min<int64_t>(known ? *known : n.constant(input).size(), INT32_MAX));
}

Val transpose_axes(Import& n) {
  const Val x = n.input(0);
  if (n.has("perm")) return transpose(x, normalize_axes(n.ints_attr("perm"), x.rank()));
  Axes reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, reversed);
}

Val join(Import& n) {
  const std::optional<int64_t> fallback = n.opset() < 4 ? std::optional(1) : std::nullopt;
  return concat(n.inputs(), n.axis_attr("axis", n.input(0).rank(), fallback));
}

Vals split_parts(Import& n) {
  const Val x = n.input(0);
  const int axis = n.axis_attr("axis", x.rank(), 0);
  const auto count = static_cast<int64_t>(n.output_count());
  require(count > 0 && n.int_attr("num_outputs", count) == count,
          "num_outputs is {}, but there are {} outputs", n.int_attr("num_outputs", count), count);
  Vals sizes;
  if (n.has("split")) {
    for (const int64_t size : n.ints_attr("split")) sizes.push_back(n.builder().integer(size));
  } else if (n.has_input(1) && length_of(n, 1) > 0) {
    require(length_of(n, 1) == count, "there are {} sizes for {} outputs", length_of(n, 1), count);
    const Val list = make_shape(n.builder(), {n.input(1)});
    for (int64_t i = 0; i < count; ++i) sizes.push_back(element(list, i));
  } else {
    const auto parts = static_cast<double>(count);
    const Val size = (size_of(x, axis) + (parts - 1)) / parts;
    sizes.assign(static_cast<size_t>(count), size);
    if (n.opset() >= 18) sizes.back() = size_of(x, axis) - size * (parts - 1);
  }
  require(std::ssize(sizes) == count, "there are {} sizes for {} outputs", sizes.size(), count);
  return split(x, axis, sizes);
}

Val slice_axes(Import& n) {
  const Val x = n.input(0);
  const bool by_inputs = n.opset() >= 10;
  const Val starts = by_inputs ? n.input(1) : n.builder().ints(n.ints_attr("starts"));
  const Val ends = by_inputs ? n.input(2) : n.builder().ints(n.ints_attr("ends"));
  Slice op;
  if (n.has("axes") || n.has_input(3)) {
    op.axes = normalize_axes(by_inputs ? n.constant_ints(3) : n.ints_attr("axes"), x.rank());
  } else {
    const int count = by_inputs ? length_of(n, 1) : static_cast<int>(starts.dim(0).value());
    require(count <= x.rank(), "there are {} starts for a tensor of rank {}", count, x.rank());
    op.axes = axis_range(0, count);
  }
  op.steps = n.has_input(4) ? n.constant_ints(4) : Shape(op.axes.size(), 1);
  return n.builder().add(std::move(op), {x, starts, ends});
}

Pad::Mode pad_mode(const std::string& name) {
  if (name == "reflect") return Pad::Mode::kReflect;
  if (name == "edge") return Pad::Mode::kEdge;
  if (name == "wrap") return Pad::Mode::kWrap;
  require(name == "constant", "the mode is '{}', but must be constant, reflect, edge or wrap", name);
  return Pad::Mode::kConstant;
}

Val pad_axes(Import& n) {
  const Val x = n.input(0);
  Builder& builder = n.builder();
  const Pad op{n.has_input(3) ? normalize_axes(n.constant_ints(3), x.rank()) : axis_range(0, x.rank()),
               pad_mode(n.string_attr("mode", "constant"))};
  const Val pads =
      n.opset() >= 11 ? n.input(1) : builder.ints(n.ints_attr(n.opset() < 2 ? "paddings" : "pads"));
  Val fill = n.has("value") ? builder.scalar(x.dtype(), n.float_attr("value")) : n.optional_input(2);
  if (op.mode != Pad::Mode::kConstant || (fill && fill.type().known_size() == 0)) fill = {};
  return builder.add(op, {x, pads, fill});
}

/// Each axis gets one of size 1 before it, which is expanded and merged with it.
Val tile(Import& n) {
  const Val x = n.input(0);
  Builder& builder = n.builder();
  Vals repeats(x.dims().size(), builder.integer(1));
  if (n.opset() < 6) {
    const double axis = n.constant_number(2);
    require(axis >= 0 && axis < x.rank(), "there is no axis {} in a tensor of rank {}", axis, x.rank());
    repeats[static_cast<size_t>(axis)] = n.input(1);
  } else {
    const Val list = reshape(n.input(1), {x.rank()});
    for (int axis = 0; axis < x.rank(); ++axis) repeats[axis] = element(list, axis);
  }
  Axes added;
  std::vector<Extent> sizes;
  Regroup pairs;
  for (int axis = 0; axis < x.rank(); ++axis) {
    added.push_back(2 * axis);
    sizes.insert(sizes.end(), {repeats[axis], 1});
    pairs.runs.push_back({2 * axis, 2});
  }
  return builder.add(std::move(pairs), {expand(unsqueeze(x, added), sizes)});
}

Val center_crop_pad(Import& n) {
  const Val x = n.input(0);
  const Axes axes = n.has("axes") ? normalize_axes(n.ints_attr("axes"), x.rank()) : axis_range(0, x.rank());
  const Val wanted = reshape(cast(n.input(1), DType::kInt64), {std::ssize(axes)});
  // Division truncates, which puts the odd element at the end both when padding and when cropping.
  const Val added = wanted - shape_of(x, axes);
  const Val before = added / 2;
  return n.builder().add(Pad{axes}, {x, concat({before, added - before}, 0)});
}

/// The attributes of DepthToSpace and SpaceToDepth.
struct Blocks {
  explicit Blocks(Import& n) : size(n.int_attr("blocksize")) {
    const std::string mode = n.string_attr("mode", "DCR");
    require(mode == "DCR" || mode == "CRD", "the mode is '{}', but must be DCR or CRD", mode);
    require(size > 0 && size <= (1 << 20), "the block size {} is out of range", size);
    require(n.input(0).rank() == 4, "expected an image of rank 4, got {}", n.input(0).type());
    channels_last = mode == "DCR";
  }

  int64_t size;
  bool channels_last;  ///< Depth is ordered [row, column, channel], and otherwise [channel, row, column].
};

Val depth_to_space(Import& n) {
  const auto [block, last] = Blocks(n);
  const Val x = n.input(0);
  const Val batch = size_of(x, 0);
  const Val channels = size_of(x, 1) / static_cast<double>(block * block);
  const Val image = shape_of(x, {2, 3});
  const Val cells = last ? transpose(reshape(x, {batch, block, block, channels, image}), {0, 3, 4, 1, 5, 2})
                         : transpose(reshape(x, {batch, channels, block, block, image}), {0, 1, 4, 2, 5, 3});
  return n.builder().add(Regroup{{{0, 1}, {1, 1}, {2, 2}, {4, 2}}}, {cells});
}

Val space_to_depth(Import& n) {
  const auto [block, last] = Blocks(n);
  const Val x = n.input(0);
  const auto side = static_cast<double>(block);
  const Val cells =
      reshape(x, {shape_of(x, {0, 1}), size_of(x, 2) / side, block, size_of(x, 3) / side, block});
  return flatten(transpose(cells, last ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4}), 1, 4);
}

}  // namespace

Family movement_operators() {
  return {kOnnxDomain,
          {
              {"Transpose", transpose_axes},
              {"Concat", join},
              {"Split", split_parts},
              {"Slice", slice_axes},
              {"Pad", pad_axes},
              {"Tile", tile},
              {"CenterCropPad", center_crop_pad},
              {"DepthToSpace", depth_to_space},
              {"SpaceToDepth", space_to_depth},
              {"Gather",
               [](Import& n) {
                 return gather(n.input(0), n.input(1), n.axis_attr("axis", n.input(0).rank(), 0));
               }},
          }};
}

}  // namespace sardonyx::onnx

#include "ops/sample.h"

#include "ir/infer.h"

namespace sardonyx {
namespace {

void infer_sample(Infer& s) {
  const Type& x = s.in(0);
  const Type& points = s.in(1);
  require(is_float(x.dtype) && points.dtype == x.dtype && x.rank() >= 3 && points.rank() >= 2 &&
              may_equal(points.dim(-1), x.rank() - 2),
          "cannot sample an image of {} (channels last) at the points {}", x, points);
  // A sample's taps multiply with each axis.
  require(x.rank() - 2 <= 8, "cannot sample more than 8 spatial axes");
  Dims dims = points.dims;
  dims.front() = unify(x.dim(0), points.dim(0), "the batch sizes of the image and the points");
  dims.back() = x.dim(-1);
  s.add(x.dtype, std::move(dims));
}

void infer_pool_boxes(Infer& s) {
  const auto& op = s.attrs<PoolBoxes>();
  const Type& x = s.in(0);
  const Type& boxes = s.in(1);
  require(is_float(x.dtype) && x.rank() == 4, "expected images of floats, got {}", x);
  require(boxes.dtype == x.dtype && boxes.rank() == 2 && may_equal(boxes.dim(1), 4),
          "expected four numbers of type {} for each box, got {}", x.dtype, boxes);
  require(s.in(2).dtype == DType::kInt64 && s.in(2).rank() == 1, "expected an int64 for each box, got {}",
          s.in(2));
  require(op.height > 0 && op.width > 0, "cannot pool to {} by {}", op.height, op.width);
  require(op.samples >= 0 && op.samples <= 256, "the sampling ratio is {}, but must be from 0 to 256",
          op.samples);
  s.add(x.dtype, {unify(boxes.dim(0), s.in(2).dim(0), "the numbers of boxes and of their images"), op.height,
                  op.width, x.dim(3)});
}

void infer_fold_blocks(Infer& s) {
  const auto& [window, block] = s.attrs<FoldBlocks>();
  const Type& columns = s.in(0);
  const std::optional<Dims> image = s.ints(1);
  const int64_t taps = element_count(block);
  require(columns.rank() == 3 && taps > 0 && (!columns.dim(1).known() || columns.dim(1).value() % taps == 0),
          "{} does not hold blocks of {}", columns, block);
  require(image && image->size() == block.size(), "the image must have as many axes as the block {}", block);
  window.check(Type::of_rank(columns.dtype, block.size() + 2));
  Dims dims = {columns.dim(0), floor_div(columns.dim(1), taps)};
  Dim blocks = 1;
  for (size_t axis = 0; axis < block.size(); ++axis) {
    const Dim& size = dims.emplace_back((*image)[axis]);
    require(!size.known() || size.value() >= 0, "the image has the negative size {}", size);
    blocks = blocks * slide(window, static_cast<int>(axis), size, block[axis]).output;
  }
  unify(blocks, columns.dim(2), "the blocks that fit the image and those given");
  s.add(columns.dtype, std::move(dims));
}

}  // namespace

const OpDef Sample::def = {.name = "Sample", .infer = infer_sample};
const OpDef PoolBoxes::def = {.name = "PoolBoxes", .infer = infer_pool_boxes};
const OpDef FoldBlocks::def = {
    .name = "FoldBlocks", .infer = infer_fold_blocks, .shape_inputs = inputs_at(1)};
const OpDef SuppressBoxes::def = {.name = "SuppressBoxes",
                                  .infer = [](Infer& s) { s.add(DType::kInt64, {Dim::unknown(), 3}); },
                                  .dynamic = true};

}  // namespace sardonyx

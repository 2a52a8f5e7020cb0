#include "ops/block_matmul.h"

#include "base/integer.h"
#include "ir/infer.h"

namespace sardonyx {
namespace {

void infer_block_matmul(Infer& s) {
  const auto& op = s.attrs<BlockMatMul>();
  const Type& a = s.in(BlockMatMul::kRows);
  require(is_float(a.dtype) && bit_width(a.dtype) <= 32 && a.rank() > 0 && may_equal(a.dim(-1), op.depth),
          "expected rows of {} floats, got {}", op.depth, a);
  const Type& codes = s.in(BlockMatMul::kCodes);
  const Dim& columns = codes.dim(0);
  const int64_t blocks = ceil_div(op.depth, op.block);
  const auto fits = [&](const Type& x, int64_t each) {
    return x.rank() == 2 && x.dim(0) == columns && x.dim(1) == each;
  };
  const Type& scales = s.in(BlockMatMul::kScales);
  require(codes.dtype == DType::kUInt8 && fits(codes, blocks * op.block / 8 * op.bits) &&
              is_float(scales.dtype) && fits(scales, blocks),
          "the weights {} and scales {} do not make {} blocks of {}", codes, scales, blocks, op.block);
  if (s.has(BlockMatMul::kZeroPoints)) {
    const Type& zeros = s.in(BlockMatMul::kZeroPoints);
    require(is_float(zeros.dtype)
                ? fits(zeros, blocks)
                : zeros.dtype == DType::kUInt8 && fits(zeros, ceil_div(blocks * op.bits, 8)),
            "the zero points {} do not fit the scales {}", zeros, scales);
  }
  Dims dims = a.dims;
  dims.back() = columns;
  s.add(a.dtype, std::move(dims));
}

}  // namespace

const OpDef BlockMatMul::def = {.name = "BlockMatMul", .infer = infer_block_matmul};

std::string BlockMatMul::describe() const { return text("bits={} block={}", bits, block); }

}  // namespace sardonyx

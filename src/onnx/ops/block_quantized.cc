// com.microsoft's operators on weights that are quantized in blocks.

#include <bit>

#include "base/integer.h"
#include "onnx/import.h"
#include "ops/block_matmul.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace sardonyx::onnx {
namespace {

int bits_attr(const Import& n) {
  const int64_t bits = n.int_attr("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorCode::kNotImplemented, "weights can have 2, 4 or 8 bits, not {}", bits);
  return static_cast<int>(bits);
}

void check_block(int64_t block) {
  require(block >= 16 && block <= INT32_MAX && std::has_single_bit(static_cast<uint64_t>(block)),
          "the block size is {}, but must be a power of two from 16 up", block);
}

/// Spreads the codes in each byte of the last axis out, low bits first.
Val unpack(Val bytes, int bits) {
  require(bytes.dtype() == DType::kUInt8, "expected packed bytes, got {}", bytes.type());
  if (bits == 8) return bytes;
  const int rank = bytes.rank();
  Vals codes;
  for (int shift = 0; shift < 8; shift += bits) {
    codes.push_back(unsqueeze(apply(Math::kShiftRight, bytes, shift) & ((1 << bits) - 1), {rank}));
  }
  return flatten(concat(codes, rank), rank - 1, rank + 1);
}

/// Input `index` as [rows, each]. A constant stays one, without being read.
Val as_matrix(const Import& n, size_t index, const char* what, int64_t rows, int64_t each) {
  const Val x = n.input(index);
  const int64_t size = checked_mul(rows, each);
  require(x.type().known_size().value_or(size) == size, "expected {} by {} {}, got {}", rows, each, what,
          x.type());
  return x.is_constant() ? n.builder().constant(reshaped(x.var()->constant, {rows, each}))
                         : reshape(x, {rows, each});
}

/// For weights that are fed, or whose blocks are given row by row.
Val multiply_spelled_out(const BlockMatMul& op, const Vals& in, Val blocks) {
  Builder& builder = in[0].builder();
  const Val depth = builder.integer(op.depth);
  blocks = blocks ? slice(blocks, 0, 0, op.depth) : iota(depth) / builder.integer(op.block);
  const auto real = [&](Val x) { return cast(x, DType::kFloat32); };
  const Val codes = real(slice(unpack(in[BlockMatMul::kCodes], op.bits), 1, 0, op.depth));
  Val zeros = in[BlockMatMul::kZeroPoints];
  if (zeros) zeros = real(gather(is_float(zeros.dtype()) ? zeros : unpack(zeros, op.bits), blocks, 1));
  const Val weights = (zeros ? codes - zeros : codes - (1 << (op.bits - 1))) *
                      real(gather(in[BlockMatMul::kScales], blocks, 1));
  return cast(matmul(real(in[0]), transpose(weights, {1, 0})), in[0].dtype());
}

Val import_matmul_nbits(Import& n) {
  if (n.flag("weight_prepacked"))
    fail(ErrorCode::kNotImplemented, "its weights are packed for another runtime's GPU kernels");
  const BlockMatMul op{n.int_attr("K"), n.int_attr("block_size"), bits_attr(n),
                       n.int_attr("accuracy_level", 0) == 4};
  const int64_t columns = n.int_attr("N");
  check_block(op.block);
  require(op.depth > 0 && op.depth <= INT32_MAX && columns > 0, "the weights cannot be {} by {}", op.depth,
          columns);
  const Val a = n.input(0);
  require(a.rank() > 0 && may_equal(a.dim(-1), op.depth), "expected rows of {} floats, got {}", op.depth,
          a.type());
  Val product;
  if (n.input(1).type().known_size() == 0) {  // a projection that is left out
    product = expand(n.builder().scalar(a.dtype(), 0), {shape_of(a, axis_range(0, a.rank() - 1)), columns});
  } else {
    const int64_t blocks = ceil_div(op.depth, op.block);
    Vals in = {a, as_matrix(n, 1, "bytes of weights", columns, blocks * op.block / 8 * op.bits),
               as_matrix(n, 2, "scales", columns, blocks), Val()};
    if (n.has_input(3)) {
      in.back() = as_matrix(n, 3, "zero points", columns,
                            is_float(n.input(3).dtype()) ? blocks : ceil_div(blocks * op.bits, 8));
    }
    const bool constant = in[1].is_constant() && in[2].is_constant() && (!in[3] || in[3].is_constant());
    product = constant && !n.has_input(4) ? n.builder().add(op, in)
                                          : multiply_spelled_out(op, in, n.optional_input(4));
  }
  return n.has_input(5) ? product + squeeze(as_matrix(n, 5, "biases", 1, columns), {0}) : product;
}

Val import_gather_block_quantized(Import& n) {
  Builder& builder = n.builder();
  const Val data = n.input(0);
  const Val scales = n.input(2);
  const int rank = data.rank();
  const int gathered = n.axis_attr("gather_axis", rank, 0);
  const int quantized = n.axis_attr("quantize_axis", rank, 1);
  const bool packed = data.dtype() == DType::kUInt8;
  const int bits = packed ? bits_attr(n) : 8;
  int64_t block = n.int_attr("block_size", 128);
  if (block == 0 && is_float(data.dtype())) block = int64_t{1} << 30;
  check_block(block);
  require(bits == 8 || gathered != rank - 1, "packed weights cannot be gathered along their last axis");
  require(scales.rank() == rank && is_float(scales.dtype()), "the scales {} do not fit the weights {}",
          scales.type(), data.type());
  for (int axis = 0; axis < rank; ++axis) {
    const Dim size = data.dim(axis) * (axis == rank - 1 ? 8 / bits : 1);
    require(axis == quantized
                ? may_equal(scales.dim(axis), ceil_div(size, Dim(block)))
                : may_equal(scales.dim(axis), size) || (is_float(data.dtype()) && scales.dim(axis) == 1),
            "the scales {} do not fit the weights {} in blocks of {}", scales.type(), data.type(), block);
  }

  // An index out of range gives zeros.
  const Val size = size_of(data, gathered);
  const Val given = cast(n.input(1), DType::kInt64);
  const Val valid = (given >= -size) & (given < size);
  const Val indices = where(valid, where(given < 0, given + size, given), 0);
  const Val block_size = builder.integer(block);
  const auto unpacked = [&](Val x) { return cast(packed ? unpack(x, bits) : x, DType::kFloat32); };
  const Val codes = unpacked(gather(data, indices, gathered));
  const auto of_blocks = [&](Val table) {
    return gather(table,
                  gathered == quantized      ? indices / block_size
                  : table.dim(gathered) == 1 ? indices * 0
                                             : indices,
                  gathered);
  };
  const auto of_elements = [&](Val blocks) {
    if (gathered == quantized) return blocks;
    const int axis = quantized < gathered ? quantized : quantized + indices.rank() - 1;
    return gather(blocks, iota(size_of(codes, axis)) / block_size, axis);
  };
  Val centered = packed ? codes - (1 << (bits - 1)) : codes;
  if (n.has_input(3)) {
    const Val zeros = n.input(3);
    require(zeros.dtype() == data.dtype() && zeros.rank() == rank,
            "the zero points {} do not fit the weights {}", zeros.type(), data.type());
    for (int axis = 0; axis < rank; ++axis) {
      require(may_equal(zeros.dim(axis), ceil_div(scales.dim(axis), Dim(axis == rank - 1 ? 8 / bits : 1))),
              "the zero points {} do not fit the scales {}", zeros.type(), scales.type());
    }
    centered = codes - of_elements(unpacked(of_blocks(zeros)));
  }
  const Val result = centered * of_elements(cast(of_blocks(scales), DType::kFloat32));
  return cast(
      where(unsqueeze(valid, axis_range(valid.rank(), valid.rank() + rank - 1 - gathered)), result, 0),
      scales.dtype());
}

}  // namespace

Family block_quantized_operators() {
  return {kMicrosoftDomain,
          {{"GatherBlockQuantized", import_gather_block_quantized}, {"MatMulNBits", import_matmul_nbits}}};
}

}  // namespace sardonyx::onnx

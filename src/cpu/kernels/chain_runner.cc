#include "cpu/kernels/chain_runner.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "base/integer.h"
#include "base/memory.h"

namespace sardonyx::cpu {
namespace {

constexpr int64_t kStackBytes = 64 << 10;
constexpr int64_t kLargestBlock = 1024;
/// Rows of fewer vectors than this are gathered whole, unless they end on a whole vector.
constexpr int kNarrowRow = 4;

using TileOperands = SmallVector<TileOperand, 8>;

Loop find_loop(const MathOp& op, DType dtype) {
  Loop loop;
  if (op.fn == Math::kCast) {
    loop = cast_loop(dtype, op.to);
  } else {
    if (dtype == DType::kFloat32) loop = float_loop(op);
    if (loop.run == nullptr) loop = transcendental_loop(op.fn, dtype);
    if (loop.run == nullptr) loop = typed_loop(op.fn, dtype);
  }
  if (loop.run == nullptr) loop = plain_loop(op.fn, dtype);
  if (loop.run == nullptr) fail(ErrorCode::kNotImplemented, "{} is not implemented for {}", op.fn, dtype);
  return loop;
}

/// A dtype through which two vector loops make the cast exactly, where no single one makes it.
DType stepping_stone(DType from, DType to) {
  if (cast_loop(from, to).run != nullptr) return DType::kUndefined;
  DType stone = DType::kUndefined;
  if (is_float(from)) {
    if (bit_width(from) < 32) stone = DType::kFloat32;
    if (from == DType::kFloat64 && is_integer(to) && bit_width(to) < 32) stone = DType::kInt32;
  } else if (is_float(to)) {
    if (bit_width(from) <= 16 || to == DType::kFloat16) stone = DType::kFloat32;
  } else {
    stone = bit_width(from) <= 16 ? DType::kInt32 : DType::kInt64;
  }
  const bool possible = stone != DType::kUndefined && cast_loop(from, stone).run != nullptr &&
                        cast_loop(stone, to).run != nullptr;
  return possible ? stone : DType::kUndefined;
}

bool is_scalar(const TileOperand& operand) { return operand.constant_along_row && operand.row_stride == 0; }

/// Whether rows of `columns` elements can be read as one long row.
bool joins(const TileOperand& operand, int64_t columns) {
  return operand.row_stride == (operand.constant_along_row ? 0 : columns);
}

TileOperand moved(TileOperand operand, int size, int64_t row, int64_t column) {
  const int64_t offset = row * operand.row_stride + (operand.constant_along_row ? 0 : column);
  operand.data = static_cast<const std::byte*>(operand.data) + offset * size;
  return operand;
}

/// Copies in pieces of a fixed size, the last overlapping, as calling memcpy costs more than a short row.
template <size_t kPiece>
void copy_rows(int64_t rows, size_t bytes, const std::byte* from, int64_t from_stride, std::byte* to,
               int64_t to_stride) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece) return copy_rows<kPiece / 2>(rows, bytes, from, from_stride, to, to_stride);
  }
  for (int64_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    if constexpr (kPiece == 32) {
      for (size_t i = kPiece; i + kPiece < bytes; i += kPiece) std::memcpy(to + i, from + i, kPiece);
    }
    std::memcpy(to, from, kPiece);
    std::memcpy(to + bytes - kPiece, from + bytes - kPiece, kPiece);
  }
}

/// Repeats one element along each row. It writes 16 bytes at a time, and up to 15 past the end.
template <size_t kSize>
void fill_rows(int size, int64_t rows, size_t bytes, const std::byte* from, int64_t from_stride,
               std::byte* to) {
  if constexpr (kSize > 1) {
    if (size != kSize) return fill_rows<kSize / 2>(size, rows, bytes, from, from_stride, to);
  }
  for (int64_t row = 0; row < rows; ++row, from += from_stride, to += bytes) {
    std::array<std::array<std::byte, kSize>, 16 / kSize> piece;
    for (auto& element : piece) std::memcpy(element.data(), from, kSize);
    for (size_t i = 0; i < bytes; i += sizeof(piece)) std::memcpy(to + i, &piece, sizeof(piece));
  }
}

/// Makes a dense copy of `padded` elements. The padding repeats a real one, so that it raises no new error.
void gather(const TileOperand& from, int size, int64_t rows, int64_t columns, int64_t padded, std::byte* to) {
  const auto* source = static_cast<const std::byte*>(from.data);
  const int64_t bytes = columns * size;
  if (from.constant_along_row) {
    fill_rows<16>(size, rows, bytes, source, from.row_stride * size, to);
  } else {
    copy_rows<32>(rows, bytes, source, from.row_stride * size, to, bytes);
  }
  const int64_t last = (rows - 1) * from.row_stride + (from.constant_along_row ? 0 : columns - 1);
  fill_rows<16>(size, 1, padded * size - rows * bytes, source + last * size, 0, to + rows * bytes);
}

}  // namespace

struct ChainRunner::Tile {
  int64_t rows;
  int64_t columns;
  const TileOperand* inputs;
  std::byte* out;
  int64_t out_stride;
};

ChainRunner::ChainRunner(const Chain& chain, std::span<const DType> inputs) {
  ensure(!chain.empty() && std::ssize(inputs) == chain.input_count, "a chain has a dtype for each input");
  for (const DType dtype : inputs) input_sizes_.push_back(static_cast<uint8_t>(element_size(dtype)));
  std::vector<DType> registers(inputs.begin(), inputs.end());
  add_stages(chain, registers);
  assign_slots(registers);
  result_size_ = static_cast<int>(element_size(registers.back()));

  int64_t largest = 1;
  for (const DType dtype : registers) largest = std::max<int64_t>(largest, element_size(dtype));
  // Gathering takes a further slot for each input and one for the result, each with room to write past its
  // end.
  const int64_t room = kStackBytes / (slot_count_ + chain.input_count + 1) - 2 * kAlignment;
  block_size_ = std::min(room / largest, kLargestBlock) / width_ * width_;
  ensure(block_size_ > 0, "a chain's registers fit the stack");
  slot_bytes_ = round_up(block_size_ * largest, kAlignment) + kAlignment;
}

/// Afterwards the stages' operands index `registers`, to which each stage adds its result.
void ChainRunner::add_stages(const Chain& chain, std::vector<DType>& registers) {
  const auto add = [&](const MathOp& op, std::array<int, 3> operands, DType result) {
    const DType dtype = registers.at(operands.at(arity(op.fn) - 1));
    const Loop loop = find_loop(op, dtype);
    stages_.push_back({loop, {op, dtype}, arity(op.fn), operands});
    width_ = std::max(width_, loop.width);
    cost_ += loop.cost;
    registers.push_back(result);
    return static_cast<int>(registers.size()) - 1;
  };
  SmallVector<int, 32> renamed;
  for (int i = 0; i < chain.input_count; ++i) renamed.push_back(i);
  for (const Chain::Instruction& instruction : chain.instructions) {
    MathOp op = instruction.op;
    std::array<int, 3> operands{};
    for (int i = 0; i < arity(op.fn); ++i) operands.at(i) = renamed[instruction.operands.at(i)];
    if (op.fn == Math::kCast && registers[operands[0]] == op.to) op.fn = Math::kBitCast;
    if (op.fn == Math::kCast) {
      const DType stone = stepping_stone(registers[operands[0]], op.to);
      if (stone != DType::kUndefined) operands[0] = add({.fn = Math::kCast, .to = stone}, operands, stone);
    }
    renamed.push_back(add(op, operands, instruction.dtype));
  }
}

/// Turns register numbers into places. A result takes the slot of a dead value, and may so overwrite an
/// operand of its own element size.
void ChainRunner::assign_slots(std::span<const DType> registers) {
  const int inputs = static_cast<int>(input_count());
  const int count = static_cast<int>(stages_.size());
  std::vector<int> last_use(registers.size(), -1);
  for (int s = 0; s < count; ++s) {
    for (int i = 0; i < stages_[s].arity; ++i) last_use[stages_[s].operands.at(i)] = s;
  }
  std::vector<int> holders;
  for (int s = 0; s < count; ++s) {
    Stage& stage = stages_[s];
    for (int& operand : stage.operands) {
      if (operand >= inputs) operand = stages_[operand - inputs].result;
    }
    if (s + 1 == count) break;
    auto slot = std::ranges::find_if(holders, [&](int held) {
      return last_use[held] < s ||
             (last_use[held] == s && element_size(registers[held]) == element_size(registers[inputs + s]));
    });
    if (slot == holders.end()) slot = holders.emplace(slot);
    *slot = inputs + s;
    stage.result = inputs + static_cast<int>(slot - holders.begin());
  }
  slot_count_ = static_cast<int>(holders.size());
}

void ChainRunner::run(int64_t rows, int64_t columns, const TileOperand* inputs, void* out,
                      int64_t out_stride) const {
  if (rows <= 0 || columns <= 0) return;
  if (rows > 1 && out_stride == columns &&
      std::all_of(inputs, inputs + input_count(),
                  [&](const TileOperand& in) { return joins(in, columns); })) {
    columns *= rows;
    rows = 1;
  }
  alignas(kAlignment) std::array<std::byte, kStackBytes> slots;
  const Tile tile{rows, columns, inputs, static_cast<std::byte*>(out), out_stride};
  int64_t whole = columns & -int64_t{width_};
  const bool narrow = columns < std::min<int64_t>(kNarrowRow * width_, block_size_);
  if (whole != columns && narrow && (rows == 1 || out_stride == columns)) whole = 0;
  if (whole > 0) run_whole_vectors({rows, whole, inputs, tile.out, out_stride}, slots.data());
  if (whole < columns) run_gathered(tile, whole, slots.data());
}

void ChainRunner::run_block(const Tile& block, std::byte* slots) const {
  const int inputs = static_cast<int>(input_count());
  for (const Stage& stage : stages_) {
    const bool last = &stage == &stages_.back();
    LoopCall call{&stage.parameters,
                  block.rows,
                  block.columns,
                  {},
                  last ? block.out : slots + (stage.result - inputs) * slot_bytes_,
                  last ? block.out_stride : block.columns};
    bool one_row = call.out_stride == block.columns;
    for (int i = 0; i < stage.arity; ++i) {
      const int place = stage.operands[i];
      call.in[i] = place < inputs ? block.inputs[place]
                                  : TileOperand{slots + (place - inputs) * slot_bytes_, block.columns};
      one_row = one_row && joins(call.in[i], block.columns);
    }
    if (one_row) {
      call.columns *= call.rows;
      call.rows = 1;
    }
    stage.loop.run(call);
  }
}

void ChainRunner::run_whole_vectors(const Tile& tile, std::byte* slots) const {
  if (slot_count_ == 0 || tile.rows * tile.columns <= block_size_) return run_block(tile, slots);
  const int64_t block_rows = std::max<int64_t>(block_size_ / tile.columns, 1);
  TileOperands inputs(input_count());
  for (int64_t row = 0; row < tile.rows; row += block_rows) {
    for (int64_t column = 0; column < tile.columns; column += block_size_) {
      for (size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = moved(tile.inputs[i], input_size(i), row, column);
      run_block({std::min(block_rows, tile.rows - row), std::min(block_size_, tile.columns - column),
                 inputs.data(), tile.out + (row * tile.out_stride + column) * result_size_, tile.out_stride},
                slots);
    }
  }
}

/// Runs the columns from `first_column` on as single rows, padded to whole vectors.
void ChainRunner::run_gathered(const Tile& tile, int64_t first_column, std::byte* slots) const {
  const int64_t columns = tile.columns - first_column;
  int64_t block_rows = tile.rows;
  if (block_rows * columns > block_size_) {
    block_rows = block_size_ / columns;
    if (block_rows > width_) block_rows &= -int64_t{width_};
  }
  std::byte* const result = slots + slot_count_ * slot_bytes_;
  TileOperands inputs(input_count());
  for (int64_t row = 0; row < tile.rows; row += block_rows) {
    const int64_t rows = std::min(block_rows, tile.rows - row);
    const int64_t padded = (rows * columns + width_ - 1) & -int64_t{width_};
    const bool exact = padded == rows * columns;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TileOperand input = moved(tile.inputs[i], input_size(i), row, first_column);
      std::byte* const copy = result + (i + 1) * slot_bytes_;
      const bool usable = is_scalar(input) || (exact && joins(input, columns));
      const bool kept = exact && row > 0 && input.row_stride == 0;
      if (!usable && !kept) gather(input, input_size(i), rows, columns, padded, copy);
      inputs[i] = usable ? input : TileOperand{copy};
    }
    std::byte* const out = tile.out + (row * tile.out_stride + first_column) * result_size_;
    const bool direct = exact && tile.out_stride == columns;
    run_block({1, padded, inputs.data(), direct ? out : result, 0}, slots);
    const int64_t bytes = columns * result_size_;
    if (!direct) copy_rows<32>(rows, bytes, result, bytes, out, tile.out_stride * result_size_);
  }
}

}  // namespace sardonyx::cpu

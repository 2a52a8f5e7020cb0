#include "cpu/packed_matrices.h"

#include <algorithm>

#include "cpu/kernels/copy.h"

namespace sardonyx::cpu {
namespace {

// A piece is still in the L2 cache when it is packed.
constexpr int64_t kPieceFloats = 48 * 1024;

// How a matrix is cut into pieces, in terms of its rows and columns in the file.
struct Pieces {
  int64_t rows, columns;
  int64_t piece_rows, piece_columns;

  Pieces(int64_t all_rows, int64_t all_columns, int64_t row_multiple) : rows(all_rows), columns(all_columns) {
    piece_columns = std::min(columns, round_up(kPieceFloats / row_multiple, panel_width()));
    piece_rows = std::max<int64_t>(1, kPieceFloats / piece_columns / row_multiple) * row_multiple;
  }
  int64_t across() const { return ceil_div(columns, piece_columns); }
  int64_t count() const { return ceil_div(rows, piece_rows) * across(); }
};

/// `pack_rows` or, if `transposed`, `pack_columns` for 16-bit elements.
void pack_narrow(const uint16_t* source, int64_t depth, int64_t columns, bool transposed, uint16_t* packed,
                 int64_t panel_stride) {
  const int64_t width = panel_width();
  for (int64_t column = 0; column < columns; column += width, packed += panel_stride) {
    const int64_t count = std::min(width, columns - column);
    if (count < width) std::fill_n(packed, depth * width, 0);
    constexpr int64_t kBytes = sizeof(uint16_t);
    const CopyBlock block =
        transposed ? CopyBlock{kBytes, {depth, kBytes, width * kBytes}, {count, depth * kBytes, kBytes}}
                   : CopyBlock{count * kBytes, {}, {depth, columns * kBytes, width * kBytes}};
    block_copier(block)(block, reinterpret_cast<const std::byte*>(source + column * (transposed ? depth : 1)),
                        reinterpret_cast<std::byte*>(packed));
  }
}

}  // namespace

PackedMatrices::PackedMatrices(WeightLoader& loader, const std::shared_ptr<const Constant>& weights,
                               int64_t depth, int64_t columns, bool transposed)
    : matrix_stride_(packed_size(depth, columns)) {
  const int64_t per_float = weights->dtype() == DType::kFloat32 ? 1 : 2;
  matrix_stride_ /= per_float;
  const int64_t count = weights->size() == 0 ? 0 : weights->size() / (depth * columns);
  std::shared_ptr<void>& shared =
      loader.shared_form(weights, text("panels {} {} {}", depth, columns, transposed));
  const bool is_first_use = shared == nullptr;
  if (is_first_use)
    shared =
        loader.allocate(static_cast<size_t>(std::max<int64_t>(1, count * matrix_stride_)) * sizeof(float));
  memory_ = shared;
  auto* packed = static_cast<float*>(memory_.get());
  first_ = {packed, panel_width() / per_float, depth * panel_width() / per_float, weights->dtype()};
  if (count == 0 || !is_first_use) return;

  const Pieces pieces = transposed ? Pieces(columns, depth, panel_width()) : Pieces(depth, columns, 4);
  loader.schedule(count * pieces.count(), [=, *this](int64_t task) {
    const int64_t matrix = task / pieces.count();
    const int64_t row = task % pieces.count() / pieces.across() * pieces.piece_rows;
    const int64_t column = task % pieces.across() * pieces.piece_columns;
    const int64_t height = std::min(pieces.piece_rows, pieces.rows - row);
    const int64_t width = std::min(pieces.piece_columns, pieces.columns - column);
    const int64_t first = (matrix * pieces.rows + row) * pieces.columns + column;

    const auto buffer = std::make_unique_for_overwrite<float[]>(static_cast<size_t>(height * width));
    if (width == pieces.columns) {
      weights->read(first, height * width, buffer.get());
    } else {
      for (int64_t r = 0; r < height; ++r)
        weights->read(first + r * pieces.columns, width,
                      reinterpret_cast<std::byte*>(buffer.get()) + r * width * element_size(first_.dtype));
    }
    const Panels target = transposed ? (*this)[matrix].from(column, row) : (*this)[matrix].from(row, column);
    float* to = packed + (target.data - packed);
    if (per_float == 2) {
      pack_narrow(reinterpret_cast<const uint16_t*>(buffer.get()), transposed ? width : height,
                  transposed ? height : width, transposed, reinterpret_cast<uint16_t*>(to),
                  2 * target.panel_stride);
    } else if (transposed) {
      pack_columns(buffer.get(), width, width, height, to, target.panel_stride);
    } else {
      pack_rows(buffer.get(), width, height, width, to, target.panel_stride);
    }
  });
}

}  // namespace sardonyx::cpu

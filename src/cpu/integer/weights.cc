#include "cpu/integer/weights.h"

#include <algorithm>
#include <cstring>

#include "base/scalar.h"
#include "cpu/kernels/copy.h"

namespace sardonyx::cpu {
namespace {

using enum IntegerProduct::Input;

void copy_block(const CopyBlock& block, const std::byte* from, std::byte* to) {
  block_copier(block)(block, from, to);
}

}  // namespace

WeightLayout::WeightLayout(const IntegerProduct& op, DType dtype, const Shape& shape, bool signed_weights)
    : by_columns(op.window || op.transpose_weights), is_signed(signed_weights), flip(flip_of(dtype)) {
  const std::span<const int64_t> sizes = shape;
  if (op.window) {
    matrices = op.groups;
    columns = shape[0] / op.groups;
    taps = element_count(sizes.subspan(2));
    depth = shape[1] * taps;
  } else {
    matrices = element_count(sizes.first(sizes.size() - 2));
    columns = sizes[sizes.size() - (by_columns ? 2 : 1)];
    depth = sizes[sizes.size() - (by_columns ? 1 : 2)];
  }
  padded_columns_ = round_up(columns, integer_panel_width());
  const int64_t column_bytes = checked_add(depth, 16) / 8 * 8;  // at least the padded depth and a Column
  matrix_bytes_ = round_up(checked_mul(padded_columns_, column_bytes), kAlignment);
}

int64_t WeightLayout::source_offset(int64_t matrix, int64_t strip) const {
  return matrix * columns * depth + strip * kStripColumns * (by_columns ? depth : 1);
}

/// Gives each column a row of `room`, in the order of depth.
void WeightLayout::gather_columns(const std::byte* source, int64_t count, std::byte* room) const {
  const int64_t stride = padded_depth(depth);
  if (depth == 0) return;
  if (!by_columns) return copy_block({1, {count, 1, stride}, {depth, columns, 1}}, source, room);
  const int64_t channels = depth / taps;
  for (int64_t c = 0; c < count; ++c) {
    copy_block({1, {taps, 1, channels}, {channels, taps, 1}}, source + c * depth, room + c * stride);
  }
}

void WeightLayout::pack_strip(const std::byte* source, int64_t matrix, int64_t strip, std::byte* room,
                              std::byte* packed, std::atomic<int>& largest) const {
  const int64_t first = strip * kStripColumns;
  const int64_t count = std::min(kStripColumns, columns - first);
  const int64_t stride = padded_depth(depth);
  const int64_t width = integer_panel_width();
  std::memset(room, 0, static_cast<size_t>(round_up(count, width) * stride));
  gather_columns(source, count, room);

  auto* facts = reinterpret_cast<Column*>(packed + panel_offset(matrix, padded_columns_)) + first;
  const int64_t length = depth;
  const uint8_t mask = flip;
  int most = 0;
  for (int64_t c = 0; c < count; ++c) {
    auto* column = reinterpret_cast<uint8_t*>(room) + c * stride;
    uint8_t low = 255;
    uint8_t high = 0;
    uint32_t sum = 0;
    for (int64_t k = 0; k < length; ++k) {
      const auto weight = static_cast<uint8_t>(column[k] ^ mask);
      low = std::min(low, weight);
      high = std::max(high, weight);
      sum += weight;
    }
    const uint8_t base = is_signed ? 128 : low;
    for (int64_t k = 0; k < length; ++k) column[k] = static_cast<uint8_t>((column[k] ^ mask) - base);
    facts[c] = {base, sum - static_cast<uint32_t>(length) * base};
    most = std::max({most, high - base, base - low});
  }
  for (int seen = largest; seen < most && !largest.compare_exchange_weak(seen, most);) {
  }

  for (int64_t c = 0; c < count; c += width) {
    copy_block({4, {stride / 4, 4, 4 * width}, {width, stride, 4}}, room + c * stride,
               packed + panel_offset(matrix, first + c));
  }
}

std::shared_ptr<const PackedWeights> pack_constant(WeightLoader& loader, const WeightLayout& layout,
                                                   const std::shared_ptr<const Constant>& weights) {
  const std::shared_ptr<PackedWeights> packed(new PackedWeights{layout, loader.allocate(layout.bytes())});
  // A task reads one stretch of the original: a strip if its columns lie together, and else a matrix.
  const int64_t strips = layout.by_columns ? 1 : layout.strips();
  const int64_t tasks = layout.by_columns ? layout.strips() : 1;
  loader.schedule(layout.matrices * tasks, [=](int64_t task) {
    const int64_t matrix = task / tasks;
    const int64_t first = task % tasks;
    const int64_t size =
        std::min(strips * kStripColumns, layout.columns - first * kStripColumns) * layout.depth;
    const std::shared_ptr<void> memory = allocate(layout.room_bytes() + static_cast<size_t>(size));
    auto* room = static_cast<std::byte*>(memory.get());
    std::byte* source = room + layout.room_bytes();
    weights->read(layout.source_offset(matrix, first), size, source);
    for (int64_t strip = 0; strip < strips; ++strip) {
      layout.pack_strip(source + layout.source_offset(0, strip), matrix, first + strip, room,
                        static_cast<std::byte*>(packed->memory.get()), packed->largest);
    }
  });
  return packed;
}

IntegerWeights::IntegerWeights(Binding& b, const PackedWeights* constant, bool signed_weights)
    : constant_(constant),
      layout_(b.attrs<IntegerProduct>(), b.in(kWeights).dtype, b.in(kWeights).shape, signed_weights),
      zero_count_(b.has(kWeightsZero) ? b.in(kWeightsZero).size : 0) {
  if (constant_ != nullptr) return;
  packed_ = b.scratch(layout_.bytes());
  room_ = b.worker_scratch(layout_.room_bytes());
}

WeightRange IntegerWeights::load(const Call& call) const {
  if (constant_ != nullptr) return {layout_.is_signed, constant_->largest};
  std::atomic<int> largest{0};
  call.team.for_each(layout_.matrices * layout_.strips(), [&](int64_t task, int worker) {
    const int64_t matrix = task / layout_.strips();
    const int64_t strip = task % layout_.strips();
    layout_.pack_strip(call.in(kWeights) + layout_.source_offset(matrix, strip), matrix, strip,
                       call.worker_scratch(worker, room_), call.scratch(packed_), largest);
  });
  return {layout_.is_signed, largest};
}

void IntegerWeights::read_zeros(const Call& call, int64_t matrix, int64_t column, int64_t count,
                                int32_t* zeros) const {
  uint8_t given[kStripColumns];
  if (zero_count_ > 1) {
    // Groups have zero points of their own, and the matrices of a stack share theirs.
    std::copy_n(call.in<uint8_t>(kWeightsZero) + matrix * layout_.columns % zero_count_ + column, count,
                given);
  } else {
    std::fill_n(given, kStripColumns, zero_count_ == 1 ? *call.in<uint8_t>(kWeightsZero) : 0);
  }
  const WeightLayout::Column* columns = layout_.column_facts(data(call), matrix) + column;
  const uint8_t flip = layout_.flip;
  for (int64_t c = 0; c < count; ++c) zeros[c] = (given[c] ^ flip) - columns[c].base;
}

std::shared_ptr<const int32_t> pack_depthwise(WeightLoader& loader, const Constant& weights,
                                              const Constant* zeros) {
  const int64_t columns = weights.shape()[0];
  const int64_t taps = weights.size() / columns;
  const int64_t size = round_up(columns, kStripColumns) * (taps + 1);
  const auto memory =
      std::static_pointer_cast<int32_t>(loader.allocate(static_cast<size_t>(size) * sizeof(int32_t)));
  std::fill_n(memory.get(), size, 0);
  for (int64_t c = 0; c < columns; ++c) {
    const int64_t zero = zeros != nullptr ? load_int(zeros->tensor(), c % zeros->size()) : 0;
    int32_t* column = memory.get() + c / kStripColumns * kStripColumns * (taps + 1) + c % kStripColumns;
    int64_t sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      sum += column[tap * kStripColumns] =
          static_cast<int32_t>(load_int(weights.tensor(), c * taps + tap) - zero);
    }
    column[taps * kStripColumns] = static_cast<int32_t>(sum);
  }
  return memory;
}

}  // namespace sardonyx::cpu

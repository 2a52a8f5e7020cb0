#include "cpu/strided_copy.h"

#include <algorithm>
#include <cstring>

#include "base/integer.h"

namespace sardonyx::cpu {
namespace {

/// With strides in bytes.
CopyAxes merged(std::span<const CopyAxis> axes, int64_t width) {
  CopyAxes result;
  for (const CopyAxis& axis : axes) {
    if (axis.size == 1) continue;
    const CopyAxis next{axis.size, axis.from * width, axis.to * width};
    if (!result.empty() && result.back().from == next.size * next.from &&
        result.back().to == next.size * next.to) {
      result.back() = {result.back().size * next.size, next.from, next.to};
    } else {
      result.push_back(next);
    }
  }
  return result;
}

CopyAxis take_last(CopyAxes& axes) {
  if (axes.empty()) return {};
  const CopyAxis last = axes.back();
  axes.pop_back();
  return last;
}

/// The length of the even parts of `size` that are about `wanted` long, in whole vectors where there is room.
int64_t even_part(int64_t size, int64_t wanted) {
  if (size <= wanted + wanted / 2) return size;
  const int64_t part = ceil_div(size, ceil_div(size, std::max<int64_t>(wanted, 1)));
  return part > 16 ? round_up(part, 16) : part;
}

}  // namespace

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

CopyAxes dense_axes(const Shape& shape) {
  const Shape strides = dense_strides(shape);
  CopyAxes axes;
  for (size_t i = 0; i < shape.size(); ++i) axes.push_back({shape[i], strides[i], strides[i]});
  return axes;
}

StridedCopy::StridedCopy(DType dtype, std::span<const CopyAxis> axes) {
  if (std::ranges::any_of(axes, [](const CopyAxis& axis) { return axis.size == 0; })) return;
  auto& [width, rows, columns] = block_;
  width = static_cast<int64_t>(element_size(dtype));
  loops_ = merged(axes, width);
  const bool ends_densely = !loops_.empty() && loops_.back().from == width && loops_.back().to == width;
  dense_ = loops_.empty() || (ends_densely && loops_.size() == 1);
  if (ends_densely && loops_.back().size * width <= kCopyTile) width *= take_last(loops_).size;

  // Pairing the destination's dense axis with the source's lets a tile use whole cache lines of both.
  columns = take_last(loops_);
  CopyAxis* dense_in_source = std::ranges::find(loops_, width, &CopyAxis::from);
  const bool transposes = dense_in_source != loops_.end() && columns.from != 0 && width < 256;
  if (transposes) std::rotate(dense_in_source, dense_in_source + 1, loops_.end());
  rows = take_last(loops_);
  copier_ = block_copier(block_);

  tile_ = block_;
  const int64_t elements = std::max<int64_t>(kCopyTile / width, 1);
  const int64_t least_rows = transposes ? std::min(rows.size, std::clamp<int64_t>(256 / width, 4, 128)) : 1;
  tile_.columns.size = even_part(columns.size, elements / least_rows);
  tile_.rows.size = even_part(rows.size, elements / tile_.columns.size);
  for (const auto& [whole, part] : {std::pair(rows, tile_.rows), std::pair(columns, tile_.columns)}) {
    loops_.push_back({ceil_div(whole.size, part.size), part.size * part.from, part.size * part.to});
  }
  tile_count_ = 1;
  for (const CopyAxis& loop : loops_) tile_count_ *= loop.size;
  const int64_t cost = ends_densely ? width : 2 * width;
  grain_ = ceil_div(kCopyGrain, tile_.rows.size * tile_.columns.size * cost);
}

void StridedCopy::operator()(const std::byte* from, std::byte* to, Team& team) const {
  if (tile_count_ == 1) return copier_(block_, from, to);
  team.for_ranges(tile_count_, grain_,
                  [&](int64_t begin, int64_t end, int /*worker*/) { copy_tiles(from, to, begin, end); });
}

void StridedCopy::copy_tiles(const std::byte* from, std::byte* to, int64_t begin, int64_t end) const {
  // No loop has size 1 but the last two, and their product is below 2^63.
  int64_t index[66];
  const size_t count = loops_.size();
  int64_t source = 0;
  int64_t destination = 0;
  for (int64_t rest = begin, axis = std::ssize(loops_) - 1; axis >= 0; --axis) {
    index[axis] = rest % loops_[axis].size;
    rest /= loops_[axis].size;
    source += index[axis] * loops_[axis].from;
    destination += index[axis] * loops_[axis].to;
  }
  CopyBlock tile = tile_;
  for (int64_t i = begin; i < end; ++i) {
    tile.rows.size = std::min(tile_.rows.size, block_.rows.size - index[count - 2] * tile_.rows.size);
    tile.columns.size =
        std::min(tile_.columns.size, block_.columns.size - index[count - 1] * tile_.columns.size);
    copier_(tile, from + source, to + destination);
    for (size_t axis = count; axis-- > 0;) {
      const CopyAxis& loop = loops_[axis];
      if (++index[axis] < loop.size) {
        source += loop.from;
        destination += loop.to;
        break;
      }
      index[axis] = 0;
      source -= (loop.size - 1) * loop.from;
      destination -= (loop.size - 1) * loop.to;
    }
  }
}

void copy_bytes(const std::byte* from, std::byte* to, size_t bytes, Team& team) {
  if (from == to) return;
  team.for_ranges(static_cast<int64_t>(bytes), 2 * kCopyGrain,
                  [&](int64_t begin, int64_t end, int /*worker*/) {
                    std::memcpy(to + begin, from + begin, static_cast<size_t>(end - begin));
                  });
}

}  // namespace sardonyx::cpu

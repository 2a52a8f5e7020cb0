#include "cpu/kernels/copy.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/copy.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Movers copy one element without a call or a branch on its width, which dominate for short ones.

template <int kWidth>
struct MoveExact {
  static constexpr int64_t kKnownWidth = kWidth;

  static HWY_INLINE void move(const std::byte* from, std::byte* to, int64_t /*width*/) {
    std::memcpy(to, from, kWidth);
  }
};

/// For widths from kPiece to twice that: two pieces that may overlap.
template <int kPiece>
struct MoveBothEnds {
  static HWY_INLINE void move(const std::byte* from, std::byte* to, int64_t width) {
    std::memcpy(to, from, kPiece);
    std::memcpy(to + width - kPiece, from + width - kPiece, kPiece);
  }
};

struct MoveLines {
  static HWY_INLINE void move(const std::byte* from, std::byte* to, int64_t width) {
    for (int64_t i = 0; i < width - 64; i += 64) std::memcpy(to + i, from + i, 64);
    std::memcpy(to + width - 64, from + width - 64, 64);
  }
};

struct MoveLong {
  static HWY_INLINE void move(const std::byte* from, std::byte* to, int64_t width) {
    std::memcpy(to, from, static_cast<size_t>(width));
  }
};

/// `Loop<Mover>::run` for the mover of this width.
template <template <class> class Loop>
auto for_width(int64_t width) {
  switch (width) {
    case 1: return Loop<MoveExact<1>>::run;
    case 2: return Loop<MoveExact<2>>::run;
    case 3: return Loop<MoveExact<3>>::run;
    case 4: return Loop<MoveExact<4>>::run;
    case 8: return Loop<MoveExact<8>>::run;
    default: break;
  }
  if (width < 8) return Loop<MoveBothEnds<4>>::run;
  if (width <= 16) return Loop<MoveBothEnds<8>>::run;
  if (width <= 32) return Loop<MoveBothEnds<16>>::run;
  if (width <= 64) return Loop<MoveBothEnds<32>>::run;
  return width <= 1024 ? Loop<MoveLines>::run : Loop<MoveLong>::run;
}

template <class Mover>
struct CopyEach {
  static void run(const CopyBlock& block, const std::byte* from, std::byte* to) {
    const auto [width, rows, columns] = block;
    for (int64_t r = 0; r < rows.size; ++r) {
      const std::byte* source = from + r * rows.from;
      std::byte* destination = to + r * rows.to;
      for (int64_t c = 0; c < columns.size; ++c) {
        Mover::move(source + c * columns.from, destination + c * columns.to, width);
      }
    }
  }
};

template <class Mover>
struct GatherEach {
  static void run(const std::byte* from, const int64_t* positions, int64_t count, int64_t width,
                  std::byte* to) {
    if constexpr (requires { Mover::kKnownWidth; }) width = Mover::kKnownWidth;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) Mover::move(from + positions[i] * width, to + i * width, width);
  }
};

template <class Mover>
struct ScatterEach {
  static void run(const std::byte* from, const int64_t* positions, int64_t count, int64_t width,
                  std::byte* to) {
    if constexpr (requires { Mover::kKnownWidth; }) width = Mover::kKnownWidth;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) Mover::move(from + i * width, to + positions[i] * width, width);
  }
};

void copy_dense_rows(const CopyBlock& block, const std::byte* from, std::byte* to) {
  for (int64_t r = 0; r < block.rows.size; ++r) {
    MoveLong::move(from + r * block.rows.from, to + r * block.rows.to, block.columns.size * block.width);
  }
}

#if HWY_TARGET != HWY_SCALAR

// A run of narrow elements that is moved as one T is aligned only for those, so all access is unaligned.
template <class T>
const T* as(const std::byte* address) {
  return reinterpret_cast<const T*>(address);
}
template <class T>
T* as(std::byte* address) {
  return reinterpret_cast<T*>(address);
}

/// At most 256 bits, so that short rows still fill a vector.
template <class T>
using Tag = hn::CappedTag<T, 32 / sizeof(T)>;
template <class T>
constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());
template <class T>
constexpr int64_t kBlockLanes = 16 / sizeof(T);

/// Writes dense rows whose source advances by kStep elements: a fill, a reversal or every other element. The
/// last vector overlaps the one before.
template <class T, int kStep>
void copy_stepped(const CopyBlock& block, const std::byte* from, std::byte* to) {
  const Tag<T> d;
  constexpr int64_t kWidth = sizeof(T);
  const auto [width, rows, columns] = block;
  // Taking every other element reads one more than it uses, which the last must not.
  const int64_t count = columns.size - (kStep == 2 ? 1 : 0);
  if (count < kLanes<T>) return CopyEach<MoveExact<kWidth>>::run(block, from, to);
  for (int64_t r = 0; r < rows.size; ++r) {
    const std::byte* source = from + r * rows.from;
    std::byte* destination = to + r * rows.to;
    T first;
    std::memcpy(&first, source, kWidth);
    auto v = hn::Set(d, first);
    const auto write = [&](int64_t c) HWY_ATTR {
      if constexpr (kStep == 2) {
        const T* pairs = as<T>(source + 2 * c * kWidth);
        v = hn::ConcatEven(d, hn::LoadU(d, pairs + kLanes<T>), hn::LoadU(d, pairs));
      } else if constexpr (kStep == -1) {
        v = hn::Reverse(d, hn::LoadU(d, as<T>(source - (c + kLanes<T> - 1) * kWidth)));
      }
      hn::StoreU(v, d, as<T>(destination + c * kWidth));
    };
    for (int64_t c = 0; c < count - kLanes<T>; c += kLanes<T>) write(c);
    write(count - kLanes<T>);
    if constexpr (kStep == 2) std::memcpy(destination + count * kWidth, source + 2 * count * kWidth, kWidth);
  }
}

// In the transposes the block's rows run along the source's dense axis, and its columns along the
// destination's.

/// kBlockLanes rows of kLanes columns. Each 128-bit half of the vectors holds a square of its own, so the
/// loads do the only step that would cross halves. Interleaving the first half of the vectors with the
/// second, log2(n) times over, transposes a square of n.
template <class T>
HWY_INLINE void transpose_tile(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride) {
  const Tag<T> d;
  const hn::Full128<T> block;
  constexpr int kCount = kBlockLanes<T>;
  hn::Vec<Tag<T>> v[kCount];
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) {
    const auto low = hn::LoadU(block, as<T>(from + i * from_stride));
#if HWY_TARGET <= HWY_AVX2
    v[i] = hn::Combine(d, hn::LoadU(block, as<T>(from + (i + kCount) * from_stride)), low);
#else
    v[i] = low;
#endif
  }
#pragma GCC unroll 4
  for (int done = 1; done < kCount; done *= 2) {
    hn::Vec<Tag<T>> next[kCount];
#pragma GCC unroll 8
    for (int i = 0; i < kCount / 2; ++i) {
      next[2 * i] = hn::InterleaveLower(d, v[i], v[i + kCount / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kCount / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) v[i] = next[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) hn::StoreU(v[i], d, as<T>(to + i * to_stride));
}

template <class T>
void transpose_tiles(const CopyBlock& block, const std::byte* from, std::byte* to) {
  constexpr int64_t kWidth = sizeof(T);
  const auto [width, rows, columns] = block;
  if (rows.size < kBlockLanes<T> || columns.size < kLanes<T>) {
    return CopyEach<MoveExact<kWidth>>::run(block, from, to);
  }
  // Tiles at the edges are moved back to fit. A strip is one cache line of the destination wide.
  constexpr int64_t kStrip = 64 / kWidth;
  for (int64_t strip = 0; strip < columns.size; strip += kStrip) {
    const int64_t strip_end = std::min(strip + kStrip, columns.size);
    for (int64_t row = 0; row < rows.size; row += kBlockLanes<T>) {
      const int64_t r = std::min(row, rows.size - kBlockLanes<T>);
      for (int64_t column = strip; column < strip_end; column += kLanes<T>) {
        const int64_t c = std::min(column, columns.size - kLanes<T>);
        transpose_tile<T>(from + r * kWidth + c * columns.from, columns.from, to + r * rows.to + c * kWidth,
                          rows.to);
      }
    }
  }
}

/// From kCount planes to dense pixels.
template <class T, int kCount>
void interleave(const CopyBlock& block, const std::byte* from, std::byte* to) {
  const Tag<T> d;
  const auto [width, rows, columns] = block;
  if (rows.size < kLanes<T> || columns.size != kCount) return transpose_tiles<T>(block, from, to);
  for (int64_t row = 0; row < rows.size; row += kLanes<T>) {
    const int64_t r = std::min(row, rows.size - kLanes<T>);
    const std::byte* source = from + r * width;
    const auto plane = [&, stride = columns.from](int c)
                           HWY_ATTR { return hn::LoadU(d, as<T>(source + c * stride)); };
    T* pixels = as<T>(to + r * rows.to);
    if constexpr (kCount == 2) hn::StoreInterleaved2(plane(0), plane(1), d, pixels);
    if constexpr (kCount == 3) hn::StoreInterleaved3(plane(0), plane(1), plane(2), d, pixels);
    if constexpr (kCount == 4) hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), d, pixels);
  }
}

/// From dense pixels to kCount planes.
template <class T, int kCount>
void deinterleave(const CopyBlock& block, const std::byte* from, std::byte* to) {
  const Tag<T> d;
  const auto [width, rows, columns] = block;
  if (columns.size < kLanes<T> || rows.size != kCount) return transpose_tiles<T>(block, from, to);
  for (int64_t column = 0; column < columns.size; column += kLanes<T>) {
    const int64_t c = std::min(column, columns.size - kLanes<T>);
    const T* pixels = as<T>(from + c * columns.from);
    hn::Vec<Tag<T>> v[kCount];
    if constexpr (kCount == 2) hn::LoadInterleaved2(d, pixels, v[0], v[1]);
    if constexpr (kCount == 3) hn::LoadInterleaved3(d, pixels, v[0], v[1], v[2]);
    if constexpr (kCount == 4) hn::LoadInterleaved4(d, pixels, v[0], v[1], v[2], v[3]);
#pragma GCC unroll 4
    for (int r = 0; r < kCount; ++r) hn::StoreU(v[r], d, as<T>(to + r * rows.to + c * width));
  }
}

/// For dense destination rows. Null if no vector loop fits.
template <class T>
BlockCopier vector_copier(const CopyBlock& block) {
  const auto& [width, rows, columns] = block;
  if (columns.from == 0) return copy_stepped<T, 0>;
  if (rows.from == width && rows.size > 1) {
    if (columns.size <= 4 && columns.size > 1 && rows.to == columns.size * width) {
      return columns.size == 2 ? interleave<T, 2> : columns.size == 3 ? interleave<T, 3> : interleave<T, 4>;
    }
    if (rows.size <= 4 && columns.from == rows.size * width) {
      return rows.size == 2 ? deinterleave<T, 2> : rows.size == 3 ? deinterleave<T, 3> : deinterleave<T, 4>;
    }
    return transpose_tiles<T>;
  }
  if (columns.from == 2 * width) return copy_stepped<T, 2>;
  if constexpr (sizeof(T) > 1) {
    if (columns.from == -width) return copy_stepped<T, -1>;
  }
  return nullptr;
}

BlockCopier vector_copier(const CopyBlock& block) {
  switch (block.width) {
    case 1: return vector_copier<uint8_t>(block);
    case 2: return vector_copier<uint16_t>(block);
    case 4: return vector_copier<uint32_t>(block);
    case 8: return vector_copier<uint64_t>(block);
    default: return nullptr;
  }
}

#else

BlockCopier vector_copier(const CopyBlock& /*block*/) { return nullptr; }

#endif

}  // namespace

BlockCopier block_copier(const CopyBlock& block) {
  if (block.columns.to == block.width) {
    if (block.columns.from == block.width) return copy_dense_rows;
    if (const BlockCopier copier = vector_copier(block)) return copier;
  }
  return for_width<CopyEach>(block.width);
}

void gather_elements(const std::byte* from, const int64_t* positions, int64_t count, int64_t width,
                     std::byte* to) {
  for_width<GatherEach>(width)(from, positions, count, width, to);
}

void scatter_elements(const std::byte* from, const int64_t* positions, int64_t count, int64_t width,
                      std::byte* to) {
  for_width<ScatterEach>(width)(from, positions, count, width, to);
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(block_copier);
HWY_EXPORT(gather_elements);
HWY_EXPORT(scatter_elements);

BlockCopier block_copier(const CopyBlock& block) { return HWY_DYNAMIC_DISPATCH(block_copier)(block); }

void gather_elements(const std::byte* from, const int64_t* positions, int64_t count, int64_t width,
                     std::byte* to) {
  HWY_DYNAMIC_DISPATCH(gather_elements)(from, positions, count, width, to);
}

void scatter_elements(const std::byte* from, const int64_t* positions, int64_t count, int64_t width,
                      std::byte* to) {
  HWY_DYNAMIC_DISPATCH(scatter_elements)(from, positions, count, width, to);
}

}  // namespace sardonyx::cpu
#endif

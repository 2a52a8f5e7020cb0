// Packs the rows of an integer product, and proves which method is exact for them: see integer_gemm.h.

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "cpu/kernels/integer_gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/integer_rows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/integer_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

/// The parts of a block's room. Bytes with their spills take no more than wide rows do.
struct Room {
  Room(int64_t rows, int64_t depth)
      : plane(rows * round_up(depth, 64)), sums(round_up(4 * rows, 64)), map(round_up(plane / 32 + 8, 64)) {}
  int64_t size() const { return sums + 2 * map + 2 * plane; }

  int64_t plane;
  int64_t sums;
  int64_t map;
};

/// The unsigned bytes of a row from `k` on, and past its end `fill`.
template <class D>
HWY_INLINE hn::Vec<D> load_row(D d, const IntegerRows& source, int64_t row, int64_t k, uint8_t fill) {
  using T = hn::TFromD<D>;
  constexpr int64_t kBytes = hn::MaxLanes(D()) * sizeof(T);
  const uint8_t* from = source.data + row * source.stride + k;
  const auto flips = hn::Set(d, static_cast<T>(source.flip * 0x01010101U));
  const int64_t left = source.depth - k;
  if (HWY_LIKELY(left >= kBytes)) return hn::Xor(hn::LoadU(d, reinterpret_cast<const T*>(from)), flips);
  if constexpr (sizeof(T) == 1) {
    if (left + (source.rows - 1 - row) * source.stride >= kBytes) {
      return hn::IfThenElse(hn::FirstN(d, left), hn::Xor(hn::LoadU(d, from), flips), hn::Set(d, fill));
    }
  }
  T last[hn::MaxLanes(D())];
  std::memset(last, fill ^ source.flip, kBytes);
  std::memcpy(last, from, static_cast<size_t>(std::max<int64_t>(left, 0)));
  return hn::Xor(hn::LoadU(d, last), flips);
}

void pack_wide(const IntegerRows source, PackedRows& out) {
  const LaneTag d;
  const int64_t half = round_up(out.depth, 4 * kLaneCount);
  out.method = PackedRows::Method::kWide;
  out.centre = 0;
  out.stride = 2 * half;
  for (int64_t row = 0; row < source.rows; ++row) {
    auto sum = hn::Zero(d);
    for (int64_t k = 0; k < half; k += 4 * kLaneCount) {
      const Lanes32 bytes = load_row(d, source, row, k, 0);
      const Lanes32 even = alternate_bytes<0>(bytes);
      const Lanes32 odd = alternate_bytes<1>(bytes);
      hn::Store(even, d, reinterpret_cast<int32_t*>(out.bytes + row * out.stride + k));
      hn::Store(odd, d, reinterpret_cast<int32_t*>(out.bytes + row * out.stride + half + k));
      sum = hn::Add(sum, multiply_halves(hn::Add(even, odd), hn::Set(d, 0x00010001)));
    }
    out.sums[row] = hn::GetLane(hn::SumOfLanes(d, sum));
  }
}

#if SARDONYX_BYTE_PRODUCTS

/// One bit for each quad of the packed bytes, set if it is over the budget: by itself, or with its neighbour.
struct Maps {
  uint8_t* alone;
  uint8_t* together;
};

enum class Checks : uint8_t { kNone, kUnsigned, kSigned };

template <Checks kChecks>
void pack_bytes(const IntegerRows source, PackedRows& out, int budget, Maps maps) {
  const hn::Full256<uint8_t> d;
  const hn::Full256<uint16_t> halves;
  const hn::Full256<uint32_t> quads;
  const auto centre = static_cast<uint8_t>(out.centre);
  const auto centres = hn::Set(d, centre);
  const auto budgets = hn::Set(halves, static_cast<uint16_t>(budget));
  const auto pair_sums = [&](auto v)
                             HWY_ATTR { return hn::BitCast(halves, multiply_bytes(v, hn::Set(d, 1))); };
  const auto with_neighbour = [&](auto v) HWY_ATTR {
    return hn::Add(v, hn::BitCast(halves, hn::Shuffle2301(hn::BitCast(quads, v))));
  };
  const auto mark = [&](auto excess, uint8_t*& map) HWY_ATTR {
    uint8_t bits[8];
    hn::StoreMaskBits(quads, hn::Eq(hn::BitCast(quads, excess), hn::Zero(quads)), bits);
    *map++ = static_cast<uint8_t>(~bits[0]);
  };
  const int64_t stride = out.stride = round_up(source.depth, 32);
  uint8_t* to = out.bytes;
  int32_t* const sums = out.sums;
  for (int64_t row = 0; row < source.rows; ++row) {
    auto sum = hn::Zero(hn::Full256<uint64_t>());
    for (int64_t k = 0; k < stride; k += 32, to += 32) {
      const auto v = load_row(d, source, row, k, centre);
      hn::Store(kChecks == Checks::kUnsigned ? v : hn::Sub(v, centres), d, to);
      sum = hn::Add(sum, hn::SumsOf8(v));
      if constexpr (kChecks == Checks::kUnsigned) {
        mark(hn::SaturatedSub(pair_sums(v), budgets), maps.alone);
        mark(hn::SaturatedSub(with_neighbour(pair_sums(v)), budgets), maps.together);
      } else if constexpr (kChecks == Checks::kSigned) {
        const auto up = hn::SaturatedSub(v, centres);
        const auto down = hn::SaturatedSub(centres, v);
        const auto past_a_byte = hn::BitCast(halves, hn::And(hn::Or(up, down), hn::Set(d, 0x80)));
        mark(hn::Or(hn::SaturatedSub(hn::Max(pair_sums(up), pair_sums(down)), budgets), past_a_byte),
             maps.alone);
        mark(hn::SaturatedSub(hn::Max(with_neighbour(pair_sums(up)), with_neighbour(pair_sums(down))),
                              budgets),
             maps.together);
      }
    }
    sums[row] =
        static_cast<int32_t>(hn::GetLane(hn::SumOfLanes(hn::Full256<uint64_t>(), sum)) - centre * stride);
  }
}

/// 64 quads: those that must be cut up, and the second ones of the groups of four that are over budget
/// although both their quads are within it.
struct Excess {
  uint64_t cut;
  uint64_t moved;

  Excess(Maps maps, int64_t word) {
    std::memcpy(&cut, maps.alone + 8 * word, 8);
    std::memcpy(&moved, maps.together + 8 * word, 8);
    moved &= 0xAAAAAAAAAAAAAAAA & ~(cut | cut << 1);
  }
};

// The values of a pair lie within 223 of the centre, and each part takes at least 127 of that.
constexpr int64_t kMostParts = 4;

/// Lists the quad as parts that are each within the budget.
PackedRows::Spill* cut_up(PackedRows::Spill spill, int centre, int budget, int widest,
                          PackedRows::Spill* next) {
  int rest[4];
  for (int i = 0; i < 4; ++i) rest[i] = static_cast<uint8_t>((spill.quad >> 8 * i) + centre) - centre;
  while ((rest[0] | rest[1] | rest[2] | rest[3]) != 0) {
    spill.quad = 0;
    for (int i = 0, part = 0; i < 4; ++i) {
      const int before = i % 2 == 1 ? part : 0;
      part = std::clamp(rest[i], -std::min(widest, budget + before), std::min(widest, budget - before));
      rest[i] -= part;
      spill.quad |= static_cast<uint32_t>(part & 0xFF) << 8 * i;
    }
    *next++ = spill;
  }
  return next;
}

void take_spills(PackedRows& out, Maps maps, int64_t words, int budget) {
  const auto stride = static_cast<uint32_t>(out.stride);
  const auto take = [&](int64_t word, uint64_t bits) {
    const auto offset = static_cast<uint32_t>(4 * (64 * word + std::countr_zero(bits)));
    PackedRows::Spill spill{0, offset / stride, offset % stride};
    std::memcpy(&spill.quad, out.bytes + offset, 4);
    std::memset(out.bytes + offset, 0, 4);
    return spill;
  };
  PackedRows::Spill* next = out.spills;
  for (int64_t word = 0; word < words; ++word) {
    auto [cut, moved] = Excess(maps, word);
    if (out.method == PackedRows::Method::kPairs) moved = 0;
    for (; moved != 0; moved &= moved - 1) *next++ = take(word, moved);
    for (; cut != 0; cut &= cut - 1) {
      next = cut_up(take(word, cut), out.centre, budget, out.signed_weights ? 255 : 127, next);
    }
  }
  out.spill_count = next - out.spills;
}

/// Returns false if wide rows would be quicker.
bool pack_within_budget(const IntegerRows& source, PackedRows& out, int largest, int64_t columns,
                        const Room& room, Maps maps) {
  const int budget = std::min(INT16_MAX / std::max(largest, 1), 1020);
  if (out.signed_weights) {
    pack_bytes<Checks::kUnsigned>(source, out, budget, maps);
  } else {
    // Values cannot stray far to the side of a zero point near the end, so some of that budget is lent out.
    const int margin = std::min(budget / 4, 127);
    out.centre = std::clamp(source.zero, margin, 255 - margin);
    pack_bytes<Checks::kSigned>(source, out, budget, maps);
  }
  const int64_t map_bytes = source.rows * out.stride / 32;
  std::memset(maps.alone + map_bytes, 0, 8);
  std::memset(maps.together + map_bytes, 0, 8);
  const int64_t words = ceil_div(map_bytes, 8);
  int64_t cuts = 0;
  int64_t moves = 0;
  for (int64_t word = 0; word < words; ++word) {
    const Excess excess(maps, word);
    cuts += std::popcount(excess.cut);
    moves += std::popcount(excess.moved);
  }

  // In tenths of a cycle, as measured on Zen 3.
  const int64_t panels = ceil_div(columns, kPanel);
  const int64_t steps = source.rows * out.depth / 8 * panels;
  const int64_t cutting = cuts * (600 + 65 * panels);
  const int64_t by_fours = 36 * steps + cutting + moves * (200 + 30 * panels);
  const int64_t by_pairs = 43 * steps + cutting;
  const int64_t capacity = room.plane / static_cast<int64_t>(sizeof(PackedRows::Spill)) - kMostParts * cuts;
  if (capacity < 0 || std::min(by_fours, by_pairs) > 58 * steps) return false;
  out.method =
      by_fours < by_pairs && moves <= capacity ? PackedRows::Method::kFours : PackedRows::Method::kPairs;
  if (cuts + moves > 0) take_spills(out, maps, words, budget);
  return true;
}

#endif

}  // namespace

size_t packed_rows_bytes(int64_t rows, int64_t depth) {
  return static_cast<size_t>(Room(rows, depth).size());
}

PackedRows pack_integer_rows(const IntegerRows& source, WeightRange weights, [[maybe_unused]] int64_t columns,
                             std::byte* memory) {
  const Room room(source.rows, source.depth);
  uint8_t* first_map = reinterpret_cast<uint8_t*>(memory) + room.sums;
  PackedRows out{.signed_weights = weights.is_signed,
                 .rows = source.rows,
                 .depth = padded_depth(source.depth),
                 .bytes = first_map + 2 * room.map,
                 .sums = reinterpret_cast<int32_t*>(memory)};
#if SARDONYX_BYTE_PRODUCTS
  if (has_vnni()) {
    out.method = PackedRows::Method::kDot;
    out.centre = 128;
    pack_bytes<Checks::kNone>(source, out, 0, {});
    return out;
  }
  out.spills = reinterpret_cast<PackedRows::Spill*>(out.bytes + room.plane);
  if (room.plane <= UINT32_MAX &&
      pack_within_budget(source, out, weights.largest, columns, room, {first_map, first_map + room.map})) {
    return out;
  }
#endif
  pack_wide(source, out);
  return out;
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(packed_rows_bytes);
HWY_EXPORT(pack_integer_rows);

size_t packed_rows_bytes(int64_t rows, int64_t depth) {
  return HWY_DYNAMIC_DISPATCH(packed_rows_bytes)(rows, depth);
}

PackedRows pack_integer_rows(const IntegerRows& source, WeightRange weights, int64_t columns,
                             std::byte* room) {
  return HWY_DYNAMIC_DISPATCH(pack_integer_rows)(source, weights, columns, room);
}

}  // namespace sardonyx::cpu
#endif

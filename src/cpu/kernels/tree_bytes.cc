#include "cpu/kernels/tree_bytes.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/integer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/tree_bytes.cc"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

bool has_byte_vectors() { return HWY_TARGET != HWY_SCALAR; }

/// Hides a value's origin from the compiler, which would otherwise "improve" the loops around it.
template <class T>
HWY_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

/// Replaces keys, whose top bits are flipped, by their ranks, eight at a time.
void rank_keys(const int32_t* table, std::span<const size_t> levels, int64_t count, int32_t* ranks) {
  constexpr size_t kKeys = RankTable::kNodeKeys;
  const hn::CappedTag<int32_t, kKeys> d;
  const auto keys_below = [&](const int32_t* node, auto key) HWY_ATTR {
    size_t below = 0;
    for (size_t k = 0; k < kKeys; k += hn::Lanes(d))
      below += hn::CountTrue(d, hn::Lt(hn::LoadU(d, node + k), key));
    return opaque(below);
  };
  for (const int32_t* end = ranks + count; ranks < end; ranks += 8) {
    hn::Vec<decltype(d)> keys[8];
    size_t at[8];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      keys[i] = hn::Set(d, ranks[i]);
      at[i] = keys_below(table, keys[i]);
    }
    for (const size_t level : levels.subspan(1)) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) {
        const size_t node = opaque(at[i] * kKeys);
        at[i] = opaque(at[i] + node + keys_below(table + level + node, keys[i]));
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) ranks[i] = opaque(static_cast<int32_t>(at[i]));
  }
}

void saturate_ranks(const int32_t* ranks, int32_t zero, int64_t rows, int8_t* bins) {
  const hn::ScalableTag<int32_t> d;
  const hn::Rebind<int8_t, decltype(d)> narrow;
  for (int64_t row = 0; row < rows; row += static_cast<int64_t>(hn::Lanes(d))) {
    hn::StoreU(hn::DemoteTo(narrow, hn::Sub(hn::LoadU(d, ranks + row), hn::Set(d, zero))), narrow,
               bins + row);
  }
}

using Bytes = hn::ScalableTag<int8_t>;
using ByteVector = hn::Vec<Bytes>;
using ByteMask = hn::Mask<Bytes>;
constexpr auto kVectorRows = static_cast<int64_t>(hn::MaxLanes(Bytes()));

/// Two vectors share the loading of each test's column.
constexpr int kTogether = std::min<int>(2, kByteRows / kVectorRows);
using Vectors = std::array<ByteVector, kTogether>;
using Masks = std::array<ByteMask, kTogether>;

/// The array of `make(0)`, `make(1)` and so on.
template <class Make>
HWY_INLINE auto each(const Make& make) {
  if constexpr (kTogether == 1) {
    return std::array{make(0)};
  } else {
    return std::array{make(0), make(1)};
  }
}

/// Keeps the work on both vectors together and in order. Left alone, Clang finishes one and spills the rest.
HWY_INLINE Vectors pinned(Vectors vectors) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  asm volatile("" : "+v"(vectors.front().raw));
  asm volatile("" : "+v"(vectors.back().raw));
#endif
  return vectors;
}

/// Each row's own of the candidates `fetch(first + bits)`, where bits kBit to kEnd - 1 are its outcomes. The
/// latest outcome is needed last, so that most of the work does not wait for it.
template <int kBit, int kEnd, class Fetch>
HWY_INLINE Vectors choose(const Masks* outcomes, int first, const Fetch& fetch) {
  if constexpr (kEnd <= kBit) {
    return fetch(first);
  } else {
    const Vectors left = choose<kBit, kEnd - 1>(outcomes, first, fetch);
    const Vectors right = choose<kBit, kEnd - 1>(outcomes, first + (1 << (kEnd - 1)), fetch);
    return pinned(
        each([&](size_t v) HWY_ATTR { return hn::IfThenElse(outcomes[kEnd - 1][v], right[v], left[v]); }));
  }
}

/// Choosing the bins takes a load and a blend for each branch, while thresholds are looked up sixteen at a
/// time by `low`, the exit's first four bits.
template <int kLevel, int kLevels>
HWY_INLINE Vectors descend_from(const ByteTests& tests, const int8_t* bins, Masks* outcomes, Vectors exit,
                                const Vectors& low) {
  if constexpr (kLevel == kLevels) {
    return exit;
  } else {
    const Bytes d;
    constexpr int kFirst = (1 << kLevel) - 1;
    const Vectors bin = choose<0, kLevel>(outcomes, kFirst, [&](int test) HWY_ATTR {
      return each([&](int v) HWY_ATTR { return hn::LoadU(d, bins + tests.columns[test] + v * kVectorRows); });
    });
    const Vectors threshold = choose<4, kLevel>(outcomes, kFirst, [&](int test) HWY_ATTR {
      const ByteVector table = hn::LoadDup128(d, tests.thresholds + test);
      return each([&](size_t v) HWY_ATTR { return hn::TableLookupBytes(table, low[v]); });
    });
    outcomes[kLevel] = each([&](size_t v) HWY_ATTR { return hn::Gt(bin[v], threshold[v]); });
    exit = each([&](size_t v) HWY_ATTR {
      return hn::Or(exit[v], hn::IfThenElseZero(outcomes[kLevel][v], hn::Set(d, int8_t{1 << kLevel})));
    });
    return descend_from<kLevel + 1, kLevels>(tests, bins, outcomes, exit, kLevel < 4 ? exit : low);
  }
}

template <int kLevels = kMostLevels>
void descend(const ByteTests& given, int levels, const int8_t* bins, int64_t rows, uint8_t* exits) {
  if constexpr (kLevels > 1) {
    if (levels < kLevels) return descend<kLevels - 1>(given, levels, bins, rows, exits);
  }
  const Bytes d;
  const ByteTests tests = given;  // which the stores cannot change
  const Vectors zeros = each([&](int) HWY_ATTR { return hn::Zero(d); });
  for (int64_t row = 0; row < rows; row += kTogether * kVectorRows) {
    Masks outcomes[kLevels];
    const Vectors exit = descend_from<0, kLevels>(tests, opaque(bins + row), outcomes, zeros, zeros);
    for (int v = 0; v < kTogether; ++v) {
      hn::StoreU(exit[static_cast<size_t>(v)], d, reinterpret_cast<int8_t*>(exits) + row + v * kVectorRows);
    }
  }
}

void descend_levels(const ByteTests& tests, int levels, const int8_t* bins, int64_t rows, uint8_t* exits) {
  descend(tests, levels, bins, rows, exits);
}

void apply_splits(const ByteTests& tests, int count, const int8_t* bins, int64_t rows, uint8_t* exits) {
  // Each test waits for the one before it, so several vectors go together.
  constexpr int64_t kVectors = std::min<int64_t>(6, kByteTile / kVectorRows);
  const Bytes d;
  for (int64_t row = 0; row < rows; row += kVectors * kVectorRows) {
    ByteVector at[kVectors];
    for (ByteVector& exit : at) exit = hn::Zero(d);
    for (int test = 0; test < count; ++test) {
      const int8_t* column = bins + tests.columns[test] + row;
      const ByteVector threshold = hn::Set(d, tests.thresholds[test]);
      const ByteVector from = hn::Set(d, static_cast<int8_t>(tests.from[test]));
      const ByteVector to = hn::Set(d, static_cast<int8_t>(tests.to[test]));
#pragma GCC unroll 6
      for (int64_t v = 0; v < kVectors; ++v) {
        const ByteMask holds = hn::Gt(hn::LoadU(d, column + v * kVectorRows), threshold);
        at[v] = hn::IfThenElse(hn::And(holds, hn::Eq(at[v], from)), to, at[v]);
      }
    }
#pragma GCC unroll 6
    for (int64_t v = 0; v < kVectors; ++v) {
      hn::StoreU(at[v], d, reinterpret_cast<int8_t*>(exits) + row + v * kVectorRows);
    }
  }
}

#if HWY_TARGET == HWY_SCALAR
void add_by_exit(const uint8_t* /*packed*/, int /*count*/, const uint8_t* /*exits*/, int64_t /*rows*/,
                 float* /*sums*/) {}
#else
/// Looks up each of a float's four bytes on its own, sixteen exits at a time, and then interleaves them.
void add_by_exit(const uint8_t* packed, int count, const uint8_t* exits, int64_t rows, float* sums) {
  const Bytes d;
  const hn::RebindToUnsigned<Bytes> du;
  const hn::Repartition<int16_t, Bytes> d16;
  const hn::Repartition<int32_t, Bytes> d32;
  const hn::Repartition<float, Bytes> df;
  constexpr int kFloats = kVectorRows / 4;
  // Interleaving stays within blocks of 16 bytes. Dealing the rows out in fours beforehand makes up for that.
  int32_t deal[kFloats];
  for (int quad = 0; quad < kFloats; ++quad) deal[quad] = quad % 4 * (kFloats / 4) + quad / 4;
  const auto order = hn::SetTableIndices(d32, deal);
  const auto* tables = reinterpret_cast<const int8_t*>(packed);

  for (int64_t row = 0; row < rows; row += kVectorRows) {
    const auto exit =
        hn::BitCast(du, hn::TableLookupLanes(hn::BitCast(d32, hn::LoadU(du, exits + row)), order));
    const ByteVector low = hn::BitCast(d, hn::And(exit, hn::Set(du, 15)));
    ByteVector tables_left = hn::BitCast(d, hn::ShiftRight<4>(exit));
    ByteVector bytes[4];
#pragma GCC unroll 4
    for (int b = 0; b < 4; ++b) bytes[b] = hn::TableLookupBytes(hn::LoadDup128(d, tables + 16 * b), low);
    for (int first = 16; first < count; first += 16) {
      tables_left = hn::Sub(tables_left, hn::Set(d, 1));
      const ByteVector index = hn::Or(low, hn::And(tables_left, hn::Set(d, INT8_MIN)));
#pragma GCC unroll 4
      for (int b = 0; b < 4; ++b) {
        const ByteVector table = hn::LoadDup128(d, tables + 4 * first + 16 * b);
        bytes[b] = hn::Xor(bytes[b], hn::TableLookupBytesOr0(table, index));
      }
    }
    const auto add = [&](int part, auto values) HWY_ATTR {
      float* sum = sums + row + part * kFloats;
      hn::StoreU(hn::Add(hn::LoadU(df, sum), hn::BitCast(df, values)), df, sum);
    };
    const auto add_half = [&](int part, ByteVector lower, ByteVector upper) HWY_ATTR {
      add(part, hn::InterleaveLower(d16, hn::BitCast(d16, lower), hn::BitCast(d16, upper)));
      add(part + 1, hn::InterleaveUpper(d16, hn::BitCast(d16, lower), hn::BitCast(d16, upper)));
    };
    add_half(0, hn::InterleaveLower(d, bytes[0], bytes[1]), hn::InterleaveLower(d, bytes[2], bytes[3]));
    add_half(2, hn::InterleaveUpper(d, bytes[0], bytes[1]), hn::InterleaveUpper(d, bytes[2], bytes[3]));
  }
}
#endif

HWY_INLINE void add_four(const float* values, float* sums) {
  const hn::CappedTag<float, 4> d;
  for (size_t i = 0; i < 4; i += hn::Lanes(d)) {
    hn::StoreU(hn::Add(hn::LoadU(d, sums + i), hn::LoadU(d, values + i)), d, sums + i);
  }
}

void add_floats(const uint32_t* values, int64_t count, float* sums) {
  for (int64_t i = 0; i < count; i += 4) add_four(reinterpret_cast<const float*>(values) + i, sums + i);
}

void add_rows(const float* table, int64_t width, const uint32_t* picks, int64_t rows, float* sums) {
  for (int64_t row = 0; row < rows; ++row, sums += width) {
    const float* values = table + picks[row] * width;
    for (int64_t i = 0; i < width; i += 4) add_four(values + i, sums + i);
  }
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(has_byte_vectors);
HWY_EXPORT(rank_keys);
HWY_EXPORT(saturate_ranks);
HWY_EXPORT(descend_levels);
HWY_EXPORT(apply_splits);
HWY_EXPORT(add_by_exit);
HWY_EXPORT(add_floats);
HWY_EXPORT(add_rows);

bool has_byte_vectors() { return HWY_DYNAMIC_DISPATCH(has_byte_vectors)(); }

RankTable::RankTable(std::span<const uint32_t> sorted)
    : bin_columns_(ceil_div(static_cast<int64_t>(sorted.size()), kRanksPerBin)) {
  // Each child of a node covers `span` ranks, and the key after it is the last one that they can be above.
  size_t span = 1;
  while (span * (kNodeKeys + 1) <= sorted.size()) span *= kNodeKeys + 1;
  for (; span > 0; span /= kNodeKeys + 1) {
    levels_.push_back(keys_.size());
    for (size_t first = 0; first <= sorted.size(); first += span * (kNodeKeys + 1)) {
      for (size_t child = 1; child <= kNodeKeys; ++child) {
        const size_t index = first + child * span - 1;
        keys_.push_back(index < sorted.size() ? static_cast<int32_t>(sorted[index]) ^ INT32_MIN : INT32_MAX);
      }
    }
  }
}

void RankTable::make_bins(const KeyGroups& groups, int64_t rows, int32_t* ranks, int8_t* bins,
                          int64_t stride) const {
  for (int64_t group = 0; group < groups.count; ++group) {
    int32_t keys[kWalkLanes];
    std::memcpy(keys, groups.keys + group * groups.stride, sizeof(keys));
    for (int64_t row = 0; row < kWalkLanes; ++row) ranks[group * kWalkLanes + row] = keys[row] ^ INT32_MIN;
  }
  std::fill(ranks + groups.count * kWalkLanes, ranks + rows, 0);
  HWY_DYNAMIC_DISPATCH(rank_keys)(keys_.data(), levels_, groups.count * kWalkLanes, ranks);
  for (int32_t column = 0; column < bin_columns_; ++column) {
    HWY_DYNAMIC_DISPATCH(saturate_ranks)(ranks, column * kRanksPerBin + 128, rows, bins + column * stride);
  }
}

void descend_levels(const ByteTests& tests, int levels, const int8_t* bins, int64_t rows, uint8_t* exits) {
  HWY_DYNAMIC_DISPATCH(descend_levels)(tests, levels, bins, rows, exits);
}

void apply_splits(const ByteTests& tests, int count, const int8_t* bins, int64_t rows, uint8_t* exits) {
  HWY_DYNAMIC_DISPATCH(apply_splits)(tests, count, bins, rows, exits);
}

void pack_exit_values(std::span<const uint32_t> values, std::vector<uint8_t>& packed) {
  // A value is stored as its difference from the one 16 before it, so that a lookup just XORs the tables up
  // to its own.
  const size_t first = packed.size();
  packed.resize(first + 4 * round_up(values.size(), 16));
  for (size_t i = 0; i < values.size(); ++i) {
    const uint32_t difference = values[i] ^ (i < 16 ? 0 : values[i - 16]);
    for (size_t b = 0; b < 4; ++b) {
      packed[first + i / 16 * 64 + 16 * b + i % 16] = static_cast<uint8_t>(difference >> (8 * b));
    }
  }
}

void add_by_exit(const uint8_t* packed, int count, const uint8_t* exits, int64_t rows, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_by_exit)(packed, count, exits, rows, sums);
}

void add_floats(const uint32_t* values, int64_t count, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_floats)(values, count, sums);
}

void add_rows(const float* table, int64_t width, const uint32_t* picks, int64_t rows, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_rows)(table, width, picks, rows, sums);
}

}  // namespace sardonyx::cpu
#endif

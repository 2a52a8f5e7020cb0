#include "cpu/kernels/tree_walk.h"

#include <algorithm>
#include <cstring>

namespace sardonyx::cpu {
namespace {

static_assert(std::endian::native == std::endian::little);

/// A lopsided tree's longest path is far longer than most, so a walk looks up now and then to see if it is
/// done. The jump is hard to predict, and so not worth making at every step.
constexpr int kStepsPerRound = 6;

/// Lane i starts at `start(i)` and reads its keys at `keys + i * kKeyStride`. The loops over lanes must be
/// unrolled, so that each position stays in a register.
template <int kKeyStride, class Index, class Start>
[[gnu::always_inline]] inline void walk(const TreeSlot<Index>* slots, int steps, const uint32_t* keys,
                                        Start start, uint32_t* payloads) {
  size_t at[kWalkLanes];
#pragma GCC unroll 12
  for (size_t lane = 0; lane < kWalkLanes; ++lane) at[lane] = start(lane);
  while (steps > 0) {
#pragma GCC unroll 1
    for (int left = std::min(steps, kStepsPerRound); left > 0; --left) {
#pragma GCC unroll 12
      for (size_t lane = 0; lane < kWalkLanes; ++lane) {
        uint64_t word = 0;
        std::memcpy(&word, &slots[at[lane]], sizeof(word));
        at[lane] = static_cast<Index>((word + keys[slots[at[lane]].column + lane * kKeyStride]) >> 32);
      }
    }
    steps -= kStepsPerRound;
    if (steps <= 0) break;
    Index columns = 0;
#pragma GCC unroll 12
    for (const size_t slot : at) columns |= slots[slot].column;
    if (columns == 0) break;
  }
#pragma GCC unroll 12
  for (size_t lane = 0; lane < kWalkLanes; ++lane) payloads[lane] = slots[at[lane]].payload;
}

}  // namespace

void make_key_group(const float* x, int64_t stride, const KeyColumn* columns, int64_t count, uint32_t* keys) {
  for (int64_t c = 0; c < count; ++c, keys += kWalkLanes) {
    const auto [feature, missing_key] = columns[c];
    float values[kWalkLanes];
#pragma GCC unroll 12
    for (int64_t row = 0; row < kWalkLanes; ++row) values[row] = x[row * stride + feature];
    for (int64_t row = 0; row < kWalkLanes; ++row) keys[row] = key_of(values[row], missing_key);
  }
}

template <class Index>
void walk_rows(const TreeSlot<Index>* slots, int steps, const KeyGroups& groups, const uint32_t* entries,
               const uint8_t* exits, uint32_t* payloads) {
  for (int64_t group = 0; group < groups.count; ++group, exits += kWalkLanes, payloads += kWalkLanes) {
    const auto start = [&](size_t lane) { return entries[exits[lane]]; };
    walk<1>(slots, steps, groups.keys + group * groups.stride, start, payloads);
  }
}

template <class Index>
void walk_trees(const TreeSlot<Index>* slots, int steps, const uint32_t* keys, const uint32_t* roots,
                uint32_t* payloads) {
  walk<0>(slots, steps, keys, [&](size_t lane) { return roots[lane]; }, payloads);
}

template void walk_rows(const TreeSlot<uint16_t>*, int, const KeyGroups&, const uint32_t*, const uint8_t*,
                        uint32_t*);
template void walk_rows(const TreeSlot<uint32_t>*, int, const KeyGroups&, const uint32_t*, const uint8_t*,
                        uint32_t*);
template void walk_trees(const TreeSlot<uint16_t>*, int, const uint32_t*, const uint32_t*, uint32_t*);
template void walk_trees(const TreeSlot<uint32_t>*, int, const uint32_t*, const uint32_t*, uint32_t*);

}  // namespace sardonyx::cpu

#pragma once

// Walks down decision trees without a jump, a dozen paths at once so that their loads overlap.
//
// Features come as keys: unsigned integers in the order of the values. The children of a branch lie side by
// side, and its threshold is stored complemented just below the left child's index. Adding the key then
// carries into the index exactly if the key is above the threshold, so a step is one addition and one shift:
//
//   next = ((child << 32 | ~threshold) + key) >> 32
//
// A leaf is its own child and reads a key that is always zero. So it holds a path that arrives early, and its
// threshold is free to carry a payload.

#include <bit>
#include <cstdint>

namespace sardonyx::cpu {

/// The paths of one walk. Keys lie in groups of this many rows: [group][column][row].
inline constexpr int64_t kWalkLanes = 12;

/// With an Index of uint16_t, or of uint32_t for a forest that outgrows that.
template <class Index>
struct TreeSlot {
  uint32_t payload;  ///< For a branch, the complement of its threshold's key.
  Index child;
  Index column;  ///< Times kWalkLanes. Column 0 is all zeros.
};

/// A column of keys.
struct KeyColumn {
  uint32_t feature;
  uint32_t missing_key;  ///< What NaN becomes: 0 or UINT32_MAX, which no number does.
};

inline uint32_t key_of(float value, uint32_t missing_key) {
  const auto bits = std::bit_cast<int32_t>(value + 0.0F);  // the sum turns -0 into 0
  const auto key = static_cast<uint32_t>(bits ^ ((bits >> 31) | INT32_MIN));
  return value == value ? key : missing_key;
}

/// Writes `count` columns of one group, from kWalkLanes rows of `x`.
void make_key_group(const float* x, int64_t stride, const KeyColumn* columns, int64_t count, uint32_t* keys);

struct KeyGroups {
  const uint32_t* keys;
  int64_t stride;  ///< From one group to the next.
  int64_t count;
};

/// Takes each row of the groups down one tree, by at most `steps` from the slot `entries[exits[row]]`, and
/// gives the payload of its leaf.
template <class Index>
void walk_rows(const TreeSlot<Index>* slots, int steps, const KeyGroups& groups, const uint32_t* entries,
               const uint8_t* exits, uint32_t* payloads);

/// Takes the first row of a group down kWalkLanes trees.
template <class Index>
void walk_trees(const TreeSlot<Index>* slots, int steps, const uint32_t* keys, const uint32_t* roots,
                uint32_t* payloads);

}  // namespace sardonyx::cpu

#pragma once

// Weighted sums of whole pixels, for sampling channels-last images, and the test of boxes for overlap.

#include <cstdint>

namespace sardonyx::cpu {

template <class T>
struct Tap {
  const T* pixel;
  T weight;
};

/// Makes `pixels` consecutive pixels, each from the next `count` taps, which is at least one: their weighted
/// sum or, if `largest`, the largest of its terms.
void blend_taps(const Tap<float>* taps, int64_t count, int64_t pixels, int64_t channels, bool largest,
                float* out);
void blend_taps(const Tap<double>* taps, int64_t count, int64_t pixels, int64_t channels, bool largest,
                double* out);

struct Box {
  float top, left, bottom, right;
};

/// Boxes in blocks, with an array for each side. Those that fill up the last block are all zeros.
struct BoxBlock {
  static constexpr int kBoxes = 16;
  float top[kBoxes], left[kBoxes], bottom[kBoxes], right[kBoxes];
};

/// Whether the intersection of `box` with any of the others, over their union, is above `limit`, which is not
/// negative.
bool overlaps_any(const Box& box, const BoxBlock* others, int64_t blocks, float limit);

}  // namespace sardonyx::cpu

#include "cpu/kernels/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/attention.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Tag()));

/// The masks applied to a vector of scores.
template <class D>
HWY_INLINE hn::Vec<D> masked(D d, hn::Vec<D> scores, const MaskRow& mask, int64_t key, float fill) {
  if (mask.keep != nullptr) {
    const hn::RebindToSigned<D> ints;
    const auto keep = hn::PromoteTo(ints, hn::LoadU(hn::Rebind<uint8_t, D>(), mask.keep + key));
    scores = hn::IfThenElse(hn::RebindMask(d, hn::Eq(keep, hn::Zero(ints))), hn::Set(d, fill), scores);
  }
  return mask.bias != nullptr ? hn::Add(scores, hn::LoadU(d, mask.bias + key)) : scores;
}

/// Completes the scores, pads them with minus infinity, and returns the greatest. That may overlook a NaN.
HWY_INLINE float complete_scores(float* row, int64_t count, float scale, const MaskRow mask, float fill) {
  const Tag d;
  const auto complete = [&](int64_t key) HWY_ATTR {
    const Vector scores = masked(d, hn::Mul(hn::LoadU(d, row + key), hn::Set(d, scale)), mask, key, fill);
    hn::StoreU(scores, d, row + key);
    return scores;
  };
  Vector greatest = hn::Set(d, -vec::kInfinity);
  int64_t key = 0;
  for (; key + 4 * kLanes <= count; key += 4 * kLanes) {
    greatest = hn::Max(greatest, hn::Max(hn::Max(complete(key), complete(key + kLanes)),
                                         hn::Max(complete(key + 2 * kLanes), complete(key + 3 * kLanes))));
  }
  for (; key + kLanes <= count; key += kLanes) greatest = hn::Max(greatest, complete(key));
  float result = hn::GetLane(hn::MaxOfLanes(d, greatest));
  for (; key < count; ++key) {
    row[key] = mask.applied(row[key] * scale, key, fill);
    result = std::max(result, row[key]);
  }
  for (; key % kLanes != 0; ++key) row[key] = -vec::kInfinity;
  return result;
}

HWY_INLINE float greatest_score(const ScoreRow& row, const ScoreRule& rule) {
  const Tag d;
  const auto& [scores, count, mask, sum] = row;
  float scale = rule.scale;
  if (rule.softcap != 0) {
    const Vector factor = hn::Set(d, scale / rule.softcap);
    for (int64_t key = 0; key < count; key += kLanes) {
      hn::StoreU(vec::tanh(hn::Mul(hn::LoadU(d, scores + key), factor)), d, scores + key);
    }
    scale = rule.softcap;
  }
  // Each call is compiled for the masks that it has.
  return mask.keep != nullptr   ? complete_scores(scores, count, scale, mask, rule.fill)
         : mask.bias != nullptr ? complete_scores(scores, count, scale, {mask.bias, nullptr}, 0)
                                : complete_scores(scores, count, scale, {}, 0);
}

HWY_INLINE float exponentiate(float* scores, int64_t count, float greatest) {
  const Tag d;
  const Vector shift = hn::Set(d, greatest == -vec::kInfinity ? 0 : greatest);
  const auto weights_at = [&](int64_t key) HWY_ATTR {
    return vec::exp_no_overflow(hn::Sub(hn::LoadU(d, scores + key), shift));
  };
  Vector sum = hn::Zero(d);
  int64_t key = 0;
  // Four at a time, as one exponential is a long chain of steps that wait for each other.
  for (; key + 4 * kLanes <= count; key += 4 * kLanes) {
    const Vector weights[] = {weights_at(key), weights_at(key + kLanes), weights_at(key + 2 * kLanes),
                              weights_at(key + 3 * kLanes)};
    for (int i = 0; i < 4; ++i) hn::StoreU(weights[i], d, scores + key + i * kLanes);
    sum = hn::Add(sum, hn::Add(hn::Add(weights[0], weights[1]), hn::Add(weights[2], weights[3])));
  }
  for (; key < count; key += kLanes) {
    const Vector weights = weights_at(key);
    hn::StoreU(weights, d, scores + key);
    sum = hn::Add(sum, weights);
  }
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

// A row's exponentials wait for its greatest score, so the next row's is found in between.
void weigh(std::span<ScoreRow> rows, const ScoreRule& rule) {
  float greatest = 0;
  for (size_t r = 0; r <= rows.size(); ++r) {
    const float next = r < rows.size() ? greatest_score(rows[r], rule) : 0;
    if (r > 0) rows[r - 1].sum = exponentiate(rows[r - 1].scores, rows[r - 1].count, greatest);
    greatest = next;
  }
}

void scale(const float* from, const float* factors, int64_t rows, int64_t size, float* const* to) {
  const Tag d;
  for (int64_t row = 0; row < rows; ++row, from += size) {
    float* const out = to[row];
    const float factor = factors[row];
    int64_t i = 0;
    for (; i + kLanes <= size; i += kLanes)
      hn::StoreU(hn::Mul(hn::LoadU(d, from + i), hn::Set(d, factor)), d, out + i);
    for (; i < size; ++i) out[i] = from[i] * factor;
  }
}

// As integers, magnitudes keep their order, and NaN comes after infinity.
float magnitude(const float* rows, int64_t stride, int64_t count, int64_t size) {
  const hn::RebindToSigned<Tag> ints;
  auto largest = hn::Zero(ints);
  int32_t result = 0;
  for (int64_t row = 0; row < count; ++row, rows += stride) {
    int64_t i = 0;
    for (; i + kLanes <= size; i += kLanes) {
      largest = hn::Max(largest, hn::BitCast(ints, hn::Abs(hn::LoadU(Tag(), rows + i))));
    }
    for (; i < size; ++i) result = std::max(result, std::bit_cast<int32_t>(std::abs(rows[i])));
  }
  return std::bit_cast<float>(std::max(result, hn::GetLane(hn::MaxOfLanes(ints, largest))));
}

KeyRange trim(KeyRange keys, const MaskRow& mask, float fill, float level) {
  const Tag d;
  const auto all_masked = [&](int64_t key) HWY_ATTR {
    return hn::AllTrue(d, hn::Le(masked(d, hn::Zero(d), mask, key, fill), hn::Set(d, level)));
  };
  while (keys.count() >= kLanes && all_masked(keys.end - kLanes)) keys.end -= kLanes;
  while (keys.count() > 0 && mask.applied(0, keys.end - 1, fill) <= level) --keys.end;
  while (keys.count() >= kLanes && all_masked(keys.first)) keys.first += kLanes;
  while (keys.count() > 0 && mask.applied(0, keys.first, fill) <= level) ++keys.first;
  return keys;
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(weigh);
HWY_EXPORT(scale);
HWY_EXPORT(magnitude);
HWY_EXPORT(trim);

void weigh_scores(std::span<ScoreRow> rows, const ScoreRule& rule) {
  HWY_DYNAMIC_DISPATCH(weigh)(rows, rule);
}

void scale_rows(const float* from, const float* factors, int64_t rows, int64_t size, float* const* to) {
  HWY_DYNAMIC_DISPATCH(scale)(from, factors, rows, size, to);
}

float largest_magnitude(const float* rows, int64_t stride, int64_t count, int64_t size) {
  return HWY_DYNAMIC_DISPATCH(magnitude)(rows, stride, count, size);
}

KeyRange without_masked_ends(KeyRange keys, const MaskRow& mask, float fill, float level) {
  return HWY_DYNAMIC_DISPATCH(trim)(keys, mask, fill, level);
}

}  // namespace sardonyx::cpu
#endif

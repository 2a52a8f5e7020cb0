#include "cpu/kernels/select.h"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/select.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class D, class Index>
HWY_INLINE bool resolve_vectors(D d, const Index* indices, int64_t begin, int64_t end, int64_t size,
                                int64_t* positions) {
  const auto sizes = hn::Set(d, size);
  const auto last = hn::Set(d, size - 1);
  auto signs = hn::Zero(d);
  for (int64_t i = begin; i < end; i += hn::Lanes(d)) {
    hn::Vec<D> v;
    if constexpr (sizeof(Index) == 8) {
      v = hn::LoadU(d, indices + i);
    } else {
      v = hn::PromoteTo(d, hn::LoadU(hn::Rebind<Index, D>(), indices + i));
    }
    v = hn::Add(v, hn::And(hn::BroadcastSignBit(v), sizes));
    signs = hn::Or(signs, hn::Or(v, hn::Sub(last, v)));
    hn::StoreU(v, d, positions + i);
  }
  return hn::AllFalse(d, hn::Lt(signs, hn::Zero(d)));
}

template <class Index>
bool resolve(const Index* indices, int64_t count, int64_t size, int64_t* positions) {
  const hn::ScalableTag<int64_t> d;
  const int64_t whole = count - count % static_cast<int64_t>(hn::Lanes(d));
  const bool head_in_range = resolve_vectors(d, indices, 0, whole, size, positions);
  return resolve_vectors(hn::CappedTag<int64_t, 1>(), indices, whole, count, size, positions) &&
         head_in_range;
}

template <bool kBelow>
int64_t find_beyond(const float* x, int64_t begin, int64_t end, float bound) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto bounds = hn::Set(d, bound);
  const auto within = [&](int64_t at) HWY_ATTR {
    return kBelow ? hn::Ge(hn::LoadU(d, x + at), bounds) : hn::Le(hn::LoadU(d, x + at), bounds);
  };
  int64_t i = begin;
  for (; i + 4 * lanes <= end; i += 4 * lanes) {
    const auto all =
        hn::And(hn::And(within(i), within(i + lanes)), hn::And(within(i + 2 * lanes), within(i + 3 * lanes)));
    if (!hn::AllTrue(d, all)) break;
  }
  for (; i + lanes <= end; i += lanes) {
    const intptr_t lane = hn::FindFirstTrue(d, hn::Not(within(i)));
    if (lane >= 0) return i + lane;
  }
  while (i < end && (kBelow ? x[i] >= bound : x[i] <= bound)) ++i;
  return i;
}

}  // namespace

bool resolve_int64(const int64_t* indices, int64_t count, int64_t size, int64_t* positions) {
  return resolve(indices, count, size, positions);
}

bool resolve_int32(const int32_t* indices, int64_t count, int64_t size, int64_t* positions) {
  return resolve(indices, count, size, positions);
}

int64_t find_float_beyond(const float* x, int64_t begin, int64_t end, float bound, bool below) {
  return below ? find_beyond<true>(x, begin, end, bound) : find_beyond<false>(x, begin, end, bound);
}

int64_t count_true(const uint8_t* flags, int64_t count) {
  const hn::ScalableTag<uint8_t> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t zeros = 0;
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes)
    zeros += hn::CountTrue(d, hn::Eq(hn::LoadU(d, flags + i), hn::Zero(d)));
  for (; i < count; ++i) zeros += flags[i] == 0 ? 1 : 0;
  return count - zeros;
}

int64_t find_true(const uint8_t* flags, int64_t count, int64_t* positions) {
  const hn::CappedTag<uint8_t, 64> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t found = 0;
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    uint8_t bytes[8] = {};
    hn::StoreMaskBits(d, hn::Ne(hn::LoadU(d, flags + i), hn::Zero(d)), bytes);
    for (auto bits = std::bit_cast<uint64_t>(bytes); bits != 0; bits &= bits - 1) {
      positions[found++] = i + std::countr_zero(bits);
    }
  }
  for (; i < count; ++i) {
    if (flags[i] != 0) positions[found++] = i;
  }
  return found;
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(resolve_int64);
HWY_EXPORT(resolve_int32);
HWY_EXPORT(find_float_beyond);
HWY_EXPORT(count_true);
HWY_EXPORT(find_true);

bool resolve_indices(const int64_t* indices, int64_t count, int64_t size, int64_t* positions) {
  return HWY_DYNAMIC_DISPATCH(resolve_int64)(indices, count, size, positions);
}

bool resolve_indices(const int32_t* indices, int64_t count, int64_t size, int64_t* positions) {
  return HWY_DYNAMIC_DISPATCH(resolve_int32)(indices, count, size, positions);
}

int64_t find_beyond(const float* x, int64_t begin, int64_t end, float bound, bool below) {
  return HWY_DYNAMIC_DISPATCH(find_float_beyond)(x, begin, end, bound, below);
}

int64_t count_true(const uint8_t* flags, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(count_true)(flags, count);
}

int64_t find_true(const uint8_t* flags, int64_t count, int64_t* positions) {
  return HWY_DYNAMIC_DISPATCH(find_true)(flags, count, positions);
}

}  // namespace sardonyx::cpu
#endif

// Loops along one row of any length that holds at least a vector. The last vector overlaps the one before it,
// so there is no scalar remainder and no access past the end.

#if defined(SARDONYX_ROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_ROW_INL_H
#undef SARDONYX_ROW_INL_H
#else
#define SARDONYX_ROW_INL_H
#endif

#include <hwy/highway.h>

#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
inline constexpr int64_t kLanesOf = hn::MaxLanes(D());

/// Calls `fn(d)` with the widest tag that fits a row of `length`, out of a whole vector, four lanes and one.
template <class T, class Fn>
HWY_INLINE void with_tag_for(int64_t length, Fn fn) {
  if (length >= kLanesOf<hn::ScalableTag<T>>) return fn(hn::ScalableTag<T>());
  if constexpr (std::is_same_v<T, float> && HWY_LANES(float) > 4) {
    if (length >= 4) return fn(hn::CappedTag<T, 4>());
  }
  fn(hn::CappedTag<T, 1>());
}

/// Stores `fn(i)` at `out + i` for each vector. `fn` may read `out + i`, as the last is computed first.
template <class D, class Fn>
HWY_INLINE void map_row(D d, int64_t length, hn::TFromD<D>* out, Fn fn) {
  const int64_t last = length - kLanesOf<D>;
  const auto tail = fn(last);
  HWY_UNROLL(2)
  for (int64_t i = 0; i < last; i += kLanesOf<D>) hn::StoreU(fn(i), d, out + i);
  hn::StoreU(tail, d, out + last);
}

/// The lanes of a row's last vector that the vectors before it have covered.
template <class D>
HWY_INLINE auto overlap_of(D d, int64_t length) {
  return hn::FirstN(d, static_cast<size_t>(-length & (kLanesOf<D> - 1)));
}

/// Joins `fn(i)` for each vector, lane by lane, in four independent chains.
template <class D, class Join, class Fn>
HWY_INLINE hn::Vec<D> fold_row(D d, int64_t length, hn::Vec<D> identity, Join join, Fn fn) {
  constexpr int64_t kLanes = kLanesOf<D>;
  const int64_t last = length - kLanes;
  auto a = hn::IfThenElse(overlap_of(d, length), identity, fn(last));
  int64_t i = 0;
  if (kLanes > 1 && 3 * kLanes < last) {
    auto b = identity;
    auto c = identity;
    auto e = identity;
    for (; i + 3 * kLanes < last; i += 4 * kLanes) {
      a = join(a, fn(i));
      b = join(b, fn(i + kLanes));
      c = join(c, fn(i + 2 * kLanes));
      e = join(e, fn(i + 3 * kLanes));
    }
    a = join(join(a, b), join(c, e));
  }
  HWY_UNROLL(1)
  for (; i < last; i += kLanes) a = join(a, fn(i));
  return a;
}

/// Joins the lanes of `v`.
template <class D, class Join>
HWY_INLINE hn::TFromD<D> fold_lanes(D /*d*/, hn::Vec<D> v, [[maybe_unused]] Join join) {
  if constexpr (kLanesOf<D> == 1) {
    return hn::GetLane(v);
  } else {
#if HWY_TARGET != HWY_SCALAR
    const hn::Half<D> half;
    return fold_lanes(half, join(hn::LowerHalf(half, v), hn::UpperHalf(half, v)), join);
#endif
  }
}

/// The length of the runs in which a long row of floats is summed, so that its error stays small.
inline constexpr int64_t kSumRun = 4096;

/// Calls `fn(begin, length)` on consecutive runs of about kSumRun, each of at least a vector if the row is.
template <class Fn>
HWY_INLINE void for_sum_runs(int64_t length, Fn fn) {
  for (int64_t begin = 0; begin < length;) {
    const int64_t run = length - begin < 2 * kSumRun ? length - begin : kSumRun;
    fn(begin, run);
    begin += run;
  }
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

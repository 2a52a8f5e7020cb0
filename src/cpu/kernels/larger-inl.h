#if defined(SARDONYX_LARGER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_LARGER_INL_H
#undef SARDONYX_LARGER_INL_H
#else
#define SARDONYX_LARGER_INL_H
#endif

#include <hwy/highway.h>

#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The maximum, in which NaN propagates.
template <class D, class V>
HWY_INLINE V larger(D d, V a, V b) {
  if constexpr (std::is_floating_point_v<hn::TFromD<D>>) {
    return hn::Or(hn::Max(a, b), hn::VecFromMask(d, hn::Or(hn::IsNaN(a), hn::IsNaN(b))));
  } else {
    return hn::Max(a, b);
  }
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

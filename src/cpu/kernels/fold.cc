#include "cpu/kernels/fold.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/fold.cc"
#include <hwy/foreach_target.h>
// Per-target headers come after it.
#include "cpu/kernels/row-inl.h"
#include "cpu/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

template <class T, Math kFn>
struct Join {
  using Limits = std::numeric_limits<T>;
  static constexpr bool kFloat = std::is_floating_point_v<T>;

  static constexpr T identity() {
    if (kFn == Math::kMin) return kFloat ? Limits::infinity() : Limits::max();
    if (kFn == Math::kMax) return kFloat ? -Limits::infinity() : Limits::min();
    return kFn == Math::kMul ? 1 : 0;
  }

  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    if constexpr (kFn == Math::kAdd) {
      return hn::Add(a, b);
    } else if constexpr (kFn == Math::kMul) {
      return hn::Mul(a, b);
    } else if constexpr (kFloat) {
      return kFn == Math::kMin ? vec::min(a, b) : vec::max(a, b);
    } else {
      return kFn == Math::kMin ? hn::Min(a, b) : hn::Max(a, b);
    }
  }

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const T* x, T factor) {
    if constexpr (kFn == Math::kAdd && kFloat) return hn::LoadU(d, x) * hn::Set(d, factor);
    return hn::LoadU(d, x);
  }
};

template <class J, class D, class T>
HWY_INLINE T fold_along(D d, const T* x, int64_t length, T factor) {
  const auto lanes = fold_row(d, length, hn::Set(d, J::identity()), J(),
                              [&](int64_t i) HWY_ATTR { return J::load(d, x + i, factor); });
  return fold_lanes(d, lanes, J());
}

/// Sweeps along four rows at a time, so that memory is read in a few long streams.
template <class J, class D, class T>
HWY_INLINE void fold_down(D d, const FoldShape& shape, const T* x, T factor, T* out) {
  const J join;
  const int64_t stride = shape.stride;
  int64_t rows = shape.length;
  const auto load = [&](int64_t i) HWY_ATTR { return J::load(d, x + i, factor); };
  for (; rows >= 4; rows -= 4, x += 4 * stride) {
    map_row(d, shape.columns, out, [&](int64_t i) HWY_ATTR {
      return join(hn::LoadU(d, out + i),
                  join(join(load(i), load(i + stride)), join(load(i + 2 * stride), load(i + 3 * stride))));
    });
  }
  for (; rows > 0; --rows, x += stride) {
    map_row(d, shape.columns, out, [&](int64_t i) HWY_ATTR { return join(hn::LoadU(d, out + i), load(i)); });
  }
}

template <class T, Math kFn>
void fold(const FoldCall& call) {
  using J = Join<T, kFn>;
  const FoldShape shape = call.shape;
  const T* x = static_cast<const T*>(call.in);
  T* out = static_cast<T*>(call.out);
  const auto factor = static_cast<T>(call.factor);
  if (shape.stride == 1 && shape.length > 0) {
    with_tag_for<T>(shape.length, [&](auto d) HWY_ATTR {
      for (int64_t i = 0; i < shape.outer; ++i)
        out[i] = fold_along<J>(d, x + i * shape.length, shape.length, factor);
    });
    return;
  }
  if (!call.continues) std::fill_n(out, shape.outer * shape.columns, J::identity());
  with_tag_for<T>(shape.columns, [&](auto d) HWY_ATTR {
    for (int64_t i = 0; i < shape.outer; ++i) {
      fold_down<J>(d, shape, x + i * shape.length * shape.stride, factor, out + i * shape.columns);
    }
  });
}

/// A second pass gives each element that equals the extreme a score, which is its place or, to find the
/// first, that place negated. The best score wins, without a branch.
template <class T, Math kFn>
void search(const FoldShape& shape, const void* in, bool last, int64_t* out) {
  using Score = hwy::MakeSigned<T>;
  using Best = Join<Score, Math::kMax>;
  const Score sign = last ? 1 : -1;
  const auto score = [](auto x, auto extreme, auto value) HWY_ATTR {
    const hn::DFromV<decltype(value)> ds;
    auto found = hn::Eq(x, extreme);
    if constexpr (std::is_floating_point_v<T>) found = hn::Or(found, hn::Not(hn::Eq(x, x)));
    return hn::IfThenElse(hn::RebindMask(ds, found), value, hn::Set(ds, Best::identity()));
  };
  std::array<T, kMostSearchColumns> extremes;
  std::array<Score, kMostSearchColumns> scores;
  const T* x = static_cast<const T*>(in);
  with_tag_for<T>(shape.stride == 1 ? shape.length : shape.columns, [&, s = shape](auto d) HWY_ATTR {
    const hn::RebindToSigned<decltype(d)> ds;
    const auto places = last ? hn::Iota(ds, 0) : hn::Neg(hn::Iota(ds, 0));
    for (int64_t slice = 0; slice < s.outer; ++slice, x += s.length * s.stride, out += s.columns) {
      if (s.stride == 1) {
        const auto extreme = hn::Set(d, fold_along<Join<T, kFn>>(d, x, s.length, T{1}));
        const auto best =
            fold_row(ds, s.length, hn::Set(ds, Best::identity()), Best(), [&](int64_t i) HWY_ATTR {
              return score(hn::LoadU(d, x + i), extreme, places + hn::Set(ds, static_cast<Score>(sign * i)));
            });
        *out = sign * fold_lanes(ds, best, Best());
        continue;
      }
      fold<T, kFn>({{1, s.length, s.columns, s.stride}, x, extremes.data(), false});
      std::fill_n(scores.begin(), s.columns, Best::identity());
      for (int64_t row = 0; row < s.length; ++row) {
        const auto place = hn::Set(ds, static_cast<Score>(sign * row));
        map_row(ds, s.columns, scores.data(), [&](int64_t i) HWY_ATTR {
          return hn::Max(hn::LoadU(ds, &scores[i]),
                         score(hn::LoadU(d, x + row * s.stride + i), hn::LoadU(d, &extremes[i]), place));
        });
      }
      for (int64_t i = 0; i < s.columns; ++i) out[i] = sign * scores[i];
    }
  });
}

}  // namespace

Fold choose_fold(Math fn, DType dtype) {
  Fold chosen = nullptr;
  visit_dtype<float, double, int32_t, int64_t, uint8_t>(dtype, [&]<class T>(std::type_identity<T>) {
    if (fn == Math::kMin) chosen = fold<T, Math::kMin>;
    if (fn == Math::kMax) chosen = fold<T, Math::kMax>;
    if constexpr (sizeof(T) > 1) {
      if (fn == Math::kAdd) chosen = fold<T, Math::kAdd>;
      if (fn == Math::kMul) chosen = fold<T, Math::kMul>;
    }
  });
  ensure(chosen != nullptr, "bytes are widened before they are summed");
  return chosen;
}

Search choose_search(Math fn, DType dtype) {
  Search chosen = nullptr;
  visit_dtype<float, double, int32_t, int64_t>(dtype, [&]<class T>(std::type_identity<T>) {
    chosen = fn == Math::kMin ? search<T, Math::kMin> : search<T, Math::kMax>;
  });
  return chosen;
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(choose_fold);
HWY_EXPORT(choose_search);

Fold find_fold(Math fn, DType dtype) { return HWY_DYNAMIC_DISPATCH(choose_fold)(fn, dtype); }
Search find_search(Math fn, DType dtype) { return HWY_DYNAMIC_DISPATCH(choose_search)(fn, dtype); }

}  // namespace sardonyx::cpu
#endif

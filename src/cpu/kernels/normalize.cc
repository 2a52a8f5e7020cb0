#include "cpu/kernels/normalize.h"

#include <algorithm>
#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/normalize.cc"
#include <hwy/foreach_target.h>
// Per-target headers come after it.
#include "cpu/kernels/row-inl.h"
#include "cpu/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kShortRow = 4;

template <class D>
HWY_INLINE float total(D d, hn::Vec<D> v) {
  return fold_lanes(d, v, [](auto a, auto b) HWY_ATTR { return a + b; });
}

/// It may miss a NaN, which then reaches every result through the sum.
template <class D>
HWY_INLINE hn::Vec<D> largest_in_row(D d, const float* x, int64_t length) {
  const auto max = [](auto a, auto b) HWY_ATTR { return hn::Max(a, b); };
  const auto lanes = fold_row(d, length, hn::Set(d, -vec::kInfinity), max,
                              [&](int64_t i) HWY_ATTR { return hn::LoadU(d, x + i); });
  return hn::Set(d, fold_lanes(d, lanes, max));
}

/// One where an element less the maximum is zero. A log-softmax counts those apart from its sum, in which
/// their ones would swallow the small terms.
template <class V>
HWY_INLINE V top_flags(V shifted) {
  return hn::IfThenElseZero(hn::Eq(shifted, vec::constant<V>(0)), vec::constant<V>(1));
}

/// Stores exp(x - top), and returns its sum lane by lane.
template <class D>
HWY_INLINE hn::Vec<D> store_exponentials(D d, const float* x, int64_t length, hn::Vec<D> top, float* out) {
  const int64_t last = length - kLanesOf<D>;
  const auto tail = vec::exp_no_overflow(hn::LoadU(d, x + last) - top);
  auto sum = hn::IfThenZeroElse(overlap_of(d, length), tail);
  for (int64_t i = 0; i < last; i += kLanesOf<D>) {
    const auto power = vec::exp_no_overflow(hn::LoadU(d, x + i) - top);
    hn::StoreU(power, d, out + i);
    sum += power;
  }
  hn::StoreU(tail, d, out + last);
  return sum;
}

/// The sum of exp(x - top), less one.
template <class D>
HWY_INLINE float excess_of_exponentials(D d, const float* x, int64_t length, hn::Vec<D> top) {
  auto rest = hn::Zero(d);
  auto ties = hn::Zero(d);
  for_sum_runs(length, [&](int64_t begin, int64_t run) HWY_ATTR {
    auto sum = hn::Zero(d);
    const auto add = [&](auto shifted) HWY_ATTR {
      ties += top_flags(shifted);
      sum += vec::exp_no_overflow(shifted) - top_flags(shifted);
    };
    const int64_t last = begin + run - kLanesOf<D>;
    for (int64_t i = begin; i < last; i += kLanesOf<D>) add(hn::LoadU(d, x + i) - top);
    add(hn::IfThenElse(overlap_of(d, run), hn::Set(d, -vec::kInfinity), hn::LoadU(d, x + last) - top));
    rest += sum;
  });
  return total(d, rest) + (total(d, ties) - 1);
}

/// Each pass goes over a group of rows, so that short rows overlap the latency of their sums.
template <class D>
void softmax_group(D d, const float* x, int64_t rows, int64_t length, bool log, float* out, float* tops,
                   float* sums) {
  for (int64_t r = 0; r < rows; ++r) tops[r] = hn::GetLane(largest_in_row(d, x + r * length, length));
  for (int64_t r = 0; r < rows; ++r) {
    const float* row = x + r * length;
    const auto top = hn::Set(d, tops[r]);
    if (log) {
      sums[r] = excess_of_exponentials(d, row, length, top);
      continue;
    }
    auto sum = hn::Zero(d);
    for_sum_runs(length, [&](int64_t begin, int64_t run) HWY_ATTR {
      sum += store_exponentials(d, row + begin, run, top, out + r * length + begin);
    });
    sums[r] = total(d, sum);
  }
  with_tag_for<float>(rows, [&](auto across) HWY_ATTR {
    map_row(across, rows, sums, [&](int64_t r) HWY_ATTR {
      const auto sum = hn::LoadU(across, sums + r);
      return log ? vec::log1p_of_positive(sum) : hn::Set(across, 1) / sum;
    });
  });
  for (int64_t r = 0; r < rows; ++r, x += length, out += length) {
    const auto top = hn::Set(d, tops[r]);
    const auto sum = hn::Set(d, sums[r]);
    if (log) {
      map_row(d, length, out, [&](int64_t i) HWY_ATTR { return hn::LoadU(d, x + i) - top - sum; });
    } else {
      map_row(d, length, out, [&](int64_t i) HWY_ATTR { return hn::LoadU(d, out + i) * sum; });
    }
  }
}

template <class D>
void softmax_down(D d, const float* x, int64_t length, int64_t columns, int64_t stride, bool log,
                  float* out) {
  HWY_ALIGN std::array<float, kMostSoftmaxColumns> tops;
  HWY_ALIGN std::array<float, kMostSoftmaxColumns> sums;
  HWY_ALIGN std::array<float, kMostSoftmaxColumns> run_sums;
  HWY_ALIGN std::array<float, kMostSoftmaxColumns> ties;
  const auto load = [&](const auto& row, int64_t i) HWY_ATTR { return hn::LoadU(d, &row[i]); };
  const auto set = [&](float* row, auto fn) HWY_ATTR { map_row(d, columns, row, fn); };

  std::copy_n(x, columns, tops.begin());
  for (int64_t at = stride; at < length * stride; at += stride) {
    set(tops.data(), [&](int64_t i) HWY_ATTR { return hn::Max(load(tops, i), load(x, at + i)); });
  }
  constexpr int64_t kRun = 128;
  std::fill_n(sums.begin(), columns, 0.0F);
  std::fill_n(ties.begin(), columns, -1.0F);
  for (int64_t first = 0; first < length; first += kRun) {
    std::fill_n(run_sums.begin(), columns, 0.0F);
    for (int64_t at = first * stride; at < std::min(first + kRun, length) * stride; at += stride) {
      const auto power = [&](int64_t i)
                             HWY_ATTR { return vec::exp_no_overflow(load(x, at + i) - load(tops, i)); };
      if (log) {
        const auto is_top = [&](int64_t i) HWY_ATTR { return top_flags(load(x, at + i) - load(tops, i)); };
        set(ties.data(), [&](int64_t i) HWY_ATTR { return load(ties, i) + is_top(i); });
        set(run_sums.data(), [&](int64_t i) HWY_ATTR { return load(run_sums, i) + (power(i) - is_top(i)); });
      } else {
        set(out + at, power);
        set(run_sums.data(), [&](int64_t i) HWY_ATTR { return load(run_sums, i) + load(out, at + i); });
      }
    }
    set(sums.data(), [&](int64_t i) HWY_ATTR { return load(sums, i) + load(run_sums, i); });
  }
  set(sums.data(), [&](int64_t i) HWY_ATTR {
    return log ? vec::log1p_of_positive(load(sums, i) + load(ties, i)) : hn::Set(d, 1) / load(sums, i);
  });
  for (int64_t at = 0; at < length * stride; at += stride) {
    if (log) {
      set(out + at, [&](int64_t i) HWY_ATTR { return load(x, at + i) - load(tops, i) - load(sums, i); });
    } else {
      set(out + at, [&](int64_t i) HWY_ATTR { return load(out, at + i) * load(sums, i); });
    }
  }
}

/// Rows shorter than kShortRow are turned into columns, so that each lane has a row.
void softmax_short_rows(const float* x, int64_t rows, int64_t length, bool log, float* out) {
  constexpr int64_t kRows = 128;
  HWY_ALIGN std::array<float, kRows * kShortRow> turned;
  for (; rows > 0; rows -= kRows, x += kRows * length, out += kRows * length) {
    const int64_t count = std::min(rows, kRows);
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t r = 0; r < count; ++r) turned[i * kRows + r] = x[r * length + i];
    }
    softmax_columns(turned.data(), length, count, kRows, log, turned.data());
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t r = 0; r < count; ++r) out[r * length + i] = turned[i * kRows + r];
    }
  }
}

struct Moments {
  float mean;
  float variance;
};

/// The moments of x - shift in one pass, which is accurate while their mean is small beside the deviation.
template <class D>
HWY_INLINE Moments moments_about(D d, const float* x, int64_t length, float shift, bool centered) {
  constexpr int64_t kLanes = kLanesOf<D>;
  auto sum = hn::Zero(d);
  auto squares = hn::Zero(d);
  for_sum_runs(length, [&](int64_t begin, int64_t run) HWY_ATTR {
    const auto load = [&](int64_t i) HWY_ATTR { return hn::LoadU(d, x + begin + i) - hn::Set(d, shift); };
    const int64_t last = run - kLanes;
    auto sum0 = hn::IfThenZeroElse(overlap_of(d, run), load(last));
    auto squares0 = sum0 * sum0;
    auto sum1 = hn::Zero(d);
    auto squares1 = hn::Zero(d);
    int64_t i = 0;
    for (; i + 3 * kLanes < last; i += 4 * kLanes) {
      const auto a = load(i);
      const auto b = load(i + kLanes);
      const auto c = load(i + 2 * kLanes);
      const auto e = load(i + 3 * kLanes);
      sum0 += a + b;
      sum1 += c + e;
      squares0 += hn::MulAdd(a, a, b * b);
      squares1 += hn::MulAdd(c, c, e * e);
    }
    for (; i < last; i += kLanes) {
      sum1 += load(i);
      squares1 = hn::MulAdd(load(i), load(i), squares1);
    }
    sum += sum0 + sum1;
    squares += squares0 + squares1;
  });
  const float mean = centered ? total(d, sum) / static_cast<float>(length) : 0;
  return {mean, total(d, squares) / static_cast<float>(length) - mean * mean};
}

template <class D>
void normalize_group(D d, const RowNorm& norm, const float* x, int64_t rows, float* out, float* means,
                     float* factors) {
  const int64_t length = norm.length;
  const float* scale = norm.scale;
  const float* bias = norm.bias;
  for (int64_t r = 0; r < rows; ++r) {
    Moments moments = moments_about(d, x + r * length, length, 0, norm.centered);
    if (norm.centered &&
        !(moments.mean * moments.mean <= moments.variance && std::isfinite(moments.variance))) {
      const Moments rest = moments_about(d, x + r * length, length, moments.mean, true);
      moments = {moments.mean + rest.mean, std::max(rest.variance, 0.0F)};
    }
    means[r] = moments.mean;
    factors[r] = 1 / std::sqrt(moments.variance + norm.epsilon);
  }
  for (int64_t r = 0; r < rows; ++r, x += length, out += length) {
    const auto mean = hn::Set(d, means[r]);
    const auto factor = hn::Set(d, factors[r]);
    const auto standard = [&](int64_t i) HWY_ATTR { return (hn::LoadU(d, x + i) - mean) * factor; };
    if (scale != nullptr && bias != nullptr) {
      map_row(d, length, out, [&](int64_t i) HWY_ATTR {
        return hn::MulAdd(standard(i), hn::LoadU(d, scale + i), hn::LoadU(d, bias + i));
      });
    } else if (scale != nullptr) {
      map_row(d, length, out, [&](int64_t i) HWY_ATTR { return standard(i) * hn::LoadU(d, scale + i); });
    } else if (bias != nullptr) {
      map_row(d, length, out, [&](int64_t i) HWY_ATTR { return standard(i) + hn::LoadU(d, bias + i); });
    } else {
      map_row(d, length, out, standard);
    }
  }
}

/// Calls `fn(d, offset, rows, first, second)` on groups of rows that fit L1, with room for two numbers a row.
template <class Fn>
HWY_INLINE void for_groups(int64_t rows, int64_t length, Fn fn) {
  constexpr int64_t kMostRows = 32;
  std::array<float, kMostRows> first;
  std::array<float, kMostRows> second;
  const int64_t group = std::clamp<int64_t>(2048 / length, 1, kMostRows);
  with_tag_for<float>(length, [&](auto d) HWY_ATTR {
    for (int64_t row = 0; row < rows; row += group) {
      fn(d, row * length, std::min(group, rows - row), first.data(), second.data());
    }
  });
}

}  // namespace

void run_softmax_rows(const float* x, int64_t rows, int64_t length, bool log, float* out) {
  if (length < kShortRow) return softmax_short_rows(x, rows, length, log, out);
  for_groups(rows, length, [&](auto d, int64_t at, int64_t count, float* tops, float* sums) HWY_ATTR {
    softmax_group(d, x + at, count, length, log, out + at, tops, sums);
  });
}

void run_softmax_columns(const float* x, int64_t length, int64_t columns, int64_t stride, bool log,
                         float* out) {
  with_tag_for<float>(columns,
                      [&](auto d) HWY_ATTR { softmax_down(d, x, length, columns, stride, log, out); });
}

void run_normalize_rows(const RowNorm& norm, const float* x, int64_t rows, float* out) {
  for_groups(rows, norm.length,
             [&](auto d, int64_t at, int64_t count, float* means, float* factors)
                 HWY_ATTR { normalize_group(d, norm, x + at, count, out + at, means, factors); });
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(run_softmax_rows);
HWY_EXPORT(run_softmax_columns);
HWY_EXPORT(run_normalize_rows);

void softmax_rows(const float* x, int64_t rows, int64_t length, bool log, float* out) {
  HWY_DYNAMIC_DISPATCH(run_softmax_rows)(x, rows, length, log, out);
}

void softmax_columns(const float* x, int64_t length, int64_t columns, int64_t stride, bool log, float* out) {
  HWY_DYNAMIC_DISPATCH(run_softmax_columns)(x, length, columns, stride, log, out);
}

void normalize_rows(const RowNorm& norm, const float* x, int64_t rows, float* out) {
  HWY_DYNAMIC_DISPATCH(run_normalize_rows)(norm, x, rows, out);
}

}  // namespace sardonyx::cpu
#endif

#include "cpu/kernels/training_loops.h"

#include <algorithm>
#include <cmath>

#include "cpu/kernels/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/training_loops.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Calls `body(tag, i)` on whole vectors, and then on the last elements one by one.
template <class T, class Body>
HWY_INLINE void for_lanes(int64_t count, const Body& body) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) body(d, i);
  for (; i < count; ++i) body(hn::CappedTag<T, 1>(), i);
}

/// The sum of `term(tag, i)`.
template <class T, class Term>
HWY_INLINE T sum_lanes(int64_t count, const Term& term) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  int64_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    even = hn::Add(even, term(d, i));
    odd = hn::Add(odd, term(d, i + lanes));
  }
  T sum = hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
  for (; i < count; ++i) sum += hn::GetLane(term(hn::CappedTag<T, 1>(), i));
  return sum;
}

template <class T>
void add_scaled(const T* x, T factor, int64_t count, T* sums) {
  for_lanes<T>(count, [=](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(hn::MulAdd(hn::LoadU(d, x + i), hn::Set(d, factor), hn::LoadU(d, sums + i)), d, sums + i);
  });
}

template <class T>
void add_products(const T* a, int64_t a_stride, const T* b, int64_t b_stride, int64_t rows, int64_t count,
                  T* sums) {
  for (int64_t row = 0; row < rows; ++row, a += a_stride, b += b_stride) {
    for_lanes<T>(count, [=](auto d, int64_t i) HWY_ATTR {
      hn::StoreU(hn::MulAdd(hn::LoadU(d, a + i), hn::LoadU(d, b + i), hn::LoadU(d, sums + i)), d, sums + i);
    });
  }
}

template <class T>
void comoments(const T* a, const T* b, const T* a0, const T* b0, int64_t rows, int64_t count, T* sums) {
  constexpr int64_t kRowsAtOnce = 4;
  std::fill_n(sums, count, T{0});
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const int64_t end = std::min(first + kRowsAtOnce, rows) * count;
    for_lanes<T>(count, [=](auto d, int64_t i) HWY_ATTR {
      const auto a_center = hn::LoadU(d, a0 + i);
      const auto b_center = hn::LoadU(d, b0 + i);
      auto sum = hn::Zero(d);
      for (int64_t at = first * count + i; at < end; at += count) {
        sum =
            hn::MulAdd(hn::Sub(hn::LoadU(d, a + at), a_center), hn::Sub(hn::LoadU(d, b + at), b_center), sum);
      }
      hn::StoreU(hn::Add(sum, hn::LoadU(d, sums + i)), d, sums + i);
    });
  }
}

template <class T>
void route_maxima(const T* x, const T* y, const T* dy, const int64_t* offsets, int64_t taps, int64_t count,
                  T* dx) {
  for_lanes<T>(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto largest = hn::LoadU(d, y + i);
    auto left = hn::LoadU(d, dy + i);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t at = offsets[tap] + i;
      const auto is_here = hn::Eq(hn::LoadU(d, x + at), largest);
      hn::StoreU(hn::Add(hn::LoadU(d, dx + at), hn::IfThenElseZero(is_here, left)), d, dx + at);
      left = hn::IfThenZeroElse(is_here, left);
    }
  });
}

template <class T>
void layer_norm_row(const T* x, const T* dy, const T* scale, int64_t count, T epsilon, bool centered, T* dx,
                    T* d_scale, T* d_bias) {
  const auto mean_of = [count](const auto& term)
                           HWY_ATTR { return sum_lanes<T>(count, term) / static_cast<T>(count); };
  const T mean = centered ? mean_of([=](auto d, int64_t i) HWY_ATTR { return hn::LoadU(d, x + i); }) : 0;
  const auto deviation = [=](auto d, int64_t i)
                             HWY_ATTR { return hn::Sub(hn::LoadU(d, x + i), hn::Set(d, mean)); };
  const auto scaled = [=](auto d, int64_t i)
                          HWY_ATTR { return hn::Mul(hn::LoadU(d, dy + i), hn::LoadU(d, scale + i)); };
  const T variance =
      mean_of([=](auto d, int64_t i) HWY_ATTR { return hn::Mul(deviation(d, i), deviation(d, i)); });
  const T inverse = 1 / std::sqrt(variance + epsilon);
  const T shift = centered ? mean_of(scaled) : 0;
  const T slope =
      inverse * mean_of([=](auto d, int64_t i) HWY_ATTR { return hn::Mul(scaled(d, i), deviation(d, i)); });
  for_lanes<T>(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto normalized = hn::Mul(deviation(d, i), hn::Set(d, inverse));
    const auto incoming = hn::LoadU(d, dy + i);
    const auto own = hn::NegMulAdd(normalized, hn::Set(d, slope), hn::Sub(scaled(d, i), hn::Set(d, shift)));
    hn::StoreU(hn::MulAdd(incoming, normalized, hn::LoadU(d, d_scale + i)), d, d_scale + i);
    hn::StoreU(hn::Add(incoming, hn::LoadU(d, d_bias + i)), d, d_bias + i);
    hn::StoreU(hn::Mul(own, hn::Set(d, inverse)), d, dx + i);
  });
}

template <class T>
T sum_of_squares(const T* x, int64_t count) {
  const FlushDenormals flush;
  return sum_lanes<T>(
      count, [=](auto d, int64_t i) HWY_ATTR { return hn::Mul(hn::LoadU(d, x + i), hn::LoadU(d, x + i)); });
}

// The moments of a weight that gets no gradient decay into denormals, which some CPUs are very slow on.

template <class T>
void sgd(const UpdateRule& rule, const T* gradient, int64_t count, T* weights, T* velocity) {
  const FlushDenormals flush;
  for_lanes<T>(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto set = [d](double value) HWY_ATTR { return hn::Set(d, static_cast<T>(value)); };
    const auto weight = hn::LoadU(d, weights + i);
    const auto push = hn::MulAdd(weight, set(rule.weight_decay),
                                 hn::Mul(hn::LoadU(d, gradient + i), set(rule.gradient_scale)));
    const auto speed = hn::MulAdd(hn::LoadU(d, velocity + i), set(rule.beta1), push);
    hn::StoreU(speed, d, velocity + i);
    hn::StoreU(hn::NegMulAdd(speed, set(rule.learning_rate), weight), d, weights + i);
  });
}

template <class T>
void adamw(const UpdateRule& rule, const T* gradient, int64_t count, T* weights, T* mean, T* square) {
  const FlushDenormals flush;
  const double root = std::sqrt(rule.correction2);
  const double rate = rule.learning_rate / rule.correction1 * root;
  const double kept = 1 - rule.learning_rate * rule.weight_decay;
  for_lanes<T>(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto set = [d](double value) HWY_ATTR { return hn::Set(d, static_cast<T>(value)); };
    const auto g = hn::Mul(hn::LoadU(d, gradient + i), set(rule.gradient_scale));
    const auto first = hn::MulAdd(hn::LoadU(d, mean + i), set(rule.beta1), hn::Mul(g, set(1 - rule.beta1)));
    const auto second =
        hn::MulAdd(hn::LoadU(d, square + i), set(rule.beta2), hn::Mul(hn::Mul(g, g), set(1 - rule.beta2)));
    const auto direction = hn::Div(first, hn::Add(hn::Sqrt(second), set(rule.epsilon * root)));
    hn::StoreU(first, d, mean + i);
    hn::StoreU(second, d, square + i);
    hn::StoreU(hn::NegMulAdd(direction, set(rate), hn::Mul(hn::LoadU(d, weights + i), set(kept))), d,
               weights + i);
  });
}

template <class T>
constexpr TrainingLoops<T> kLoops = {add_scaled<T>,     add_products<T>,   comoments<T>, route_maxima<T>,
                                     layer_norm_row<T>, sum_of_squares<T>, sgd<T>,       adamw<T>};

const TrainingLoops<float>* float_training_loops() { return &kLoops<float>; }
const TrainingLoops<double>* double_training_loops() { return &kLoops<double>; }

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(float_training_loops);
HWY_EXPORT(double_training_loops);

template <>
const TrainingLoops<float>& training_loops<float>() {
  return *HWY_DYNAMIC_DISPATCH(float_training_loops)();
}

template <>
const TrainingLoops<double>& training_loops<double>() {
  return *HWY_DYNAMIC_DISPATCH(double_training_loops)();
}

}  // namespace sardonyx::cpu
#endif

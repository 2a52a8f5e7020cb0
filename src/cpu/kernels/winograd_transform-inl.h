// Winograd's minimal filtering along one axis. F(m, r) makes m outputs of a filter of r taps from m + r - 1
// products, by evaluating at as many points: zero, pairs +a and -a, and infinity. The two points of a pair
// share the even and the odd half of each sum. Highway includes this file once for each target.

#if defined(SARDONYX_CPU_KERNELS_WINOGRAD_TRANSFORM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_CPU_KERNELS_WINOGRAD_TRANSFORM_INL_H
#undef SARDONYX_CPU_KERNELS_WINOGRAD_TRANSFORM_INL_H
#else
#define SARDONYX_CPU_KERNELS_WINOGRAD_TRANSFORM_INL_H
#endif

#include "cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE::tile {

/// The coefficients for kPairs pairs. The points are those that amplify rounding least: with 5/8 and 3/2,
/// F(4x4) has under half the error that it has with the usual 1 and 2.
template <int kPairs>
struct Interpolation {
  float power[kPairs][2 * kPairs + 1] = {};  ///< Of each pair's a.
  float others[kPairs][kPairs] = {};  ///< The product of x^2 - b^2 over the other pairs, by powers of x^2.
  float norm[kPairs] = {};            ///< Makes x (x + a) times that equal to one at a.
  float all[kPairs + 1] = {};         ///< The product over all pairs.
  float at_zero[kPairs + 1] = {};     ///< The same, scaled to be one at zero.

  constexpr Interpolation() {
    constexpr double kPoints[3][3] = {{1}, {0.625, 1.5}, {1, 2, 0.5}};
    const double* points = kPoints[kPairs - 1];
    for (int skipped = 0; skipped <= kPairs; ++skipped) {
      const double a = skipped < kPairs ? points[skipped] : 0;
      double product[kPairs + 1] = {1};
      double value = 1;
      for (int pair = 0; pair < kPairs; ++pair) {
        if (pair == skipped) continue;
        const double square = points[pair] * points[pair];
        for (int i = kPairs; i >= 0; --i) product[i] = (i > 0 ? product[i - 1] : 0) - square * product[i];
        value *= a * a - square;
      }
      if (skipped == kPairs) {
        for (int i = 0; i <= kPairs; ++i) {
          all[i] = static_cast<float>(product[i]);
          at_zero[i] = static_cast<float>(product[i] / value);
        }
        continue;
      }
      for (int i = 0; i < kPairs; ++i) others[skipped][i] = static_cast<float>(product[i]);
      norm[skipped] = static_cast<float>(1 / (2 * a * a * value));
      for (int i = 0; i <= 2 * kPairs; ++i)
        power[skipped][i] = i == 0 ? 1 : power[skipped][i - 1] * static_cast<float>(a);
    }
  }
};

// Every factor is a constant once the loops are unrolled, so these branches cost nothing.
HWY_INLINE Vector times(float factor, Vector x) {
  return factor == 1 ? x : hn::Mul(hn::Set(Floats(), factor), x);
}
HWY_INLINE Vector plus(Vector sum, float factor, Vector x) {
  if (factor == 1) return hn::Add(sum, x);
  return factor == -1 ? hn::Sub(sum, x) : hn::MulAdd(hn::Set(Floats(), factor), x, sum);
}
HWY_INLINE Vector minus(Vector sum, float factor, Vector x) {
  return factor == 1 ? hn::Sub(sum, x) : hn::NegMulAdd(hn::Set(Floats(), factor), x, sum);
}

template <int kOutputCount, int kTapCount>
struct Transform {
  static constexpr int kOutputs = kOutputCount;
  static constexpr int kTaps = kTapCount;
  static constexpr int kPoints = kOutputs + kTaps - 1;
  static constexpr int kInputs = kPoints;
  static constexpr int kStride = 1;
  static constexpr int kPairs = (kPoints - 2) / 2;
  static constexpr Interpolation<kPairs> kTable{};

  static HWY_INLINE void weights(const Vector* taps, Vector* points) {
    points[0] = taps[0];
    points[kPoints - 1] = taps[kTaps - 1];
    SARDONYX_UNROLLED for (int pair = 0; pair < kPairs; ++pair) {
      Vector halves[2] = {taps[0], taps[1]};
      SARDONYX_UNROLLED for (int k = 2; k < kTaps; ++k) {
        halves[k % 2] = plus(halves[k % 2], kTable.power[pair][k / 2 * 2], taps[k]);
      }
      points[2 * pair + 1] = plus(halves[0], kTable.power[pair][1], halves[1]);
      points[2 * pair + 2] = minus(halves[0], kTable.power[pair][1], halves[1]);
    }
  }

  static HWY_INLINE void input(const Vector* inputs, Vector* points) {
    points[0] = inputs[0];
    points[kPoints - 1] = inputs[kPoints - 1];
    SARDONYX_UNROLLED for (int i = 0; i < kPairs; ++i) {
      points[0] = plus(points[0], kTable.at_zero[i + 1], inputs[2 * i + 2]);
      points[kPoints - 1] = plus(points[kPoints - 1], kTable.all[i], inputs[2 * i + 1]);
    }
    SARDONYX_UNROLLED for (int pair = 0; pair < kPairs; ++pair) {
      Vector even = inputs[2 * kPairs];
      Vector odd = inputs[2 * kPairs - 1];
      SARDONYX_UNROLLED for (int i = 0; i < kPairs - 1; ++i) {
        even = plus(even, kTable.others[pair][i], inputs[2 * i + 2]);
        odd = plus(odd, kTable.others[pair][i], inputs[2 * i + 1]);
      }
      even = times(kTable.norm[pair], even);
      points[2 * pair + 1] = plus(even, kTable.norm[pair] * kTable.power[pair][1], odd);
      points[2 * pair + 2] = minus(even, kTable.norm[pair] * kTable.power[pair][1], odd);
    }
  }

  static HWY_INLINE void output(const Vector* points, Vector* outputs) {
    outputs[0] = points[0];
    outputs[kOutputs - 1] = points[kPoints - 1];
    SARDONYX_UNROLLED for (int pair = 0; pair < kPairs; ++pair) {
      const Vector halves[2] = {hn::Add(points[2 * pair + 1], points[2 * pair + 2]),
                                hn::Sub(points[2 * pair + 1], points[2 * pair + 2])};
      SARDONYX_UNROLLED for (int i = 0; i < kOutputs; ++i) {
        const bool is_first = pair == 0 && i != 0 && i != kOutputs - 1;
        const float factor = kTable.power[pair][i];
        outputs[i] = is_first ? times(factor, halves[i % 2]) : plus(outputs[i], factor, halves[i % 2]);
      }
    }
  }
};

/// Three taps with a stride of 2. The outer two meet the even inputs, as a filter of two taps and stride 1,
/// and the middle one multiplies the odd inputs as they are.
template <int kOutputCount>
struct EveryOther {
  using Outer = Transform<kOutputCount, 2>;
  static constexpr int kOutputs = kOutputCount;
  static constexpr int kTaps = 3;
  static constexpr int kPoints = Outer::kPoints + kOutputs;
  static constexpr int kInputs = kPoints;
  static constexpr int kStride = 2;
  static constexpr int kPairs = Outer::kPairs;

  static HWY_INLINE void weights(const Vector* taps, Vector* points) {
    const Vector outer[] = {taps[0], taps[2]};
    Outer::weights(outer, points);
    SARDONYX_UNROLLED for (int i = 0; i < kOutputs; ++i) points[Outer::kPoints + i] = taps[1];
  }

  static HWY_INLINE void input(const Vector* inputs, Vector* points) {
    Vector even[Outer::kInputs];
    SARDONYX_UNROLLED for (int i = 0; i < Outer::kInputs; ++i) even[i] = inputs[2 * i];
    Outer::input(even, points);
    SARDONYX_UNROLLED for (int i = 0; i < kOutputs; ++i) points[Outer::kPoints + i] = inputs[2 * i + 1];
  }

  static HWY_INLINE void output(const Vector* points, Vector* outputs) {
    Outer::output(points, outputs);
    SARDONYX_UNROLLED for (int i = 0; i < kOutputs; ++i) outputs[i] =
        hn::Add(outputs[i], points[Outer::kPoints + i]);
  }
};

/// The axis of a one-dimensional convolution that is not there.
template <>
struct Transform<1, 1> {
  static constexpr int kOutputs = 1;
  static constexpr int kTaps = 1;
  static constexpr int kPoints = 1;
  static constexpr int kInputs = 1;
  static constexpr int kPairs = 0;
  static HWY_INLINE void weights(const Vector* taps, Vector* points) { *points = *taps; }
  static HWY_INLINE void input(const Vector* inputs, Vector* points) { *points = *inputs; }
  static HWY_INLINE void output(const Vector* points, Vector* outputs) { *outputs = *points; }
};

}  // namespace sardonyx::cpu::HWY_NAMESPACE::tile
HWY_AFTER_NAMESPACE();

#endif

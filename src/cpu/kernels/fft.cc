#include "cpu/kernels/fft.h"

#include <algorithm>
#include <bit>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/fft.cc"
#include <hwy/foreach_target.h>
// Per-target headers come after it.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<double, kFftLanes> kTag;
constexpr int kLanes = hn::MaxLanes(kTag);
using V = hn::Vec<decltype(kTag)>;
using Root = std::complex<double>;

struct Complex {
  V real;
  V imag;
};

HWY_INLINE Complex load(const FftSample& sample, int lane) {
  return {hn::LoadU(kTag, &sample.real[lane]), hn::LoadU(kTag, &sample.imag[lane])};
}

HWY_INLINE void store(Complex z, FftSample& sample, int lane) {
  hn::StoreU(z.real, kTag, &sample.real[lane]);
  hn::StoreU(z.imag, kTag, &sample.imag[lane]);
}

HWY_INLINE Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imag + b.imag}; }
HWY_INLINE Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imag - b.imag}; }
HWY_INLINE Complex times_minus_i(Complex a) { return {a.imag, hn::Neg(a.real)}; }

HWY_INLINE Complex operator*(Complex a, const Root& b) {
  const V real = hn::Set(kTag, b.real());
  const V imag = hn::Set(kTag, b.imag());
  return {hn::NegMulAdd(a.imag, imag, a.real * real), hn::MulAdd(a.real, imag, a.imag * real)};
}

}  // namespace

/// Splits each of `done` interleaved transforms into `radix` shorter ones.
void fft_stage(const Root* roots, int64_t length, int radix, int64_t done, const FftSample* from,
               FftSample* to) {
  const int64_t apart = length / radix;
  for (int64_t first = 0; first < apart; first += done) {
    for (int64_t i = 0; i < done; ++i) {
      const FftSample* in = from + first + i;
      FftSample* out = to + first * radix + i;
      for (int lane = 0; lane < kFftLanes; lane += kLanes) {
        const Complex a = load(in[0], lane);
        const Complex b = load(in[apart], lane);
        if (radix == 4) {
          const Complex c = load(in[2 * apart], lane);
          const Complex d = load(in[3 * apart], lane);
          const Complex turned = times_minus_i(b - d);
          store((a + c) + (b + d), out[0], lane);
          store(((a - c) + turned) * roots[first], out[done], lane);
          store(((a + c) - (b + d)) * roots[2 * first], out[2 * done], lane);
          store(((a - c) - turned) * roots[3 * first], out[3 * done], lane);
        } else if (radix == 2) {
          store(a + b, out[0], lane);
          store((a - b) * roots[first], out[done], lane);
        } else {
          for (int k = 0; k < radix; ++k) {
            Complex sum = a;
            for (int j = 1, turn = k; j < radix; ++j, turn += turn + k < radix ? k : k - radix) {
              sum = sum + load(in[j * apart], lane) * roots[turn * apart];
            }
            store(sum * roots[k * first], out[k * done], lane);
          }
        }
      }
    }
  }
}

/// samples[i] = (conjugate ? conj(samples[i]) : samples[i]) * factors[i]
void fft_multiply(FftSample* samples, const Root* factors, int64_t count, bool conjugate) {
  for (int64_t i = 0; i < count; ++i) {
    for (int lane = 0; lane < kFftLanes; lane += kLanes) {
      Complex z = load(samples[i], lane);
      if (conjugate) z.imag = hn::Neg(z.imag);
      store(z * factors[i], samples[i], lane);
    }
  }
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {
namespace {

HWY_EXPORT(fft_stage);
HWY_EXPORT(fft_multiply);

/// A stage's work for each sample grows with its factor.
constexpr int kLargestFactor = 31;

/// Returns what is left of the length.
int64_t split_off_factors(int64_t length, std::vector<int>& factors) {
  factors.clear();
  for (; length % 4 == 0; length /= 4) factors.push_back(4);
  for (int factor = 2; factor <= kLargestFactor; ++factor) {
    for (; length % factor == 0; length /= factor) factors.push_back(factor);
  }
  return length;
}

std::complex<double> root_of_unity(int64_t power, int64_t order) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(power) / static_cast<double>(order));
}

}  // namespace

Fft::Fft(int64_t length) {
  int64_t staged = length;
  if (split_off_factors(length, factors_) > 1) {
    staged = static_cast<int64_t>(std::bit_ceil(2 * static_cast<uint64_t>(length) - 1));
    split_off_factors(staged, factors_);
  }
  roots_.resize(staged);
  for (int64_t i = 0; i < staged; ++i) roots_[i] = root_of_unity(i, staged);
  if (staged != length) prepare_convolution(length);
}

/// As 2jk = j² + k² - (k - j)², the transform is the chirp times the convolution of the chirped signal with
/// the chirp's conjugate. The filter is the conjugate of that one's spectrum, scaled for the way back.
void Fft::prepare_convolution(int64_t length) {
  const auto staged = static_cast<int64_t>(roots_.size());
  std::vector<FftSample> samples(room());
  for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i + 1) % (2 * length), ++i) {
    chirp_.push_back(root_of_unity(square, 2 * length));
    samples[i] = samples[(staged - i) % staged] = {{chirp_[i].real()}, {-chirp_[i].imag()}};
  }
  const FftSample* spectrum = run_stages(samples.data(), samples.data() + staged);
  for (int64_t i = 0; i < staged; ++i) {
    filter_.push_back(std::complex(spectrum[i].real[0], -spectrum[i].imag[0]) / static_cast<double>(staged));
  }
}

FftSample* Fft::run_stages(FftSample* from, FftSample* to) const {
  int64_t done = 1;
  for (const int factor : factors_) {
    HWY_DYNAMIC_DISPATCH(fft_stage)(roots_.data(), std::ssize(roots_), factor, done, from, to);
    std::swap(from, to);
    done *= factor;
  }
  return from;
}

FftSample* Fft::run(FftSample* samples) const {
  FftSample* const spare = samples + roots_.size();
  if (chirp_.empty()) return run_stages(samples, spare);

  // The inverse transform is the forward one between two conjugations.
  const auto multiply = HWY_DYNAMIC_DISPATCH(fft_multiply);
  multiply(samples, chirp_.data(), std::ssize(chirp_), false);
  std::fill(samples + chirp_.size(), spare, FftSample{});
  FftSample* spectrum = run_stages(samples, spare);
  multiply(spectrum, filter_.data(), std::ssize(filter_), true);
  FftSample* result = run_stages(spectrum, spectrum == samples ? spare : samples);
  multiply(result, chirp_.data(), std::ssize(chirp_), true);
  return result;
}

}  // namespace sardonyx::cpu
#endif

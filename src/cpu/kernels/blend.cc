#include "cpu/kernels/blend.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/blend.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/larger-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using Kind = Blend::Kind;

/// kVectors vectors at `place` in each of `count` sources, of which there is at least one.
template <Kind kKind, int kVectors, class D, class Source, class T>
HWY_INLINE void blend_vectors(D d, Source source, int64_t count, const double* weights, T divisor,
                              int64_t place, T* out) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  hn::Vec<D> sums[kVectors];
  _Pragma("GCC unroll 4") for (int v = 0; v < kVectors; ++v) {
    sums[v] = hn::LoadU(d, source(0) + place + v * kLanes);
    if constexpr (kKind == Kind::kWeighted)
      sums[v] = hn::Mul(sums[v], hn::Set(d, static_cast<T>(weights[0])));
  }
  _Pragma("GCC unroll 1") for (int64_t i = 1; i < count; ++i) {
    const T* from = source(i) + place;
    _Pragma("GCC unroll 4") for (int v = 0; v < kVectors; ++v) {
      const auto value = hn::LoadU(d, from + v * kLanes);
      if constexpr (kKind == Kind::kMax) sums[v] = larger(d, sums[v], value);
      if constexpr (kKind == Kind::kSum) sums[v] = hn::Add(sums[v], value);
      if constexpr (kKind == Kind::kWeighted)
        sums[v] = hn::MulAdd(value, hn::Set(d, static_cast<T>(weights[i])), sums[v]);
    }
  }
  _Pragma("GCC unroll 4") for (int v = 0; v < kVectors; ++v) {
    if constexpr (kKind == Kind::kSum) {
      if (divisor != 1) sums[v] = hn::Div(sums[v], hn::Set(d, divisor));
    }
    hn::StoreU(sums[v], d, out + place + v * kLanes);
  }
}

/// The last vector overlaps the one before it.
template <Kind kKind, class Source, class T>
HWY_INLINE void blend_run(Source source, int64_t count, const double* weights, T divisor, int64_t width,
                          T* out) {
  const hn::ScalableTag<T> d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  int64_t place = 0;
  if (width < kLanes) {
    for (; place < width; ++place)
      blend_vectors<kKind, 1>(hn::CappedTag<T, 1>(), source, count, weights, divisor, place, out);
    return;
  }
  for (; place + 4 * kLanes <= width; place += 4 * kLanes)
    blend_vectors<kKind, 4>(d, source, count, weights, divisor, place, out);
  for (; place < width; place += kLanes)
    blend_vectors<kKind, 1>(d, source, count, weights, divisor, std::min(place, width - kLanes), out);
}

template <Kind kKind, class T>
HWY_NOINLINE void blend_runs(const Blend& job) {
  using Limits = std::numeric_limits<T>;
  const auto divisor = static_cast<T>(job.divisor);
  const void* const* sources = job.sources.data();
  const auto count = static_cast<int64_t>(job.sources.size());
  const int64_t width = job.width;
  auto* out = static_cast<T*>(job.out);
  if (count == 0) {
    const T lowest = Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
    std::fill_n(out, job.repeats * width, kKind == Kind::kMax ? lowest : static_cast<T>(0 / job.divisor));
    return;
  }
  for (int64_t run = 0; run < job.repeats; ++run, out += width) {
    const int64_t offset = run * job.source_stride;
    const auto source = [&](int64_t i) { return static_cast<const T*>(sources[i]) + offset; };
    blend_run<kKind>(source, count, job.weights, divisor, width, out);
  }
}

template <class T>
void blend_floats(const Blend& job) {
  switch (job.kind) {
    case Kind::kMax: return blend_runs<Kind::kMax, T>(job);
    case Kind::kSum: return blend_runs<Kind::kSum, T>(job);
    case Kind::kWeighted: return blend_runs<Kind::kWeighted, T>(job);
  }
}

void blend_any(const Blend& job) {
  switch (job.dtype) {
    case DType::kInt8: return blend_runs<Kind::kMax, int8_t>(job);
    case DType::kUInt8: return blend_runs<Kind::kMax, uint8_t>(job);
    case DType::kFloat64: return blend_floats<double>(job);
    default: return blend_floats<float>(job);
  }
}

template <class T>
void resample_line(const T* line, std::span<const Sample> samples, const double* weights, int64_t width,
                   T* out) {
  for (const Sample& sample : samples) {
    const T* first = line + sample.first * width;
    const double* own = weights + sample.weights;
    if (sample.count > 0) {
      blend_run<Kind::kWeighted>([&](int64_t i) { return first + i * width; }, sample.count, own, T{1}, width,
                                 out);
    }
    out += width;
  }
}

template <class D>
HWY_INLINE void blend_pairs(D d, const float* line, const SamplePairs& samples, int64_t at, float* out) {
  const auto tap = [&](int i) HWY_ATTR {
    return hn::GatherIndex(d, line, hn::LoadU(hn::RebindToSigned<D>(), samples.places[i] + at));
  };
  const auto first = hn::Mul(tap(0), hn::LoadU(d, samples.weights[0] + at));
  hn::StoreU(hn::MulAdd(tap(1), hn::LoadU(d, samples.weights[1] + at), first), d, out + at);
}

void resample_floats(const float* line, const SamplePairs& samples, int64_t count, float* out) {
  const hn::ScalableTag<float> d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) blend_pairs(d, line, samples, at, out);
  for (; at < count; ++at) blend_pairs(hn::CappedTag<float, 1>(), line, samples, at, out);
}

void resample_any(DType dtype, const void* line, std::span<const Sample> samples, const double* weights,
                  int64_t width, void* out) {
  if (dtype == DType::kFloat64) {
    resample_line(static_cast<const double*>(line), samples, weights, width, static_cast<double*>(out));
  } else {
    resample_line(static_cast<const float*>(line), samples, weights, width, static_cast<float*>(out));
  }
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(blend_any);
HWY_EXPORT(resample_any);
HWY_EXPORT(resample_floats);

void blend(const Blend& job) { HWY_DYNAMIC_DISPATCH(blend_any)(job); }

void resample_pairs(const float* line, const SamplePairs& samples, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(resample_floats)(line, samples, count, out);
}

void resample(DType dtype, const void* line, std::span<const Sample> samples, const double* weights,
              int64_t width, void* out) {
  HWY_DYNAMIC_DISPATCH(resample_any)(dtype, line, samples, weights, width, out);
}

}  // namespace sardonyx::cpu
#endif

#include "ceiling.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ceiling.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Returns how many operations it did.
double multiply_and_add() {
  constexpr int kRounds = 200'000;
  constexpr int kSums = 12;
  const hn::ScalableTag<float> d;
  float factor = 0.5F;
  benchmark::DoNotOptimize(factor);
  const auto half = hn::Set(d, factor);
  hn::Vec<decltype(d)> sums[kSums];
#pragma GCC unroll 12
  for (int i = 0; i < kSums; ++i) sums[i] = hn::Set(d, static_cast<float>(i));
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
  auto all = hn::Zero(d);
#pragma GCC unroll 12
  for (const auto& sum : sums) all = hn::Add(all, sum);
  benchmark::DoNotOptimize(hn::GetLane(hn::SumOfLanes(d, all)));
  return 2.0 * kRounds * kSums * static_cast<double>(hn::Lanes(d));
}

}  // namespace sardonyx::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::bench {

HWY_EXPORT(multiply_and_add);

double measure_fma_ceiling() {
  double best = 0;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    const double operations = HWY_DYNAMIC_DISPATCH(multiply_and_add)();
    best = std::max(
        best, operations / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace sardonyx::bench
#endif

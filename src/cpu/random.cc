// The generator is SplitMix64, whose n-th output is a hash of the key and n. Threads can so start anywhere in
// the series, and each run takes the next stretch of it.

#include "ops/random.h"

#include <algorithm>
#include <atomic>
#include <random>

#include "base/scalar.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// The draws that are worth handing to another thread.
constexpr int64_t kGrain = 2048;

uint64_t draw(uint64_t key, uint64_t index) {
  uint64_t z = key + (index + 1) * 0x9E3779B97F4A7C15;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

struct Series {
  uint64_t key = 0;
  std::atomic<uint64_t> drawn = 0;
};

/// A draw gives one double or two floats.
Step bind_uniform(Series& series, const Operand& out) {
  const bool doubles = out.dtype == DType::kFloat64;
  return [&series, doubles, count = out.size,
          draws = doubles ? out.size : ceil_div(out.size, 2)](const Call& call) {
    const uint64_t first = series.drawn.fetch_add(draws, std::memory_order_relaxed);
    call.team.for_ranges(draws, kGrain, [&, key = series.key](int64_t begin, int64_t end, int) {
      auto* floats = call.out<float>(0);
      for (int64_t i = begin; i < end; ++i) {
        const uint64_t bits = draw(key, first + i);
        if (doubles) {
          call.out<double>(0)[i] = static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53;
          continue;
        }
        floats[2 * i] = static_cast<float>(static_cast<int32_t>(bits >> 40)) * 0x1p-24F;
        if (2 * i + 1 < count)
          floats[2 * i + 1] = static_cast<float>(static_cast<int32_t>(bits & 0xFFFFFF)) * 0x1p-24F;
      }
    });
  };
}

Kernel prepare_uniform(Preparation& p) {
  const std::optional<uint64_t> seed = p.attrs<Uniform>().seed;
  auto series = std::make_shared<Series>();
  std::random_device entropy;
  series->key = draw(seed ? *seed : (uint64_t{entropy()} << 32) + entropy(), 0);
  return {.bind = [series](Binding& b) { return bind_uniform(*series, b.out(0)); }};
}

Step bind_search_sorted(Binding& b) {
  Step step;
  visit_dtype<float, double>(b.in(0).dtype, [&]<class T>(std::type_identity<T>) {
    step = [length = b.in(0).dim(1), columns = b.out(0).dim(1), count = b.out(0).size](const Call& call) {
      call.team.for_ranges(count, kGrain / 16, [&](int64_t begin, int64_t end, int) {
        for (int64_t i = begin; i < end; ++i) {
          const T* bounds = call.in<T>(0) + i / columns * length;
          call.out<int64_t>(0)[i] = std::upper_bound(bounds, bounds + length, call.in<T>(1)[i]) - bounds;
        }
      });
    };
  });
  return step;
}

}  // namespace

KernelTable random_kernels() {
  return {{Uniform::def, prepare_uniform}, {SearchSorted::def, bind_search_sorted}};
}

}  // namespace sardonyx::cpu

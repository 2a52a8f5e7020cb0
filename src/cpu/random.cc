#include "ops/random.h"

#include <algorithm>
#include <atomic>
#include <random>

#include "base/scalar.h"
#include "cpu/kernels/random.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// The draws that are worth handing to another thread.
constexpr int64_t kGrain = 2048;

/// Each run takes the next stretch of it.
struct Series {
  uint64_t key = 0;
  std::atomic<uint64_t> drawn = 0;
};

Step bind_uniform(Series& series, const Binding& b) {
  const int64_t count = b.out(0).size;
  const bool doubles = b.out(0).dtype == DType::kFloat64;
  return [&series, count, doubles, keyed = b.has(1),
          draws = doubles ? count : ceil_div(count, 2)](const Call& call) {
    const uint64_t key = keyed ? draw(series.key, *call.in<uint64_t>(1)) : series.key;
    const uint64_t first = keyed ? 0 : series.drawn.fetch_add(draws, std::memory_order_relaxed);
    call.team.for_ranges(draws, kGrain, [&](int64_t begin, int64_t end, int) {
      if (!doubles) {
        return uniform_floats(key, first + begin, std::min(2 * end, count) - 2 * begin,
                              call.out<float>(0) + 2 * begin);
      }
      for (int64_t i = begin; i < end; ++i) {
        call.out<double>(0)[i] =
            static_cast<double>(static_cast<int64_t>(draw(key, first + i) >> 11)) * 0x1p-53;
      }
    });
  };
}

Kernel prepare_uniform(Preparation& p) {
  std::optional<uint64_t> seed = p.attrs<Uniform>().seed;
  if (!seed && !p.has(1)) {
    std::random_device entropy;
    seed = (uint64_t{entropy()} << 32) + entropy();
  }
  auto series = std::make_shared<Series>();
  series->key = draw(seed.value_or(0), 0);
  return {.bind = [series](Binding& b) { return bind_uniform(*series, b); }};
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

#include <algorithm>
#include <cmath>

#include "base/scalar.h"
#include "cpu/kernels/scalar_math.h"
#include "ops/reduce.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

constexpr int64_t kMostColumns = 512;
/// The elements that are worth handing to another thread.
constexpr int64_t kGrain = 8192;

template <class T>
T log_add_exp(T a, T b) {
  const T top = larger(a, b);
  return std::isfinite(top) ? top + std::log1p(std::exp(-std::abs(a - b))) : top;
}

/// `columns` adjacent running totals of `length` elements, which lie `step` apart. That may be negative.
template <class T, class Join>
void cumulate_columns(const T* x, int64_t length, int64_t columns, int64_t step, T* out, Join join) {
  std::copy_n(x, columns, out);
  for (int64_t at = step; --length > 0; at += step) {
    for (int64_t i = 0; i < columns; ++i) out[at + i] = join(out[at - step + i], x[at + i]);
  }
}

/// The same for `kRows` rows that lie `stride` apart, whose totals hide each other's latency.
template <int kRows, class T, class Join>
void cumulate_rows(const T* x, int64_t length, int64_t stride, int64_t step, T* out, Join join) {
  std::array<T, kRows> totals;
  for (int r = 0; r < kRows; ++r) out[r * stride] = totals[r] = x[r * stride];
  for (int64_t at = step; --length > 0; at += step) {
    for (int r = 0; r < kRows; ++r) out[r * stride + at] = totals[r] = join(totals[r], x[r * stride + at]);
  }
}

template <class T, class Join>
Step bind_totals(const Binding& b, T identity, Join join) {
  const Cumulate& op = b.attrs<Cumulate>();
  const int64_t length = b.in(0).dim(op.axis);
  const int64_t inner = b.in(0).size_between(op.axis + 1, b.in(0).rank());
  const int64_t width = std::min(inner, kMostColumns);
  const int64_t blocks = ceil_div(inner, width);
  const int64_t step = op.reverse ? -inner : inner;
  const int64_t start = op.reverse ? (length - 1) * inner : 0;
  const int64_t skipped = op.exclusive ? 1 : 0;
  return [=, units = b.in(0).size_between(0, op.axis) * blocks](const Call& call) {
    call.team.for_ranges(units, ceil_div(kGrain, length * width), [&](int64_t begin, int64_t end, int) {
      for (int64_t unit = begin, rows = 1; unit < end; unit += rows) {
        rows = inner == 1 && end - unit >= 4 ? 4 : 1;
        const int64_t column = blocks == 1 ? 0 : unit % blocks * width;
        const int64_t columns = std::min(width, inner - column);
        const int64_t at = (blocks == 1 ? unit : unit / blocks) * length * inner + start + column;
        const T* x = call.in<T>(0) + at;
        T* out = call.out<T>(0) + at;
        for (int64_t r = 0; r < rows * skipped; ++r) std::fill_n(out + r * length, columns, identity);
        if (length == skipped) continue;
        out += skipped * step;
        if (inner > 1) {
          cumulate_columns(x, length - skipped, columns, step, out, join);
        } else {
          (rows == 4 ? cumulate_rows<4, T, Join> : cumulate_rows<1, T, Join>)(x, length - skipped, length,
                                                                              step, out, join);
        }
      }
    });
  };
}

Step bind_cumulate(Binding& b) {
  Step step;
  const Cumulate::Kind kind = b.attrs<Cumulate>().kind;
  visit_dtype<float, double, int32_t, int64_t>(
      b.in(0).dtype, [&]<class Element>(std::type_identity<Element>) {
        using T = Wrapping<Element>;
        if (kind == Cumulate::Kind::kSum) step = bind_totals<T>(b, 0, [](T x, T y) { return x + y; });
        if (kind == Cumulate::Kind::kProduct) step = bind_totals<T>(b, 1, [](T x, T y) { return x * y; });
        if constexpr (std::is_floating_point_v<T>) {
          if (kind == Cumulate::Kind::kLogSumExp) step = bind_totals<T>(b, -INFINITY, log_add_exp<T>);
        }
      });
  return step;
}

}  // namespace

KernelTable cumulate_kernels() { return {{Cumulate::def, bind_cumulate}}; }

}  // namespace sardonyx::cpu

#include "ops/determinant.h"

#include <algorithm>
#include <cmath>

#include "base/scalar.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// The multiplications that are worth handing to another thread.
constexpr int64_t kGrain = 4096;

/// Gaussian elimination with the largest pivot of each column. It overwrites the matrix.
double eliminate(double* matrix, int64_t n) {
  // The exponent is kept apart, as a partial product may be out of range where the whole is not.
  double product = 1;
  int exponent = 0;
  for (int64_t k = 0; k < n; ++k) {
    double* pivot = matrix + k * n;
    double* best = pivot;
    for (double* row = pivot + n; row < matrix + n * n; row += n) {
      if (std::abs(row[k]) > std::abs(best[k]) || std::isnan(row[k])) best = row;
    }
    if (best != pivot) std::swap_ranges(pivot + k, pivot + n, best + k);
    product *= best != pivot ? -pivot[k] : pivot[k];
    if (std::abs(product) > 0x1p100 || std::abs(product) < 0x1p-100) {
      int shift = 0;
      product = std::frexp(product, &shift);
      exponent += shift;
    }
    for (double* row = pivot + n; row < matrix + n * n; row += n) {
      const double factor = pivot[k] == 0 ? 0 : row[k] / pivot[k];
      for (int64_t i = k + 1; i < n; ++i) row[i] -= factor * pivot[i];
    }
  }
  return exponent == 0 ? product : std::ldexp(product, exponent);
}

Step bind_determinant(Binding& b) {
  const int64_t n = b.in(0).dim(-1);
  const size_t copy = b.worker_scratch(n * n * sizeof(double));
  Step step;
  visit_dtype<float, double>(b.in(0).dtype, [&]<class T>(std::type_identity<T>) {
    step = [n, copy, count = b.out(0).size](const Call& call) {
      call.team.for_ranges(count, kGrain / (n * n * n + 16), [&](int64_t begin, int64_t end, int worker) {
        auto* matrix = call.worker_scratch<double>(worker, copy);
        for (int64_t i = begin; i < end; ++i) {
          std::copy_n(call.in<T>(0) + i * n * n, n * n, matrix);
          call.out<T>(0)[i] = static_cast<T>(eliminate(matrix, n));
        }
      });
    };
  });
  return step;
}

}  // namespace

KernelTable determinant_kernels() { return {{Determinant::def, bind_determinant}}; }

}  // namespace sardonyx::cpu

#include "ops/tabular.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/scalar.h"
#include "cpu/key_index.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

std::string quote(DType dtype, const std::byte* elements, int64_t index) {
  if (dtype == DType::kString) return text("'{}'", view(reinterpret_cast<const StringRef*>(elements)[index]));
  return is_float(dtype) ? text("{}", load_double(dtype, elements, index))
                         : text("{}", load_int(dtype, elements, index));
}

Kernel prepare_lookup(Preparation& p) {
  const auto index = std::make_shared<const KeyIndex>(p.attrs<Lookup>().keys->tensor());
  return {.bind = [index](Binding& b) -> Step {
    return [keys = index.get(), count = b.in(0).size, dtype = b.in(0).dtype,
            strict = b.attrs<Lookup>().strict](const Call& call) {
      auto* positions = call.out<int64_t>(0);
      call.team.for_ranges(count, 512, [&](int64_t begin, int64_t end, int) {
        keys->find(call.in(0) + static_cast<size_t>(begin) * element_size(dtype), end - begin,
                   positions + begin);
      });
      const int64_t unknown =
          strict ? std::find(positions, positions + count, keys->size()) - positions : count;
      if (unknown < count)
        fail(ErrorCode::kInvalidArgument, "{} is not a known category", quote(dtype, call.in(0), unknown));
    };
  }};
}

void run_zip_map(const Op& /*op*/, Run& /*run*/, std::span<Value> inputs, std::span<Value> outputs) {
  // The maps share one copy of the keys and of the rows, so that writing to them changes nothing else.
  const Tensor keys = inputs[0].tensor().clone();
  const Tensor rows = inputs[1].tensor().clone();
  require(rows.shape()[1] == keys.size(), "expected a column for each of the {} keys, got the shape {}",
          keys.size(), rows.shape());
  const size_t row_bytes = static_cast<size_t>(keys.size()) * element_size(rows.dtype());
  std::vector<Value> maps(static_cast<size_t>(rows.shape()[0]));
  auto* row = static_cast<std::byte*>(rows.data());
  for (Value& map : maps) {
    map = Value::map(keys, Tensor(rows.dtype(), keys.shape(), row, rows.owner()));
    row += row_bytes;
  }
  outputs[0] = Value::sequence(std::move(maps));
}

Tensor permuted(const Tensor& vector, std::span<const size_t> order) {
  Tensor result(vector.dtype(), vector.shape());
  const size_t width = element_size(vector.dtype());
  for (size_t i = 0; i < order.size(); ++i) {
    std::memcpy(static_cast<std::byte*>(result.data()) + i * width,
                static_cast<const std::byte*>(vector.data()) + order[i] * width, width);
  }
  return vector.dtype() == DType::kString ? result.clone() : result;
}

void run_unzip_map(const Op& op, Run& /*run*/, std::span<Value> inputs, std::span<Value> outputs) {
  const Tensor& keys = inputs[0].map_keys();
  const DType expected = op.attrs<UnzipMap>().key_dtype;
  require(keys.dtype() == expected, "expected a map with keys of type {}, got {}", expected, keys.dtype());
  std::vector<size_t> order(static_cast<size_t>(keys.size()));
  std::iota(order.begin(), order.end(), 0);
  if (expected == DType::kString) {
    std::ranges::sort(order, {}, [all = keys.elements<const StringRef>()](size_t i) { return view(all[i]); });
  } else {
    std::ranges::sort(order, {}, [all = keys.elements<const int64_t>()](size_t i) { return all[i]; });
  }
  outputs[0] = permuted(keys, order);
  outputs[1] = permuted(inputs[0].map_values(), order);
}

/// Minimizes p' Q p over the p that sum to one, a coordinate at a time. `q` has room for Q and for Q p. It
/// stops where libsvm does, as models were calibrated with that.
void couple(const float* pairs, int64_t classes, float* q, float* p) {
  float* qp = q + classes * classes;
  for (int64_t i = 0; i < classes; ++i) q[i * classes + i] = 0;
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) {
      const float wins = *pairs++;
      const float loses = 1 - wins;
      q[i * classes + i] += loses * loses;
      q[j * classes + j] += wins * wins;
      q[i * classes + j] = q[j * classes + i] = -wins * loses;
    }
  }
  std::fill_n(p, classes, 1 / static_cast<float>(classes));
  const float tolerance = 0.005F / static_cast<float>(classes);
  for (int64_t round = 0; round < std::max<int64_t>(100, classes); ++round) {
    for (int64_t i = 0; i < classes; ++i) qp[i] = std::inner_product(p, p + classes, q + i * classes, 0.0F);
    float pqp = std::inner_product(p, p + classes, qp, 0.0F);
    if (std::none_of(qp, qp + classes, [&](float slope) { return std::abs(slope - pqp) >= tolerance; }))
      return;
    for (int64_t i = 0; i < classes; ++i) {
      const float* row = q + i * classes;
      const float change = (pqp - qp[i]) / row[i];
      const float shrink = 1 / (1 + change);
      p[i] += change;
      pqp = (pqp + change * (change * row[i] + 2 * qp[i])) * shrink * shrink;
      for (int64_t j = 0; j < classes; ++j) {
        qp[j] = (qp[j] + change * row[j]) * shrink;
        p[j] *= shrink;
      }
    }
  }
}

Step bind_couple_pairs(Binding& b) {
  const int64_t classes = b.out(0).dim(1);
  const size_t scratch = b.worker_scratch(static_cast<size_t>(classes * (classes + 1)) * sizeof(float));
  return [=, rows = b.in(0).dim(0), pairs = b.in(0).dim(1)](const Call& call) {
    call.team.for_ranges(rows, 16, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t row = begin; row < end; ++row) {
        const float* first = call.in<float>(0) + row * pairs;
        float* p = call.out<float>(0) + row * classes;
        if (std::any_of(first, first + pairs, [](float pair) { return std::isnan(pair); })) {
          std::fill_n(p, classes, NAN);
        } else {
          couple(first, classes, call.worker_scratch<float>(worker, scratch), p);
        }
      }
    });
  };
}

}  // namespace

KernelTable tabular_kernels() {
  return {{Lookup::def, prepare_lookup},
          {ZipMap::def, run_zip_map},
          {UnzipMap::def, run_unzip_map},
          {CouplePairs::def, bind_couple_pairs}};
}

}  // namespace sardonyx::cpu

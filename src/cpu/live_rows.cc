#include "ops/live_rows.h"

#include <algorithm>
#include <cstring>

#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// Attention's bias or keep, [sequences, heads, queries, keys], with any of the first three broadcast.
template <class T>
class Mask {
 public:
  explicit Mask(const Value& value) : tensor_(value.is_none() ? nullptr : &value.tensor()) {}

  bool fits(int64_t sequences, int64_t length) const {
    return tensor_ == nullptr || ((size(0) == 1 || size(0) == sequences) &&
                                  (size(2) == 1 || size(2) == length) && size(3) == length);
  }
  int64_t size(int axis) const { return tensor_ != nullptr ? tensor_->shape()[axis] : 1; }
  /// Null if the mask is absent.
  const T* row(int64_t sequence, int64_t head, int64_t query) const {
    if (tensor_ == nullptr) return nullptr;
    const int64_t index = (sequence % size(0) * size(1) + head % size(1)) * size(2) + query % size(2);
    return static_cast<const T*>(tensor_->data()) + index * size(3);
  }

 private:
  const Tensor* tensor_;
};

/// Marks the keys that some query may see. False if a query has no open key, and so spreads over the shut
/// ones.
bool mark_keys(const Mask<float>& bias, const Mask<uint8_t>& keep, int64_t sequence,
               std::span<uint8_t> live) {
  for (int64_t head = 0; head < std::max(bias.size(1), keep.size(1)); ++head) {
    for (int64_t query = 0; query < std::max(bias.size(2), keep.size(2)); ++query) {
      const float* biases = bias.row(sequence, head, query);
      const uint8_t* kept = keep.row(sequence, head, query);
      bool any_open = false;
      for (size_t key = 0; key < live.size(); ++key) {
        const float added = biases != nullptr ? biases[key] : 0.0F;
        const bool is_kept = kept == nullptr || kept[key] != 0;
        const bool shut = added <= static_cast<float>(is_kept ? LiveRows::kShut : -LiveRows::kOpen);
        live[key] |= shut ? 0 : 1;
        any_open |= is_kept && added > static_cast<float>(LiveRows::kOpen);
      }
      if (!any_open) return false;
    }
  }
  return true;
}

/// False if the factor does not have a row for each.
bool mark_nonzero_rows(const Tensor& factor, int64_t sequences, int64_t length, std::span<uint8_t> live) {
  if (factor.shape()[0] != sequences || factor.shape()[1] != length) return false;
  const std::span<const float> elements = factor.elements<const float>();
  const size_t width = elements.size() / live.size();
  for (size_t row = 0; row < live.size(); ++row) {
    if (std::ranges::any_of(elements.subspan(row * width, width), [](float x) { return x != 0; }))
      live[row] = 1;
  }
  return true;
}

void run_live_rows(const Op& op, Run& /*run*/, std::span<Value> inputs, std::span<Value> outputs) {
  const auto [leading, trailing] = op.attrs<LiveRows>();
  const auto sizes = inputs[LiveRows::kSizes].tensor().elements<const int64_t>();
  const int64_t sequences = sizes[0];
  const int64_t length = sizes[1];
  const Mask<float> bias(inputs[LiveRows::kBias]);
  const Mask<uint8_t> keep(inputs[LiveRows::kKeep]);

  std::vector<uint8_t> live(static_cast<size_t>(element_count(sizes)));
  bool is_batch = !live.empty() && bias.fits(sequences, length) && keep.fits(sequences, length) &&
                  bias.size(1) > 0 && keep.size(1) > 0;
  for (const Value& factor : inputs.subspan(LiveRows::kFirstFactor)) {
    is_batch = is_batch && mark_nonzero_rows(factor.tensor(), sequences, length, live);
  }
  for (int64_t sequence = 0; sequence < sequences && !live.empty(); ++sequence) {
    const std::span<uint8_t> own = std::span(live).subspan(sequence * length, length);
    if (!is_batch || !mark_keys(bias, keep, sequence, own)) std::ranges::fill(own, 1);
    std::ranges::fill(own.first(std::min(leading, length)), 1);
    std::ranges::fill(own.last(std::min(trailing, length)), 1);
  }

  // Packing copies, and so only pays if it drops more than a few rows.
  constexpr int64_t kLeastSavedShare = 16;
  if (std::ranges::count(live, 0) * kLeastSavedShare < std::ssize(live)) std::ranges::fill(live, 1);
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < std::ssize(live); ++row) {
    if (live[row] != 0) rows.push_back(row);
  }
  outputs[0] = Tensor::of({std::ssize(rows)}, rows);
}

constexpr int64_t kBytesWorthSharing = 64 << 10;

int64_t row_bytes(const Operand& x) {
  return x.size_between(2, x.rank()) * static_cast<int64_t>(element_size(x.dtype));
}

Step bind_pack_rows(Binding& b) {
  if (b.in(0).size == b.out(0).size) {
    b.view(0, 0);
    return {};
  }
  return [count = b.in(1).size, bytes = row_bytes(b.out(0))](const Call& call) {
    call.team.for_ranges(count, ceil_div(kBytesWorthSharing, bytes), [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        std::memcpy(call.out(0) + i * bytes, call.in(0) + call.in<int64_t>(1)[i] * bytes, bytes);
      }
    });
  };
}

Step bind_unpack_rows(Binding& b) {
  if (b.in(0).size == b.out(0).size) {
    b.view(0, 0);
    return {};
  }
  return [count = b.in(1).size, total = b.out(0).size_between(0, 2),
          bytes = row_bytes(b.out(0))](const Call& call) {
    const auto* rows = call.in<int64_t>(1);
    call.team.for_ranges(total, ceil_div(kBytesWorthSharing, bytes), [&](int64_t begin, int64_t end, int) {
      int64_t next = std::lower_bound(rows, rows + count, begin) - rows;
      for (int64_t row = begin; row < end; ++row) {
        if (next < count && rows[next] == row) {
          std::memcpy(call.out(0) + row * bytes, call.in(0) + next++ * bytes, bytes);
        } else {
          std::memset(call.out(0) + row * bytes, 0, bytes);
        }
      }
    });
  };
}

}  // namespace

KernelTable live_rows_kernels() {
  return {
      {LiveRows::def, run_live_rows}, {PackRows::def, bind_pack_rows}, {UnpackRows::def, bind_unpack_rows}};
}

}  // namespace sardonyx::cpu

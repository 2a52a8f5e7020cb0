#include "cpu/attention_layout.h"

#include <algorithm>
#include <numeric>

#include "cpu/kernels/gemm.h"
#include "ops/packed_attention.h"

namespace sardonyx::cpu::attending {
namespace {

// Up to this many rows do not repay packing.
constexpr int64_t kFewRows = 6;
// Multiply-adds that are worth a hand-over to another thread.
constexpr int64_t kLeastWork = 32 * 1024;

}  // namespace

Layout::Layout(Binding& b)
    : is_packed(b.operation().op.is<PackedAttention>()),
      attrs(is_packed ? b.attrs<PackedAttention>().attention : b.attrs<Attention>()),
      rule{static_cast<float>(attrs.scale), static_cast<float>(attrs.softcap),
           static_cast<float>(attrs.fill)},
      packed_rows(b.out(0).dim(1)),
      sequences(is_packed ? b.ints(PackedAttention::kSizes)[0] : b.out(0).dim(0)),
      queries(is_packed ? b.ints(PackedAttention::kSizes)[1] : b.out(0).dim(1)),
      heads(b.out(0).dim(2)),
      keys(is_packed                    ? queries
           : b.has(Attention::kLengths) ? b.ints(Attention::kLengths)[0]
                                        : b.in(Attention::kValue).dim(attrs.length_axis(Attention::kValue))),
      size(b.in(Attention::kQuery).dim(3)),
      value_size(b.out(0).dim(3)),
      q(b.in(Attention::kQuery), attrs.head_axis(Attention::kQuery), heads),
      k(b.in(Attention::kKey), attrs.head_axis(Attention::kKey), heads),
      v(b.in(Attention::kValue), attrs.head_axis(Attention::kValue), heads),
      has_bias(b.has(Attention::kBias)),
      has_keep(b.has(Attention::kKeep)),
      key_counts(b.has(Attention::kKeyCounts) ? b.in(Attention::kKeyCounts).size : 0),
      offsets(b.has(Attention::kOffsets) ? b.in(Attention::kOffsets).size : 0),
      group(std::gcd(k.heads_per_head, v.heads_per_head)),
      packs_keys(queries * group > kFewRows),
      packs_values(packs_keys || value_size % vector_width() != 0),
      score_stride(round_up(keys, panel_width()) + 16) {  // off a power of two, for the cache's sake
  if (has_bias) {
    bias = Strides(b.in(Attention::kBias), 1, heads);
    spreads_bias = b.in(Attention::kBias).dim(3) != keys;
  }
  if (has_keep) {
    keep = Strides(b.in(Attention::kKeep), 1, heads);
    spreads_keep = b.in(Attention::kKeep).dim(3) != keys;
  }
  const int64_t rows = queries * group;
  const int64_t groups = sequences * heads / group;
  parts = groups % b.threads() == 0
              ? 1
              : std::min(ceil_div(rows, kBlockRows), ceil_div(int64_t{4} * b.threads(), groups));
  tasks = groups * parts;
  const double work =
      static_cast<double>(rows) * static_cast<double>(keys) * static_cast<double>(size + value_size);
  grain = 1 + static_cast<int64_t>(kLeastWork / (work + 1024));

  const auto floats = [&](int64_t count) {
    return b.worker_scratch(static_cast<size_t>(count) * sizeof(float));
  };
  key_scratch = floats(packs_keys ? packed_size(size, keys) : 0);
  value_scratch = floats(packs_values ? packed_size(keys, value_size) : 0);
  score_scratch = floats(std::min(rows, kBlockRows) * score_stride);
  result_scratch = floats(std::min(rows, kBlockRows) * value_size);
  mask_scratch = floats(spreads_bias || spreads_keep || is_packed ? kBlockRows * 2 * keys : 0);
  b.report(packs_keys ? "packed" : "in place", is_packed ? 0 : 2 * work * static_cast<double>(groups));
}

}  // namespace sardonyx::cpu::attending

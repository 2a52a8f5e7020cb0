// A task takes one sequence and the heads that share keys and values. It packs those once, and then takes a
// few dozen query rows at a time through scores, softmax and values while they are in cache, so that memory
// grows only with the length. A row is one query of one head. A decoder's few rows read keys and values in
// place.

#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "cpu/kernels/attention.h"
#include "cpu/kernels/denormals.h"
#include "cpu/kernels/dot.h"
#include "cpu/kernels/gemm.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

constexpr int64_t kBlockRows = 24;
// Up to this many rows do not repay packing.
constexpr int64_t kFewRows = 6;
// Multiply-adds that are worth a hand-over to another thread.
constexpr int64_t kLeastWork = 32 * 1024;

/// An operand's strides, which are zero along an axis that is broadcast.
struct Strides {
  int64_t batch = 0, head = 0, row = 0;
  int64_t heads_per_head = 1;  // of the result, for each of its own

  Strides() = default;
  Strides(const Operand& x, int head_axis, int64_t heads) : heads_per_head(heads / x.dim(head_axis)) {
    const auto along = [&](int axis) { return x.dim(axis) == 1 ? 0 : x.size_between(axis + 1, 4); };
    batch = along(0);
    head = along(head_axis);
    row = along(3 - head_axis);
  }
  int64_t at(int64_t sequence, int64_t result_head, int64_t position = 0) const {
    return sequence * batch + (head == 0 ? 0 : result_head / heads_per_head * head) + position * row;
  }
};

/// What is decided at bind time.
struct Layout {
  explicit Layout(Binding& b);

  Attention attrs;
  ScoreRule rule;
  int64_t queries, heads, keys, size, value_size;
  Strides q, k, v, bias, keep;
  bool has_bias, has_keep;
  bool spreads_bias = false, spreads_keep = false;  // one element stands for all keys
  int64_t key_counts, offsets;                      // how many there are
  int64_t group;                                    // the heads of a task
  int64_t rows, blocks;                             // of a group
  int64_t parts;                                    // the tasks that share a group's blocks
  int64_t tasks, grain;
  bool packs_keys, packs_values;
  int64_t score_stride;
  size_t key_scratch, value_scratch, score_scratch, result_scratch, mask_scratch;
};

Layout::Layout(Binding& b)
    : attrs(b.attrs<Attention>()),
      rule{static_cast<float>(attrs.scale), static_cast<float>(attrs.softcap),
           static_cast<float>(attrs.fill)},
      queries(b.out(0).dim(1)),
      heads(b.out(0).dim(2)),
      keys(b.in(Attention::kValue).dim(attrs.length_axis(Attention::kValue))),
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
      rows(queries * group),
      blocks(ceil_div(rows, kBlockRows)),
      packs_keys(rows > kFewRows),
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
  const int64_t groups = b.out(0).dim(0) * heads / group;
  parts = groups % b.threads() == 0 ? 1 : std::min(blocks, ceil_div(int64_t{4} * b.threads(), groups));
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
  mask_scratch = floats(spreads_bias || spreads_keep ? 2 * keys : 0);
  b.report(packs_keys ? "packed" : "in place", 2 * work * static_cast<double>(groups));
}

class Task {
 public:
  Task(const Layout& layout, const Call& call, int worker, int64_t group)
      : l_(layout),
        call_(call),
        worker_(worker),
        sequence_(group / (l_.heads / l_.group)),
        first_head_(group * l_.group % l_.heads),
        k_(call.in<float>(Attention::kKey) + l_.k.at(sequence_, first_head_)),
        v_(call.in<float>(Attention::kValue) + l_.v.at(sequence_, first_head_)),
        key_count_(std::clamp<int64_t>(number(Attention::kKeyCounts, l_.key_counts, l_.keys), 0, l_.keys)),
        offset_(std::clamp(number(Attention::kOffsets, l_.offsets, 0), -kFar, kFar)) {}

  void run(int64_t part) {
    for (int64_t block = part; block < l_.blocks; block += l_.parts) {
      const int64_t first = l_.rows * block / l_.blocks;
      run_block(first, l_.rows * (block + 1) / l_.blocks - first);
    }
  }

 private:
  static constexpr int64_t kFar = int64_t{1} << 60;
  // A key whose mask is this far below another's, beyond what their scores can make up, has a weight of zero.
  static constexpr float kOpen = -1000;
  static constexpr float kGap = 200;

  struct Row {
    int64_t query, head;
    KeyRange keys;
  };

  int64_t number(size_t input, int64_t count, int64_t otherwise) const {
    return count == 0 ? otherwise : call_.in<int64_t>(input)[count == 1 ? 0 : sequence_];
  }
  float* scratch(size_t offset) const { return call_.worker_scratch<float>(worker_, offset); }
  const float* query_of(int64_t head, int64_t query) const {
    return call_.in<float>(Attention::kQuery) + l_.q.at(sequence_, head, query);
  }

  KeyRange window_of(int64_t query) const {
    const int64_t position = query + offset_;
    const int64_t first = l_.attrs.before < 0 ? 0 : position - std::min(l_.attrs.before, kFar);
    const int64_t end = l_.attrs.after < 0 ? key_count_ : position + std::min(l_.attrs.after, kFar) + 1;
    return {std::clamp<int64_t>(first, 0, key_count_), std::clamp<int64_t>(end, 0, key_count_)};
  }

  /// Valid until the next call.
  MaskRow mask_of(const Row& row) const {
    MaskRow mask;
    if (l_.has_bias)
      mask.bias = call_.in<float>(Attention::kBias) + l_.bias.at(sequence_, row.head, row.query);
    if (l_.has_keep)
      mask.keep = call_.in<uint8_t>(Attention::kKeep) + l_.keep.at(sequence_, row.head, row.query);
    float* spread = scratch(l_.mask_scratch);
    if (l_.spreads_bias) mask.bias = std::fill_n(spread, l_.keys, *mask.bias) - l_.keys;
    if (l_.spreads_keep)
      mask.keep = std::fill_n(reinterpret_cast<uint8_t*>(spread + l_.keys), l_.keys, *mask.keep) - l_.keys;
    return mask;
  }

  /// The mask at or below which a key cannot change the result, given another whose mask is at least kOpen.
  /// It is NaN, and so spares no key, unless all operands are moderate: a NaN or an infinity shows through
  /// any mask.
  float shut_level() {
    if (!shut_level_) {
      float queries = 0;
      for (int64_t head = first_head_; head < first_head_ + l_.group; ++head) {
        queries += largest_magnitude(query_of(head, 0), l_.q.row, l_.queries, l_.size);
      }
      const float product =
          queries * largest_magnitude(k_, l_.k.row, key_count_, l_.size) * static_cast<float>(l_.size);
      const float score = product * std::abs(l_.rule.scale);
      const bool moderate = product < 1e30F && score < 1e30F &&
                            std::isfinite(largest_magnitude(v_, l_.v.row, key_count_, l_.value_size));
      shut_level_ = moderate ? kOpen - kGap - 3 * score : std::numeric_limits<float>::quiet_NaN();
    }
    return *shut_level_;
  }

  /// Leaves out the keys at the ends whose weight is certain to be zero, such as padding.
  KeyRange without_shut_ends(KeyRange keys, const MaskRow& mask) {
    const auto is_open = [&](int64_t key) { return mask.applied(0, key, l_.rule.fill) >= kOpen; };
    if (keys.count() <= vector_width() || (is_open(keys.first) && is_open(keys.end - 1))) return keys;
    const KeyRange rest = without_masked_ends(keys, mask, l_.rule.fill, shut_level());
    return rest.count() > 0 && (is_open(rest.first) || is_open(rest.end - 1)) ? rest : keys;
  }

  /// Returns the keys that any of the rows needs.
  KeyRange describe_rows(int64_t first, std::span<Row> rows) {
    const bool trims = l_.packs_keys && (l_.has_bias || l_.has_keep);
    const bool all_alike =
        l_.attrs.before < 0 && l_.attrs.after < 0 && l_.bias.row == 0 && l_.keep.row == 0 && l_.group == 1;
    KeyRange all = {key_count_, 0};
    Row row{first / l_.group, first_head_ + first % l_.group};
    for (Row& described : rows) {
      if (!all_alike || &described == rows.data()) {
        row.keys = window_of(row.query);
        if (trims) row.keys = without_shut_ends(row.keys, mask_of(row));
        if (row.keys.count() > 0)
          all = {std::min(all.first, row.keys.first), std::max(all.end, row.keys.end)};
      }
      described = row;
      if (++row.head == first_head_ + l_.group) {
        row.head = first_head_;
        ++row.query;
      }
    }
    return all.count() > 0 ? KeyRange{all.first / panel_width() * panel_width(), all.end} : KeyRange{};
  }

  /// Packs the keys and values in `needed` that are not yet packed.
  void pack(KeyRange needed) {
    const int64_t width = panel_width();
    const auto pack_range = [&](int64_t first, int64_t end) {
      if (l_.packs_keys) {
        pack_columns(k_ + first * l_.k.row, l_.k.row, l_.size, end - first,
                     scratch(l_.key_scratch) + first * l_.size, l_.size * width);
      }
      if (l_.packs_values) {
        pack_rows(v_ + first * l_.v.row, l_.v.row, end - first, l_.value_size,
                  scratch(l_.value_scratch) + first * width, l_.keys * width);
      }
    };
    needed.end = std::min(key_count_, round_up(needed.end, width));
    if (packed_.count() == 0) packed_ = {needed.first, needed.first};
    if (needed.first < packed_.first) pack_range(needed.first, std::exchange(packed_.first, needed.first));
    if (needed.end > packed_.end) pack_range(std::exchange(packed_.end, needed.end), needed.end);
  }

  /// Column zero of `scores` is the first of `keys`.
  void multiply_by_keys(std::span<const Row> rows, KeyRange keys, float* scores) const {
    std::array<const float*, kBlockRows> queries{};
    for (size_t r = 0; r < rows.size(); ++r) queries[r] = query_of(rows[r].head, rows[r].query);
    if (l_.packs_keys) {
      gemm({.rows = std::ssize(rows),
            .columns = round_up(keys.count(), vector_width()),
            .depth = l_.size,
            .a_segments = queries.data(),
            .b = Panels::packed(scratch(l_.key_scratch), l_.size).from(0, keys.first),
            .c = scores,
            .c_stride = l_.score_stride});
      return;
    }
    constexpr int64_t kStep = 32;  // keys that stay in the L1 cache from row to row
    for (int64_t key = keys.first; key < keys.end; key += kStep) {
      for (int64_t r = 0; r < std::ssize(rows); ++r) {
        dot_rows(k_ + key * l_.k.row, l_.k.row, std::min(kStep, keys.end - key), l_.size, queries[r],
                 scores + r * l_.score_stride + key - keys.first);
      }
    }
  }

  /// For a row whose softmax is NaN.
  bool is_guarded(const Row& row, float sum) const {
    if (l_.attrs.guard != Attention::Guard::kMasked) return l_.attrs.guard == Attention::Guard::kNaN;
    constexpr float kNever = -std::numeric_limits<float>::infinity();
    return sum == 0 || without_masked_ends(row.keys, mask_of(row), l_.rule.fill, kNever).count() == 0;
  }

  /// Makes weights of a row's scores, and returns the factor that normalises them.
  float weigh(const Row& row, KeyRange all, float* scores) const {
    const int64_t first = std::clamp(row.keys.first, all.first, all.end);
    const int64_t count = std::clamp(row.keys.end, first, all.end) - first;
    float* own = scores + first - all.first;
    const float sum = count > 0 ? weigh_scores(own, count, l_.rule, mask_of(row).from(first)) : 0;
    std::fill(scores, own, 0.0F);
    std::fill(own + count, scores + all.count(), 0.0F);
    if (sum > 0) return 1 / sum;
    if (l_.keys > 0 && !is_guarded(row, sum)) return std::numeric_limits<float>::quiet_NaN();
    std::fill_n(own, count, 0.0F);
    return 1;
  }

  void multiply_by_values(int64_t rows, KeyRange keys, const float* weights, float* results) const {
    const Panels values =
        l_.packs_values ? Panels::packed(scratch(l_.value_scratch), l_.keys) : Panels::in_place(v_, l_.v.row);
    // Values in place go a few rows at a time, so that memory is read in order.
    const int64_t step = l_.packs_values ? std::max<int64_t>(keys.count(), 1) : 32;
    for (int64_t done = 0; done == 0 || done < keys.count(); done += step) {
      gemm({.rows = rows,
            .columns = l_.value_size,
            .depth = std::min(step, keys.count() - done),
            .a = weights + done,
            .a_stride = l_.score_stride,
            .b = values.from(keys.first + done, 0),
            .c = results,
            .c_stride = l_.value_size,
            .accumulate = done > 0});
    }
  }

  void run_block(int64_t first, int64_t count) {
    std::array<Row, kBlockRows> storage;
    const std::span<Row> rows(storage.data(), static_cast<size_t>(count));
    const KeyRange keys = describe_rows(first, rows);
    float* scores = scratch(l_.score_scratch);
    float* results = scratch(l_.result_scratch);
    if (keys.count() > 0) pack(keys);
    multiply_by_keys(rows, keys, scores);
    std::array<float, kBlockRows> factors{};
    for (int64_t r = 0; r < count; ++r) factors[r] = weigh(rows[r], keys, scores + r * l_.score_stride);
    multiply_by_values(count, keys, scores, results);
    for (int64_t r = 0; r < count; ++r) {
      const int64_t place = (sequence_ * l_.queries + rows[r].query) * l_.heads + rows[r].head;
      scale_row(results + r * l_.value_size, factors[r], l_.value_size,
                call_.out<float>(0) + place * l_.value_size);
    }
  }

  const Layout& l_;
  const Call& call_;
  int worker_;
  int64_t sequence_, first_head_;
  const float* k_;
  const float* v_;
  int64_t key_count_, offset_;
  KeyRange packed_;
  std::optional<float> shut_level_;
};

Step bind_attention(Binding& b) {
  return [layout = Layout(b)](const Call& call) {
    call.team.for_each(ceil_div(layout.tasks, layout.grain), [&](int64_t index, int worker) {
      const FlushDenormals flush;
      for (int64_t task = index * layout.grain; task < std::min(layout.tasks, (index + 1) * layout.grain);
           ++task) {
        Task(layout, call, worker, task / layout.parts).run(task % layout.parts);
      }
    });
  };
}

}  // namespace

KernelTable attention_kernels() { return {{Attention::def, bind_attention}}; }

}  // namespace sardonyx::cpu

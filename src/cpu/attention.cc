// A task takes one sequence and the heads that share keys and values. It packs those once, and then takes a
// few dozen query rows at a time through scores, softmax and values while they are in cache, so that memory
// grows only with the length. A row is one query of one head. A decoder's few rows read keys and values in
// place.

#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cpu/attention_layout.h"
#include "cpu/kernels/denormals.h"
#include "cpu/kernels/dot.h"
#include "cpu/kernels/gemm.h"
#include "cpu/prefetch.h"
#include "ops/packed_attention.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

using attending::kBlockRows;
using attending::Layout;

class Task {
 public:
  Task(const Layout& layout, const Call& call, int worker, int64_t group)
      : l_(layout),
        call_(call),
        worker_(worker),
        sequence_(group / (l_.heads / l_.group)),
        first_head_(group * l_.group % l_.heads),
        first_row_(sequence_ * l_.queries),
        queries_(l_.queries),
        key_count_(std::clamp<int64_t>(number(Attention::kKeyCounts, l_.key_counts, l_.keys), 0, l_.keys)),
        offset_(std::clamp(number(Attention::kOffsets, l_.offsets, 0), -kFar, kFar)) {
    if (l_.is_packed) {
      const int64_t* all = call.in<int64_t>(PackedAttention::kRows);
      live_ = std::lower_bound(all, all + l_.packed_rows, first_row_);
      queries_ = key_count_ = std::lower_bound(live_, all + l_.packed_rows, first_row_ + l_.queries) - live_;
      first_row_ = live_ - all;
      has_holes_ = queries_ > 0 && live_[queries_ - 1] - live_[0] >= queries_;
    }
    const int64_t start = l_.is_packed ? first_row_ : 0;
    q_ = call.in<float>(Attention::kQuery) + l_.q.at(sequence_, 0, start);
    k_ = call.in<float>(Attention::kKey) + l_.k.at(sequence_, first_head_, start);
    v_ = call.in<float>(Attention::kValue) + l_.v.at(sequence_, first_head_, start);
  }

  void run(int64_t part) {
    const int64_t rows = queries_ * l_.group;
    const int64_t blocks = ceil_div(rows, kBlockRows);
    for (int64_t block = part; block < blocks; block += l_.parts) {
      const int64_t first = rows * block / blocks;
      run_block(first, rows * (block + 1) / blocks - first);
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
    MaskRow mask;
  };

  int64_t number(size_t input, int64_t count, int64_t otherwise) const {
    return count == 0 ? otherwise : call_.in<int64_t>(input)[count == 1 ? 0 : sequence_];
  }
  float* scratch(size_t offset) const { return call_.worker_scratch<float>(worker_, offset); }
  const float* query_of(int64_t head, int64_t query) const { return q_ + l_.q.at(0, head, query); }

  KeyRange window_of(int64_t query) const {
    const int64_t position = query + offset_;
    const int64_t first = l_.attrs.before < 0 ? 0 : position - std::min(l_.attrs.before, kFar);
    const int64_t end = l_.attrs.after < 0 ? key_count_ : position + std::min(l_.attrs.after, kFar) + 1;
    return {std::clamp<int64_t>(first, 0, key_count_), std::clamp<int64_t>(end, 0, key_count_)};
  }

  /// Where a packed query or key stood in its sequence.
  int64_t position_of(int64_t row) const {
    return live_ != nullptr ? live_[row] - sequence_ * l_.queries : row;
  }

  /// A row of a mask with one element for each key, copied to `room` if it does not lie so.
  template <class T>
  const T* for_each_key(const T* mask, bool spreads, T* room) const {
    if (!spreads && !has_holes_) return mask + position_of(0);
    for (int64_t key = 0; key < key_count_; ++key) room[key] = mask[spreads ? 0 : position_of(key)];
    return room;
  }

  MaskRow mask_of(const Row& row, int64_t slot) const {
    const int64_t query = position_of(row.query);
    float* room = scratch(l_.mask_scratch) +
                  (l_.spreads_bias || l_.spreads_keep || has_holes_ ? slot * 2 * l_.keys : 0);
    MaskRow mask;
    if (l_.has_bias) {
      mask.bias = for_each_key(call_.in<float>(Attention::kBias) + l_.bias.at(sequence_, row.head, query),
                               l_.spreads_bias, room);
    }
    if (l_.has_keep) {
      mask.keep = for_each_key(call_.in<uint8_t>(Attention::kKeep) + l_.keep.at(sequence_, row.head, query),
                               l_.spreads_keep, reinterpret_cast<uint8_t*>(room + l_.keys));
    }
    return mask;
  }

  /// The mask at or below which a key cannot change the result, given another whose mask is at least kOpen.
  /// It is NaN, and so spares no key, unless all operands are moderate: a NaN or an infinity shows through
  /// any mask.
  float shut_level() {
    if (!shut_level_) {
      float queries = 0;
      for (int64_t head = first_head_; head < first_head_ + l_.group; ++head) {
        queries += largest_magnitude(query_of(head, 0), l_.q.row, queries_, l_.size);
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
        row.mask = mask_of(row, &described - rows.data());
        if (trims) row.keys = without_shut_ends(row.keys, row.mask);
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
    return sum == 0 || without_masked_ends(row.keys, row.mask, l_.rule.fill, kNever).count() == 0;
  }

  /// Makes weights of the scores, and finds the factors that normalise them.
  void weigh(std::span<const Row> rows, KeyRange all, float* scores, float* factors) const {
    std::array<ScoreRow, kBlockRows> own;
    for (size_t r = 0; r < rows.size(); ++r) {
      const int64_t first = std::clamp(rows[r].keys.first, all.first, all.end);
      own[r] = {scores + r * l_.score_stride + first - all.first,
                std::clamp(rows[r].keys.end, first, all.end) - first, rows[r].mask.from(first), 0};
    }
    weigh_scores({own.data(), rows.size()}, l_.rule);
    for (size_t r = 0; r < rows.size(); ++r, scores += l_.score_stride) {
      const float sum = own[r].sum;
      std::fill(scores, own[r].scores, 0.0F);
      std::fill(own[r].scores + (sum > 0 ? own[r].count : 0), scores + all.count(), 0.0F);
      factors[r] = sum > 0                                    ? 1 / sum
                   : l_.keys == 0 || is_guarded(rows[r], sum) ? 1
                                                              : std::numeric_limits<float>::quiet_NaN();
    }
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
    std::array<float, kBlockRows> factors;
    weigh(rows, keys, scores, factors.data());
    std::array<float*, kBlockRows> targets;
    for (int64_t r = 0; r < count; ++r) {
      targets[r] =
          call_.out<float>(0) + ((first_row_ + rows[r].query) * l_.heads + rows[r].head) * l_.value_size;
      prefetch(targets[r], l_.value_size);
    }
    multiply_by_values(count, keys, scores, results);
    scale_rows(results, factors.data(), count, l_.value_size, targets.data());
  }

  const Layout& l_;
  const Call& call_;
  int worker_;
  int64_t sequence_, first_head_;
  int64_t first_row_, queries_;  // of the sequence, in the result
  int64_t key_count_, offset_;
  const int64_t* live_ = nullptr;  // the sequence's part of a PackedAttention's rows
  bool has_holes_ = false;
  const float* q_;
  const float* k_;
  const float* v_;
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

KernelTable attention_kernels() {
  return {{Attention::def, bind_attention}, {PackedAttention::def, bind_attention}};
}

}  // namespace sardonyx::cpu

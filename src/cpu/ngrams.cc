// Counting n-grams. Each token is looked up once, and the n-grams are then followed through a trie of
// numbers.

#include <algorithm>

#include "cpu/key_index.h"
#include "ops/text.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

class NgramTrie {
 public:
  explicit NgramTrie(const CountNgrams& op)
      : tokens_(op.pool->tensor()),
        edges_(op.starts.size() > 1 ? op.pool->size() - op.starts[1] : 0),
        columns_(static_cast<size_t>(op.pool->size()), kNoColumn),
        longest_(std::min(op.longest, std::ssize(op.starts) - 1)),
        most_skipped_(op.most_skipped) {
    std::vector<int64_t> pool(columns_.size());
    tokens_.find(op.pool->tensor().data(), op.pool->size(), pool.data());
    const int64_t* column = op.columns.data();
    for (int64_t length = 1; length <= longest_; ++length) {
      const int64_t* end = pool.data() + op.starts[static_cast<size_t>(length)];
      for (const int64_t* ngram = pool.data() + op.starts[static_cast<size_t>(length - 1)]; ngram < end;
           ngram += length, ++column) {
        if (length >= op.shortest) insert({ngram, ngram + length}, *column);
      }
    }
  }

  /// `tokens` is scratch for `size` of them.
  void count(const void* row, int64_t size, int64_t* tokens, float* counts) const {
    tokens_.find(row, size, tokens);
    const auto tally = [&](int64_t node) {
      const int64_t column = columns_[static_cast<size_t>(node)];
      if (column != kNoColumn) ++counts[column];
    };
    for (int64_t first = 0; first < size; ++first) {
      if (tokens[first] == tokens_.size()) continue;
      tally(tokens[first]);
      if (longest_ < 2) continue;
      for (int64_t gap = 1; gap - 1 <= most_skipped_ && first + gap < size; ++gap) {
        int64_t node = tokens[first];
        for (int64_t next = first + gap, length = 2; next < size && length <= longest_;
             next += gap, ++length) {
          node = edges_.find(edge(node, tokens[next]), CodeTable::kAny);
          if (node == CodeTable::kAbsent) break;
          tally(node);
        }
      }
    }
  }

 private:
  static constexpr int64_t kNoColumn = -1;

  static uint64_t edge(int64_t node, int64_t token) {
    return static_cast<uint64_t>(node) << 32 | static_cast<uint64_t>(token);
  }

  void insert(std::span<const int64_t> ngram, int64_t column) {
    int64_t node = ngram.front();
    for (const int64_t token : ngram.subspan(1)) {
      int64_t& child = edges_.place(edge(node, token), CodeTable::kAny);
      if (child == CodeTable::kAbsent) {
        child = std::ssize(columns_);
        columns_.push_back(kNoColumn);
      }
      node = child;
    }
    columns_[static_cast<size_t>(node)] = column;
  }

  KeyIndex tokens_;  // a token's number is also the node of its 1-gram
  CodeTable edges_;
  std::vector<int64_t> columns_;  // of each node
  int64_t longest_;
  int64_t most_skipped_;
};

Kernel prepare_count_ngrams(Preparation& p) {
  const auto shared = std::make_shared<const NgramTrie>(p.attrs<CountNgrams>());
  return {.bind = [shared](Binding& b) -> Step {
    const int64_t size = b.in(0).dim(1);
    const int64_t width = b.out(0).dim(1);
    const size_t row_bytes = static_cast<size_t>(size) * element_size(b.in(0).dtype);
    const size_t tokens = b.worker_scratch(static_cast<size_t>(size) * sizeof(int64_t));
    return [=, trie = shared.get(), rows = b.in(0).dim(0)](const Call& call) {
      call.team.for_ranges(rows, 1 + 256 / (1 + size + width / 64),
                           [&](int64_t begin, int64_t end, int worker) {
                             for (int64_t row = begin; row < end; ++row) {
                               float* counts = call.out<float>(0) + row * width;
                               std::fill_n(counts, width, 0.0F);
                               trie->count(call.in(0) + static_cast<size_t>(row) * row_bytes, size,
                                           call.worker_scratch<int64_t>(worker, tokens), counts);
                             }
                           });
    };
  }};
}

}  // namespace

KernelTable ngram_kernels() { return {{CountNgrams::def, prepare_count_ngrams}}; }

}  // namespace sardonyx::cpu

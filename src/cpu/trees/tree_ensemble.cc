// Tree ensembles. A block of rows goes through one tree after another: the top by bytes (tops.h), and any
// levels below it by a scalar walk (slots.h). A handful of rows instead walk many trees at once. Either way a
// row's votes are added in the order of the trees, so that it gets the same bits in any batch.

#include "ops/tree_ensemble.h"

#include <algorithm>
#include <cmath>

#include "cpu/trees/tops.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// From this many rows on, a mostly empty vector beats walking each row alone.
constexpr int64_t kFewestBlockRows = 8;
constexpr double kCyclesWorthSharing = 15000;

/// How the votes are kept, fastest first. The first two are for sums of floats.
enum class Votes : uint8_t {
  kValue,  ///< Each tree votes for one target. A leaf carries its weight, and sums are [target][row].
  kRow,    ///< A leaf carries its index in a table with a weight for every target. Sums are [row][target].
  kList,   ///< A leaf carries its index in the forest. The votes are combined in the output itself.
};

/// What one pass over the trees finds out.
struct Survey {
  Survey(const TreeEnsemble& op, DType dtype) {
    const Forest& forest = *op.forest;
    BranchNumbers numbers(forest);
    bool one_target_each = true;
    size_t total = 0;
    for (const Forest::Link root : forest.roots) {
      int32_t target = -1;
      const auto see = [&](Forest::Link link) {
        if (link >= 0) return;
        const int32_t* first = &forest.first_votes[static_cast<size_t>(~link)];
        if (first[0] == first[1]) return;
        const int32_t voted = forest.vote_targets[static_cast<size_t>(first[0])];
        one_target_each &= first[1] - first[0] == 1 && (target < 0 || target == voted);
        target = voted;
      };
      see(root);
      const std::span<const Forest::Link> branches = numbers.visit(root);
      for (const Forest::Link branch : branches) {
        see(forest.branches[static_cast<size_t>(branch)].left);
        see(forest.branches[static_cast<size_t>(branch)].right);
      }
      targets.push_back(std::max(target, 0));
      branch_counts.push_back(static_cast<uint32_t>(branches.size()));
      walks |= branches.size() > 255;
      total += branches.size();
      require(total <= 16 * forest.branches.size() + (1 << 20), "the trees share too many of their branches");
    }
    if (dtype != DType::kFloat32 || op.combine != TreeEnsemble::Combine::kSum) return;
    if (one_target_each) {
      votes = Votes::kValue;
    } else if (forest.leaf_count() * static_cast<size_t>(forest.targets) <= 8 * forest.vote_targets.size()) {
      votes = Votes::kRow;
    }
  }

  Votes votes = Votes::kList;
  std::vector<int32_t> targets;  ///< Of each tree, for kValue.
  std::vector<uint32_t> branch_counts;
  bool walks = false;  ///< Some tree is too large for bytes alone.
};

/// Where a worker's buffers lie in its scratch.
struct Buffers {
  size_t keys, payloads, sums, bins, exits;
};

class PackedForest {
 public:
  PackedForest(const TreeEnsemble& op, DType dtype)
      : op_(op),
        forest_(*op.forest),
        survey_(op, dtype),
        keys_(forest_, dtype),
        width_(survey_.votes == Votes::kRow     ? round_up(forest_.targets, 4)
               : survey_.votes == Votes::kValue ? forest_.targets
                                                : 0),
        most_rows_(most_block_rows()),
        slots_(forest_, keys_, survey_.branch_counts, [this](size_t leaf) { return payload(leaf); }),
        // The padding spreads the columns over the cache's sets.
        tops_(
            forest_, keys_, slots_, [this](size_t leaf) { return payload(leaf); },
            round_up(most_rows_, kByteTile) | 64) {
    if (survey_.votes == Votes::kRow) fill_table();
  }

  template <class T>
  Step bind(Binding& b) const {
    const int64_t rows = b.in(0).dim(0);
    const int64_t features = b.in(0).dim(1);
    const bool by_blocks = rows >= kFewestBlockRows;
    const int64_t block = by_blocks ? block_rows(rows, b.threads()) : 1;
    const int64_t room = by_blocks ? round_up(block, kByteTile) : 1;
    const auto reserve = [&](int64_t bytes) { return b.worker_scratch(static_cast<size_t>(bytes)); };
    const Buffers buffers{
        .keys = reserve(4 * ceil_div(block, kWalkLanes) * keys_.group_size()),
        .payloads = reserve(4 * (by_blocks ? room : round_up(std::ssize(forest_.roots), kWalkLanes))),
        .sums = reserve(4 * checked_mul(room, width_)),
        .bins = reserve(by_blocks ? tops_.bin_bytes() : 0),
        .exits = reserve(room)};
    b.report(by_blocks ? "blocks of rows" : "row by row");
    return [=, this](const Call& call) {
      call.team.for_each(ceil_div(rows, block), [&](int64_t index, int worker) {
        const int64_t first = index * block;
        const int64_t count = std::min(block, rows - first);
        const T* x = call.in<T>(0) + first * features;
        const Sums<T> sums{call.worker_scratch<float>(worker, buffers.sums), room,
                           call.out<T>(0) + first * forest_.targets};
        start(sums, count);
        if (by_blocks) {
          vote_block(x, count, features, sums, buffers, call.worker_scratch(worker, 0));
        } else {
          vote_row(x, sums, buffers, call.worker_scratch(worker, 0));
        }
        finish(sums, count);
      });
    };
  }

 private:
  template <class T>
  struct Sums {
    float* floats;
    int64_t room;  // the rows that `floats` has
    T* output;
  };

  uint32_t payload(size_t leaf) const {
    if (survey_.votes != Votes::kValue) return static_cast<uint32_t>(leaf);
    const int32_t vote = forest_.first_votes[leaf];
    if (vote == forest_.first_votes[leaf + 1]) return 0;
    return std::bit_cast<uint32_t>(static_cast<float>(forest_.vote_weights[static_cast<size_t>(vote)]));
  }

  void fill_table() {
    table_.resize(forest_.leaf_count() * static_cast<size_t>(width_));
    for (size_t leaf = 0; leaf < forest_.leaf_count(); ++leaf) {
      each_vote(leaf, [&](int64_t target, double weight) {
        table_[leaf * static_cast<size_t>(width_) + static_cast<size_t>(target)] +=
            static_cast<float>(weight);
      });
    }
  }

  template <class Fn>
  void each_vote(size_t leaf, Fn fn) const {
    const auto end = static_cast<size_t>(forest_.first_votes[leaf + 1]);
    for (auto vote = static_cast<size_t>(forest_.first_votes[leaf]); vote < end; ++vote) {
      fn(forest_.vote_targets[vote], forest_.vote_weights[vote]);
    }
  }

  /// Bytes want their bins in the L1 cache. A walk wants many rows for each tree that it brings in, as long
  /// as their keys stay in the L2 cache.
  int64_t most_block_rows() const {
    const int64_t fitting = (160 << 10) / (4 * (keys_.column_count() + forest_.targets));
    if (fitting < kByteTile) return 5 * kWalkLanes;
    return survey_.walks ? fitting / kByteTile * kByteTile : kByteTile;
  }

  int64_t block_rows(int64_t rows, int threads) const {
    const double cycles = static_cast<double>(rows) * tops_.row_cost();
    const auto workers = static_cast<int64_t>(std::clamp<double>(cycles / kCyclesWorthSharing, 1, threads));
    const int64_t even = ceil_div(rows, round_up(ceil_div(rows, most_rows_), workers));
    return std::min(most_rows_, round_up(even, even > 2 * kByteTile ? kByteTile : kWalkLanes));
  }

  template <class T>
  void start(const Sums<T>& sums, int64_t rows) const {
    std::fill_n(sums.floats, sums.room * width_, 0.0F);
    if (survey_.votes != Votes::kList) return;
    std::fill_n(sums.output, rows * forest_.targets, op_.combine == TreeEnsemble::Combine::kSum ? 0 : NAN);
  }

  template <class T>
  void add_listed(const uint32_t* leaves, int64_t count, int64_t stride, T* output) const {
    const auto combine_all = [&](auto combine) {
      for (int64_t i = 0; i < count; ++i, output += stride) {
        each_vote(leaves[i], [&](int64_t target, double weight) {
          output[target] = combine(output[target], static_cast<T>(weight));
        });
      }
    };
    // NaN stands for no vote yet.
    switch (op_.combine) {
      case TreeEnsemble::Combine::kSum: return combine_all([](T sum, T weight) { return sum + weight; });
      case TreeEnsemble::Combine::kMin:
        return combine_all([](T low, T weight) { return low < weight ? low : weight; });
      case TreeEnsemble::Combine::kMax:
        return combine_all([](T high, T weight) { return high > weight ? high : weight; });
    }
  }

  template <class T>
  void finish(const Sums<T>& sums, int64_t rows) const {
    const int64_t targets = forest_.targets;
    if (survey_.votes != Votes::kList) {
      const bool by_target = survey_.votes == Votes::kValue;
      for (int64_t target = 0; target < targets; ++target) {
        for (int64_t row = 0; row < rows; ++row) {
          sums.output[row * targets + target] =
              sums.floats[by_target ? target * sums.room + row : row * width_ + target];
        }
      }
    } else if (op_.combine != TreeEnsemble::Combine::kSum) {
      std::replace_if(
          sums.output, sums.output + rows * targets, [](T value) { return std::isnan(value); }, 0);
    }
  }

  template <class T>
  void vote_block(const T* x, int64_t rows, int64_t features, const Sums<T>& sums, const Buffers& buffers,
                  std::byte* scratch) const {
    auto* payloads = reinterpret_cast<uint32_t*>(scratch + buffers.payloads);
    auto* bins = reinterpret_cast<int8_t*>(scratch + buffers.bins);
    auto* exits = reinterpret_cast<uint8_t*>(scratch + buffers.exits);
    const KeyGroups groups =
        keys_.make_groups(x, rows, features, reinterpret_cast<uint32_t*>(scratch + buffers.keys));
    const int64_t padded = round_up(groups.count * kWalkLanes, kByteRows);
    tops_.make_bins(groups, padded, reinterpret_cast<int32_t*>(payloads), bins);
    for (size_t tree = 0; tree < forest_.roots.size(); ++tree) {
      const ForestTops::Top& top = tops_[tree];
      tops_.find_exits(top, bins, padded, exits);
      const int64_t own_sums = survey_.targets[tree] * sums.room;
      if (survey_.votes == Votes::kValue && top.steps == 0 && top.exits > 1) {
        add_by_exit(tops_.values(top), top.exits, exits, padded, sums.floats + own_sums);
        continue;
      }
      slots_.walk_tree(tree, top.steps, groups, tops_.entries(top), exits, payloads);
      switch (survey_.votes) {
        case Votes::kValue: add_floats(payloads, groups.count * kWalkLanes, sums.floats + own_sums); break;
        case Votes::kRow: add_rows(table_.data(), width_, payloads, rows, sums.floats); break;
        case Votes::kList: add_listed(payloads, rows, forest_.targets, sums.output); break;
      }
    }
  }

  template <class T>
  void vote_row(const T* x, const Sums<T>& sums, const Buffers& buffers, std::byte* scratch) const {
    auto* keys = reinterpret_cast<uint32_t*>(scratch + buffers.keys);
    auto* payloads = reinterpret_cast<uint32_t*>(scratch + buffers.payloads);
    const size_t trees = forest_.roots.size();
    keys_.make_row(x, keys);
    slots_.walk_row(keys, payloads);
    if (survey_.votes == Votes::kList) {
      add_listed(payloads, static_cast<int64_t>(trees), 0, sums.output);
    } else if (survey_.votes == Votes::kRow) {
      for (size_t tree = 0; tree < trees; ++tree)
        add_rows(table_.data(), width_, payloads + tree, 1, sums.floats);
    } else if (forest_.targets == 1) {
      float sum = 0;
      for (size_t tree = 0; tree < trees; ++tree) sum += std::bit_cast<float>(payloads[tree]);
      *sums.floats = sum;
    } else {
      for (size_t tree = 0; tree < trees; ++tree)
        sums.floats[survey_.targets[tree]] += std::bit_cast<float>(payloads[tree]);
    }
  }

  TreeEnsemble op_;
  const Forest& forest_;
  Survey survey_;
  ForestKeys keys_;
  int64_t width_;  // the floats that a row's sums take
  int64_t most_rows_;
  ForestSlots slots_;
  ForestTops tops_;
  std::vector<float> table_;
};

Kernel prepare_tree_ensemble(Preparation& p) {
  const auto packed = std::make_shared<const PackedForest>(p.attrs<TreeEnsemble>(), p.in(0).dtype);
  return {.bind = [packed](Binding& b) {
    return b.in(0).dtype == DType::kFloat32 ? packed->bind<float>(b) : packed->bind<double>(b);
  }};
}

}  // namespace

KernelTable tree_kernels() { return {{TreeEnsemble::def, prepare_tree_ensemble}}; }

}  // namespace sardonyx::cpu

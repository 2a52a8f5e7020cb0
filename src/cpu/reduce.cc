// A reduction is a list of passes, each over the middle axis of [outer, length, inner]. A long axis is cut
// into pieces of a fixed length, and the next pass reduces their results. That keeps long sums accurate, and
// gives threads a share of a single sum without changing its order.

#include "ops/reduce.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "base/scalar.h"
#include "cpu/broadcast_chain.h"
#include "cpu/kernels/fold.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// The elements of a fused chain that are computed at a time, and the piece of a contiguous axis.
constexpr int64_t kBlock = 4096;
constexpr int64_t kMostColumns = 1024;
/// The elements that are worth handing to another thread.
constexpr int64_t kGrain = 32768;

/// A unit of its work is `slices` outer slices, one piece of the axis and `columns` columns.
struct Pass {
  Pass() = default;
  Pass(int64_t outer_size, int64_t axis_length, int64_t inner_size)
      : outer(outer_size),
        length(axis_length),
        inner(inner_size),
        piece(inner == 1 ? kBlock : std::clamp<int64_t>(2 * kBlock / inner, 128, 512)),
        pieces(std::max<int64_t>(ceil_div(length, piece), 1)),
        columns(std::min(inner, kMostColumns)),
        slices(pieces == 1 && columns == inner
                   ? std::max<int64_t>(kBlock / std::max<int64_t>(length * inner, 1), 1)
                   : 1) {}

  int64_t outer = 0;
  int64_t length = 0;
  int64_t inner = 0;
  int64_t piece = 0;
  int64_t pieces = 0;
  int64_t columns = 0;
  int64_t slices = 0;
  size_t result = 0;  // in the scratch, unless it is the last pass
};

/// The longest run of reduced axes goes first, as it leaves least for the others.
SmallVector<Pass, 3> plan_passes(const Shape& shape, const Axes& axes, int64_t result_size) {
  struct Run {
    int64_t size;
    bool reduced;
  };
  SmallVector<Run> runs;
  int64_t size = element_count(shape);
  if (size <= result_size) return {Pass(result_size, size / result_size, 1)};
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    if (runs.empty() || runs.back().reduced != contains(axes, axis))
      runs.push_back({1, contains(axes, axis)});
    runs.back().size *= shape[axis];
  }
  SmallVector<Pass, 3> passes;
  while (size > result_size) {
    Run* longest =
        std::ranges::max_element(runs, {}, [](const Run& run) { return run.reduced ? run.size : 0; });
    int64_t outer = 1;
    for (const Run* run = runs.begin(); run != longest; ++run) outer *= run->size;
    passes.push_back(Pass(outer, longest->size, size / outer / longest->size));
    size = size / longest->size * passes.back().pieces;
    longest->size = passes.back().pieces;
  }
  return passes;
}

Math join_of(Reduce::Kind kind) {
  switch (kind) {
    case Reduce::Kind::kProduct: return Math::kMul;
    case Reduce::Kind::kMin: return Math::kMin;
    case Reduce::Kind::kMax: return Math::kMax;
    default: return Math::kAdd;
  }
}

class Reducer {
 public:
  /// With a `runner`, what is reduced is its result on all the inputs.
  Reducer(Binding& b, const Reduce& op, const ChainRunner* runner)
      : dtype_(b.out(0).dtype == DType::kBool ? DType::kUInt8 : b.out(0).dtype),
        size_(static_cast<int64_t>(element_size(dtype_))),
        fold_(find_fold(join_of(op.kind), dtype_)),
        is_mean_(op.kind == Reduce::Kind::kMean),
        is_bool_(b.out(0).dtype == DType::kBool),
        chain_cost_(runner != nullptr ? runner->cost() : 0) {
    Shape shape = b.in(0).shape;
    if (runner != nullptr) {
      SmallVector<const Operand*, 8> inputs;
      for (size_t i = 0; i < b.input_count(); ++i) inputs.push_back(&b.in(i));
      shape = broadcast_shape(inputs);
      chain_ = BroadcastChain(*runner, inputs, shape);
      block_ = b.worker_scratch(kBlock * size_);
    }
    count_ = element_count(shape) / b.out(0).size;
    passes_ = plan_passes(shape, op.axes, b.out(0).size);
    for (Pass& pass : std::span(passes_).first(passes_.size() - 1)) {
      pass.result = b.scratch(pass.outer * pass.pieces * pass.inner * size_);
    }
  }

  void operator()(const Call& call) const {
    // A mean may be finite where its sum is not. A power of two scales the terms without rounding them.
    if (!run(call, 1) && count_ > 1) run(call, std::ldexp(0.5, -std::ilogb(static_cast<double>(count_))));
  }

 private:
  /// Returns false if a mean came out infinite or NaN.
  bool run(const Call& call, double factor) const {
    std::atomic<bool> finite = true;
    const std::byte* in = chain_cost_ > 0 ? nullptr : call.in(0);
    for (const Pass& pass : passes_) {
      const bool first = &pass == passes_.begin();
      const bool last = &pass == &passes_.back();
      std::byte* out = last ? call.out(0) : call.scratch(pass.result);
      const int64_t blocks = ceil_div(pass.inner, pass.columns);
      const int64_t cost = pass.slices * std::clamp<int64_t>(pass.length, 1, pass.piece) * pass.columns *
                           (first ? chain_cost_ + 1 : 1) * (pass.inner == 1 && pass.length < 32 ? 4 : 1);
      const int64_t units = ceil_div(pass.outer, pass.slices) * pass.pieces * blocks;
      call.team.for_ranges(units, ceil_div(kGrain, cost), [&](int64_t begin, int64_t end, int worker) {
        for (int64_t unit = begin; unit < end; ++unit) {
          const int64_t column = unit % blocks * pass.columns;
          const int64_t piece = unit / blocks % pass.pieces;
          const int64_t slice = unit / blocks / pass.pieces * pass.slices;
          const int64_t at = (slice * pass.length + piece * pass.piece) * pass.inner + column;
          FoldCall fold{{std::min(pass.slices, pass.outer - slice),
                         std::min(pass.piece, pass.length - piece * pass.piece),
                         std::min(pass.columns, pass.inner - column), pass.inner},
                        nullptr,
                        out + ((slice * pass.pieces + piece) * pass.inner + column) * size_,
                        false,
                        first ? factor : 1};
          if (first && chain_cost_ > 0 && count_ > 0) {
            fold_chain(fold, call.inputs, at, call.worker_scratch(worker, block_));
          } else {
            fold.in = in + at * size_;
            fold_(fold);
          }
          if (last && !finish(fold, factor)) finite.store(false, std::memory_order_relaxed);
        }
      });
      in = out;
    }
    return finite;
  }

  /// Computes the elements from `at` on in blocks of whole rows, or of one row where those are not adjacent.
  void fold_chain(FoldCall fold, const void* const* inputs, int64_t at, std::byte* block) const {
    const auto [outer, length, columns, stride] = fold.shape;
    const int64_t most_rows = columns == stride ? kBlock / columns : 1;
    fold.in = block;
    for (int64_t row = 0; row < length; row += most_rows, fold.continues = true) {
      fold.shape.length = std::min(most_rows, length - row);
      chain_.run_range(inputs, at + row * stride, outer * fold.shape.length * columns, block);
      fold_(fold);
    }
  }

  bool finish(const FoldCall& fold, double factor) const {
    const int64_t results = fold.shape.outer * fold.shape.columns;
    if (is_bool_ && count_ == 0) {
      for (uint8_t& result : std::span(static_cast<uint8_t*>(fold.out), results)) result &= 1;
    }
    int unbounded = 0;
    if (!is_mean_) return true;
    visit_dtype<float, double>(dtype_, [&]<class T>(std::type_identity<T>) {
      const auto divisor = static_cast<T>(static_cast<double>(count_) * factor);
      for (T& result : std::span(static_cast<T*>(fold.out), results)) {
        result /= divisor;
        unbounded |= std::isfinite(result) ? 0 : 1;
      }
    });
    return unbounded == 0;
  }

  DType dtype_;
  int64_t size_;
  Fold fold_;
  bool is_mean_;
  bool is_bool_;
  int chain_cost_;  // zero without a chain
  BroadcastChain chain_;
  size_t block_ = 0;
  int64_t count_ = 0;  // of the elements in each result
  SmallVector<Pass, 3> passes_;
};

Step bind_reduce(Binding& b) {
  if (b.in(0).size != b.out(0).size) return Reducer(b, b.attrs<Reduce>(), nullptr);
  b.view(0, 0);
  return {};
}

Kernel prepare_map_reduce(Preparation& p) {
  return {.bind = [runner = runner_for(p, p.attrs<MapReduce>().chain)](Binding& b) -> Step {
    return Reducer(b, b.attrs<MapReduce>().reduce, &runner);
  }};
}

Step bind_arg_extreme(Binding& b) {
  const ArgExtreme& op = b.attrs<ArgExtreme>();
  const Operand& x = b.in(0);
  const int64_t length = x.dim(op.axis);
  require(length <= INT32_MAX, "cannot search an axis of {} elements", length);
  const int64_t inner = x.size_between(op.axis + 1, x.rank());
  const int64_t columns = std::min(inner, kMostSearchColumns);
  const int64_t blocks = ceil_div(inner, columns);
  return [=, search = find_search(op.largest ? Math::kMax : Math::kMin, x.dtype), last = op.last,
          units = x.size_between(0, op.axis) * blocks, size = element_size(x.dtype)](const Call& call) {
    call.team.for_ranges(units, ceil_div(kGrain / 4, length * columns), [&](int64_t begin, int64_t end, int) {
      const int64_t slices = blocks == 1 ? end - begin : 1;
      for (int64_t unit = begin; unit < end; unit += slices) {
        const int64_t column = unit % blocks * columns;
        const int64_t slice = unit / blocks;
        search({slices, length, std::min(columns, inner - column), inner},
               call.in(0) + (slice * length * inner + column) * size, last,
               call.out<int64_t>(0) + slice * inner + column);
      }
    });
  };
}

}  // namespace

KernelTable reduce_kernels() {
  return {
      {Reduce::def, bind_reduce}, {MapReduce::def, prepare_map_reduce}, {ArgExtreme::def, bind_arg_extreme}};
}

}  // namespace sardonyx::cpu

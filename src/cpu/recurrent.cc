// A step multiplies the hidden state by each gate's weights, on top of the input's products, and runs the
// cell's formulas on the sums. Directions and groups of sequences never meet, so threads take those through
// all steps. If there are too few, threads share each step by hidden units, and each keeps its weights in its
// cache.

#include "ops/recurrent.h"

#include <algorithm>
#include <cstring>

#include "cpu/formula.h"
#include "cpu/kernels/denormals.h"
#include "cpu/kernels/dot.h"
#include "cpu/lockstep.h"
#include "cpu/packed_matrices.h"
#include "cpu/prefetch.h"
#include "ops/elementwise.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

using Cell = Recurrent::Cell;

// Multiply-adds of one step that are worth a hand-over to another thread.
constexpr int64_t kLeastWork = 32 * 1024;
// A thread takes no fewer sequences, so that reading the weights is repaid.
constexpr int64_t kFewestRows = 4;

struct Formulas {
  Formula first;  // an LSTM's cell state, or a GRU's hidden state under its reset gate
  Formula hidden;
};

Formulas cell_formulas(const Recurrent& attrs, size_t direction, DType dtype, bool peeps) {
  const CellMath math(attrs, direction);
  const auto peeping = [&](Val gate, const Vals& x, size_t peephole) {
    return peeps ? gate + x[peephole] * x[0] : gate;
  };
  if (attrs.cell == Cell::kLstm) {
    return {
        {dtype, peeps ? 6U : 4U,
         [&](const Vals& x) { return math.lstm_cell(peeping(x[1], x, 4), peeping(x[2], x, 5), x[3], x[0]); }},
        {dtype, peeps ? 3U : 2U, [&](const Vals& x) { return math.lstm_hidden(peeping(x[1], x, 2), x[0]); }}};
  }
  if (attrs.cell == Cell::kSimple) return {{}, {dtype, 1, [&](const Vals& x) { return math.gate(x[0]); }}};
  if (attrs.resets_product) {
    return {{}, {dtype, 5, [&](const Vals& x) {
                   return math.gru_hidden(x[1], x[3] + math.gate(x[4]) * x[2], x[0]);
                 }}};
  }
  return {{dtype, 2, [&](const Vals& x) { return math.gate(x[1]) * x[0]; }},
          {dtype, 3, [&](const Vals& x) { return math.gru_hidden(x[1], x[2], x[0]); }}};
}

struct Prepared {
  Recurrent attrs;
  PackedMatrices weights;  // one for each direction and gate, if they are constant
  std::vector<Formulas> formulas;
};

/// Some sequences and hidden units of one direction.
struct Part {
  int64_t direction, row, rows, unit, units;
  int64_t across;  // its place among the parts of the same sequences
};

class RecurrentStep {
 public:
  RecurrentStep(Binding& b, const Prepared& prepared)
      : prepared_(prepared),
        attrs_(prepared.attrs),
        dtype_(b.out(0).dtype),
        width_(static_cast<int64_t>(element_size(dtype_))),
        steps_(b.out(0).dim(0)),
        batch_(b.out(0).dim(1)),
        directions_(b.out(0).dim(2)),
        size_(b.out(0).dim(3)),
        gates_(attrs_.gates()),
        phases_(attrs_.cell == Cell::kGru && !attrs_.resets_product ? 2 : 1),
        state_bytes_(b.out(1).byte_size()),
        packs_weights_(dtype_ == DType::kFloat32 && !prepared.weights) {
    for (size_t i = 0; i < has_.size(); ++i) has_.at(i) = b.has(i);
    const int64_t work = checked_mul(batch_, gates_ * size_ * size_);
    const int64_t threads = std::clamp<int64_t>(work / kLeastWork * std::max<int64_t>(steps_, 1), 1,
                                                ceil_div(b.threads(), directions_));
    row_parts_ = std::clamp<int64_t>(batch_ / kFewestRows, 1, threads);
    unit_step_ = batch_ <= 2 ? std::max(panel_width(), 8 * vector_width()) : panel_width();
    unit_parts_ = std::max<int64_t>(1, std::min({b.threads() / (directions_ * row_parts_), size_ / unit_step_,
                                                 work / row_parts_ / kLeastWork}));

    hidden_scratch_ = {b.scratch(state_bytes_), b.scratch(state_bytes_)};
    reset_scratch_ = b.scratch(phases_ > 1 ? state_bytes_ : 0);
    lockstep_scratch_ = b.scratch(lockstep_bytes(directions_ * row_parts_ * unit_parts_));
    // Parts keep a page apart, or each core's prefetcher would take lines away from the other.
    sums_stride_ = static_cast<int64_t>(round_up(state_bytes_ * (gates_ + 1), kAlignment)) +
                   (unit_parts_ > 1 ? 4096 : 0);
    gate_scratch_ = b.scratch(unit_parts_ * sums_stride_);
    weight_scratch_ =
        b.scratch(packs_weights_ ? directions_ * gates_ * packed_size(size_, size_) * sizeof(float) : 0);
    b.report(unit_parts_ > 1 ? "steps shared" : "",
             2.0 * static_cast<double>(work) * static_cast<double>(steps_ * directions_));
  }

  void operator()(const Call& call) const {
    start(call);
    const int64_t parts = directions_ * row_parts_ * unit_parts_;
    const int64_t ticks = steps_ * phases_;
    const auto run = [&](const Part& part, int64_t first, int64_t end) {
      const FlushDenormals flush;
      for (int64_t tick = first; tick < end; ++tick) advance(call, part, tick / phases_, tick % phases_);
    };
    if (unit_parts_ > 1) {
      in_lockstep(call.team, parts, ticks, call.scratch(lockstep_scratch_),
                  [&](int64_t part, int64_t tick) { run(part_of(part), tick, tick + 1); });
    } else {
      call.team.for_each(parts, [&](int64_t part, int /*worker*/) { run(part_of(part), 0, ticks); });
    }
    finish(call);
  }

 private:
  int64_t length(const Call& call, int64_t row) const {
    return has_[Recurrent::kLengths] ? call.in<int32_t>(Recurrent::kLengths)[row] : steps_;
  }
  std::byte* hidden_before(const Call& call, int64_t step) const {
    return call.scratch(hidden_scratch_[step % 2]);
  }

  void for_each_cell_row(const Call& call,
                         void (*copy)(std::byte* own, std::byte* result, size_t bytes)) const {
    for (int64_t index = 0; index < directions_ * row_parts_ * unit_parts_; ++index) {
      const Part p = part_of(index);
      for (int64_t offset = 0; offset < p.rows * size_ * width_; offset += size_ * width_) {
        copy(sums(call, p, gates_) + offset, call.out(2) + in_state(p) + offset, p.units * width_);
      }
    }
  }

  void start(const Call& call) const {
    for (int64_t row = 0; row < batch_; ++row) {
      require(length(call, row) >= 0 && length(call, row) <= steps_,
              "a sequence has the length {}, but there are {} steps", length(call, row), steps_);
    }
    const auto initialize = [&](std::byte* state, size_t input) {
      has_.at(input) ? std::memcpy(state, call.in(input), state_bytes_) : std::memset(state, 0, state_bytes_);
    };
    initialize(hidden_before(call, 0), Recurrent::kHidden);
    if (attrs_.cell == Cell::kLstm) {
      initialize(call.out(2), Recurrent::kCell);
      for_each_cell_row(
          call, [](std::byte* own, std::byte* result, size_t bytes) { std::memcpy(own, result, bytes); });
    }
    if (!packs_weights_) return;
    call.team.for_each(directions_ * gates_, [&](int64_t matrix, int /*worker*/) {
      pack_columns(call.in<float>(Recurrent::kWeights) + matrix * size_ * size_, size_, size_, size_,
                   call.scratch<float>(weight_scratch_) + matrix * packed_size(size_, size_),
                   size_ * panel_width());
    });
  }

  void finish(const Call& call) const {
    std::memcpy(call.out(1), hidden_before(call, steps_), state_bytes_);
    if (attrs_.cell == Cell::kLstm) {
      for_each_cell_row(
          call, [](std::byte* own, std::byte* result, size_t bytes) { std::memcpy(result, own, bytes); });
    }
    for (int64_t state = 0; state < directions_ * batch_ && has_[Recurrent::kLengths]; ++state) {
      if (length(call, state % batch_) > 0) continue;
      std::memset(call.out(1) + state * size_ * width_, 0, size_ * width_);
      if (attrs_.cell == Cell::kLstm) std::memset(call.out(2) + state * size_ * width_, 0, size_ * width_);
    }
  }

  Part part_of(int64_t index) const {
    const int64_t across = index % unit_parts_;
    const int64_t down = index / unit_parts_ % row_parts_;
    const int64_t row = batch_ * down / row_parts_;
    const auto first_unit = [&](int64_t part) {
      return std::min(size_, ceil_div(size_, unit_step_) * part / unit_parts_ * unit_step_);
    };
    return {index / unit_parts_ / row_parts_,
            row,
            batch_ * (down + 1) / row_parts_ - row,
            first_unit(across),
            first_unit(across + 1) - first_unit(across),
            across};
  }

  /// The byte offset of a part's first element in a state.
  int64_t in_state(const Part& p) const { return ((p.direction * batch_ + p.row) * size_ + p.unit) * width_; }
  /// Each gate's sums are laid out as a state is. An LSTM's cell state follows the last gate.
  std::byte* sums(const Call& call, const Part& p, int64_t gate) const {
    return call.scratch(gate_scratch_) + p.across * sums_stride_ + gate * static_cast<int64_t>(state_bytes_) +
           in_state(p);
  }
  TileOperand projected(const Call& call, const Part& p, int64_t time, int64_t gate) const {
    const int64_t stride = directions_ * gates_ * size_;
    const int64_t first = (time * batch_ + p.row) * stride + (p.direction * gates_ + gate) * size_ + p.unit;
    return {call.in(Recurrent::kProjected) + first * width_, stride};
  }
  /// One of a direction's rows of parameters, or nothing.
  TileOperand parameters(const Call& call, const Part& p, size_t input, int64_t row, int64_t rows) const {
    return {has_.at(input) ? call.in(input) + ((p.direction * rows + row) * size_ + p.unit) * width_
                           : nullptr};
  }

  /// A gate's sums: `state` times its weights, plus `addend` if that has data.
  void multiply(const Call& call, const Part& p, const std::byte* state, int64_t gate,
                const TileOperand& addend) const {
    const int64_t matrix = p.direction * gates_ + gate;
    const std::byte* rows = state + in_state(p) - p.unit * width_;
    if (dtype_ == DType::kFloat32) {
      const Panels weights =
          packs_weights_
              ? Panels::packed(call.scratch<float>(weight_scratch_) + matrix * packed_size(size_, size_),
                               size_)
              : prepared_.weights[matrix];
      gemm({.rows = p.rows,
            .columns = p.units,
            .depth = size_,
            .a = reinterpret_cast<const float*>(rows),
            .a_stride = size_,
            .b = weights.from(0, p.unit),
            .c = reinterpret_cast<float*>(sums(call, p, gate)),
            .c_stride = size_,
            .finish = {.residual = static_cast<const float*>(addend.data),
                       .residual_stride = addend.row_stride}});
      return;
    }
    auto* result = reinterpret_cast<double*>(sums(call, p, gate));
    gemm_plain(dtype_, p.rows, p.units, size_, {rows, size_, 1},
               {call.in<double>(Recurrent::kWeights) + (matrix * size_ + p.unit) * size_, 1, size_}, result,
               size_);
    for (int64_t row = 0; row < p.rows && addend.data != nullptr; ++row) {
      const double* terms = static_cast<const double*>(addend.data) + row * addend.row_stride;
      for (int64_t unit = 0; unit < p.units; ++unit) result[row * size_ + unit] += terms[unit];
    }
  }

  int64_t time_of(const Part& p, int64_t step) const {
    return attrs_.directions[p.direction].backward ? steps_ - 1 - step : step;
  }
  std::byte* result(const Call& call, const Part& p, int64_t time, int64_t row) const {
    return call.out(0) +
           (((time * batch_ + p.row + row) * directions_ + p.direction) * size_ + p.unit) * width_;
  }

  /// Half of the input's products were made on another core.
  void prefetch_step(const Call& call, const Part& p, int64_t step) const {
    for (int64_t gate = 0; gate < gates_; ++gate) {
      prefetch(static_cast<const std::byte*>(projected(call, p, time_of(p, step), gate).data),
               p.units * width_);
    }
  }

  /// A GRU that resets its state before the product needs all of that state first, and so has two phases.
  void advance(const Call& call, const Part& part, int64_t step, int64_t phase) const {
    const int64_t time = time_of(part, step);
    const std::byte* state = phase == 0 ? hidden_before(call, step) : call.scratch(reset_scratch_);
    const int64_t gates = phases_ == 1 ? gates_ : 2 - phase;
    if (unit_parts_ > 1)
      prefetch(state + in_state(part) - part.unit * width_, std::min(part.rows, kTileRows) * size_ * width_);
    for (int64_t i = 0; i < gates; ++i) {
      // Back and forth, so that a step starts on the weights that the last one left in cache.
      const int64_t gate = 2 * phase + (step % 2 == 0 ? i : gates - 1 - i);
      const bool is_reset = attrs_.cell == Cell::kGru && attrs_.resets_product && gate == 2;
      multiply(
          call, part, state, gate,
          is_reset ? parameters(call, part, Recurrent::kResetBias, 0, 1) : projected(call, part, time, gate));
    }
    if (unit_parts_ > 1 && part.rows == 1 && step + 1 < steps_) prefetch_step(call, part, step + 1);
    if (phase + 1 < phases_) {
      prepared_.formulas[part.direction].first.run(
          part.rows, part.units, {{state + in_state(part), size_}, {sums(call, part, 1), size_}},
          call.scratch(reset_scratch_) + in_state(part), size_);
      return;
    }
    for (Part run = part; run.row < part.row + part.rows; run.row += run.rows) {
      const bool live = time < length(call, run.row);
      run.rows = 1;
      while (run.row + run.rows < part.row + part.rows && (time < length(call, run.row + run.rows)) == live)
        ++run.rows;
      if (live) update(call, run, step, time);
      emit(call, run, step, time, live);
    }
  }

  void update(const Call& call, const Part& p, int64_t step, int64_t time) const {
    const Formulas& formulas = prepared_.formulas[p.direction];
    const auto gate = [&](int64_t index) { return TileOperand{sums(call, p, index), size_}; };
    const auto peephole = [&](int64_t index) { return parameters(call, p, Recurrent::kPeepholes, index, 3); };
    std::byte* hidden = hidden_before(call, step + 1) + in_state(p);
    if (attrs_.cell == Cell::kLstm) {
      std::byte* cell = sums(call, p, gates_);
      formulas.first.run(p.rows, p.units,
                         {{cell, size_}, gate(0), gate(2), gate(3), peephole(0), peephole(2)}, cell, size_);
      formulas.hidden.run(p.rows, p.units, {{cell, size_}, gate(1), peephole(1)}, hidden, size_);
    } else if (attrs_.cell == Cell::kGru) {
      const TileOperand before = {hidden_before(call, step) + in_state(p), size_};
      formulas.hidden.run(p.rows, p.units, {before, gate(0), gate(2), projected(call, p, time, 2), gate(1)},
                          hidden, size_);
    } else {
      formulas.hidden.run(p.rows, p.units, {gate(0)}, hidden, size_);
    }
  }

  /// A sequence past its length keeps its state.
  void emit(const Call& call, const Part& p, int64_t step, int64_t time, bool live) const {
    const auto bytes = static_cast<size_t>(p.units * width_);
    for (int64_t row = 0; row < p.rows; ++row) {
      const int64_t place = in_state(p) + row * size_ * width_;
      std::byte* out = result(call, p, time, row);
      if (live) {
        std::memcpy(out, hidden_before(call, step + 1) + place, bytes);
      } else {
        std::memset(out, 0, bytes);
        std::memcpy(hidden_before(call, step + 1) + place, hidden_before(call, step) + place, bytes);
      }
    }
  }

  const Prepared& prepared_;
  const Recurrent& attrs_;
  DType dtype_;
  int64_t width_, steps_, batch_, directions_, size_, gates_, phases_;
  size_t state_bytes_;
  bool packs_weights_;
  std::array<bool, Recurrent::kResetBias + 1> has_{};
  int64_t row_parts_, unit_parts_, unit_step_, sums_stride_;
  std::array<size_t, 2> hidden_scratch_{};
  size_t lockstep_scratch_, reset_scratch_, gate_scratch_, weight_scratch_;
};

Kernel prepare_recurrent(Preparation& p) {
  const auto& attrs = p.attrs<Recurrent>();
  const DType dtype = p.in(Recurrent::kWeights).dtype;
  Prepared prepared{attrs};
  for (size_t direction = 0; direction < attrs.directions.size(); ++direction) {
    prepared.formulas.push_back(cell_formulas(attrs, direction, dtype, p.has(Recurrent::kPeepholes)));
  }
  if (const auto& weights = p.constant(Recurrent::kWeights); weights != nullptr && dtype == DType::kFloat32) {
    prepared.weights = PackedMatrices(p.weights(), weights, weights->shape()[2], weights->shape()[2], true);
    p.consume(Recurrent::kWeights);
  }
  return {
      .bind = [prepared = std::move(prepared)](Binding& b) -> Step { return RecurrentStep(b, prepared); }};
}

}  // namespace

KernelTable recurrent_kernels() { return {{Recurrent::def, prepare_recurrent}}; }

}  // namespace sardonyx::cpu

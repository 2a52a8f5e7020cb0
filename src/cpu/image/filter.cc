#include "cpu/image/filter.h"

#include <bit>
#include <cmath>

namespace sardonyx::cpu {
namespace {

// A piece is still in the L2 cache when it is packed.
constexpr int64_t kPieceFloats = 40 * 1024;
// What is transposed at once stays in the L1 cache.
constexpr int64_t kTransposedFloats = 4096;

bool any_fraction(const float* values, int64_t count) {
  return std::any_of(values, values + count, [](float value) { return value != std::trunc(value); });
}

bool all_finite(const float* values, int64_t count) {
  // Only the highest exponent carries into the sign bit. Compilers vectorize this form.
  uint32_t carries = 0;
  for (int64_t i = 0; i < count; ++i)
    carries |= (std::bit_cast<uint32_t>(values[i]) & 0x7F800000) + 0x00800000;
  return carries >> 31 == 0;
}

/// Packs weights in pieces of some outputs by some inputs, which do not depend on each other.
class Packer {
 public:
  /// Gives `count` source elements from `first` on: where they lie, or read into `room`.
  using Read = FunctionRef<const float*(int64_t first, int64_t count, float* room)>;

  explicit Packer(const FilterLayout& layout)
      : layout_(layout), lanes_(layout.kind == FilterLayout::Kind::kLanes) {
    if (layout.size() == 0) return;
    width_ = lanes_ ? layout.lane_groups().lanes() : panel_width();
    outputs_ = lanes_ ? layout.groups * layout.outputs : layout.outputs;
    const bool splits = !lanes_ && width_ * layout.depth() > 2 * kPieceFloats;
    piece_inputs_ = splits ? std::clamp<int64_t>(2 * kPieceFloats / width_ / layout.taps, 1, layout.inputs)
                           : layout.inputs;
    piece_outputs_ =
        std::min(round_up(outputs_, width_),
                 std::max<int64_t>(1, kPieceFloats / (width_ * piece_inputs_ * layout.taps)) * width_);
    down_ = ceil_div(layout.inputs, piece_inputs_);
    across_ = ceil_div(outputs_, piece_outputs_);
  }

  int64_t pieces() const { return (lanes_ ? 1 : layout_.groups) * across_ * down_; }
  int64_t buffer_size() const {
    return kTransposedFloats + (piece_outputs_ + width_) * (piece_inputs_ + 1) * layout_.taps;
  }

  /// Returns whether any of the piece is not an integer.
  bool pack(int64_t piece, Read read, const float* scale, float* packed, float* buffer) const {
    const int64_t group = piece / down_ / across_;
    const int64_t input = piece % down_ * piece_inputs_;
    const Interval inputs{input, std::min(input + piece_inputs_, layout_.inputs)};
    const int64_t output = piece / down_ % across_ * piece_outputs_;
    Interval outputs{output, std::min(output + piece_outputs_, outputs_)};
    if (lanes_) outputs.first = std::min(output, outputs_ - width_);  // the last vector overlaps
    const int64_t depth = inputs.size() * layout_.taps;
    const float* source = gather(read, group, outputs, inputs, buffer + kTransposedFloats);

    for (int64_t column = output; column < outputs.last; column += width_) {
      const int64_t first = lanes_ ? std::min(column, outputs_ - width_) : column;
      const int64_t count = std::min(width_, outputs.last - first);
      float factors[kWidest];
      std::fill_n(factors, width_, 1.0F);
      if (scale != nullptr) std::copy_n(scale + group * outputs_ + first, count, factors);
      float* panel = packed + (group * round_up(outputs_, width_) + column) * layout_.stored_depth();
      const float* from = source + (first - outputs.first) * depth;
      if (lanes_) {
        pack_vector(from, factors, panel);
      } else {
        pack_panel(from, count, inputs, factors, panel, buffer);
      }
    }
    return any_fraction(source, outputs.size() * depth);
  }

 private:
  static constexpr int64_t kWidest = 64;

  /// The piece as [outputs, inputs, taps].
  const float* gather(Read read, int64_t group, Interval outputs, Interval inputs, float* room) const {
    const int64_t taps = layout_.taps;
    const int64_t depth = inputs.size() * taps;
    if (!layout_.tap_places.empty()) {
      float* row = room + outputs.size() * depth;
      for (int64_t i = 0; i < inputs.size(); ++i) {
        const int64_t first = ((group * layout_.inputs + inputs.first + i) * outputs_ + outputs.first) * taps;
        const float* from = read(first, outputs.size() * taps, row);
        for (int64_t o = 0; o < outputs.size(); ++o) {
          for (int64_t t = 0; t < taps; ++t)
            room[o * depth + i * taps + layout_.tap_places[t]] = from[o * taps + t];
        }
      }
      return room;
    }
    const int64_t first = (group * outputs_ + outputs.first) * layout_.depth() + inputs.first * taps;
    if (depth == layout_.depth()) return read(first, outputs.size() * depth, room);
    for (int64_t o = 0; o < outputs.size(); ++o) {
      float* row = room + o * depth;
      const float* from = read(first + o * layout_.depth(), depth, row);
      if (from != row) std::copy_n(from, depth, row);
    }
    return room;
  }

  void pack_vector(const float* from, const float* factors, float* to) const {
    const int64_t across = layout_.taps_across;
    for (int64_t line = 0; line < layout_.taps; line += across) {
      for (int64_t input = 0; input < layout_.inputs; ++input) {
        for (int64_t tap = line; tap < line + across; ++tap) {
          for (int64_t lane = 0; lane < width_; ++lane)
            *to++ = from[lane * layout_.depth() + input * layout_.taps + tap] * factors[lane];
        }
      }
    }
  }

  void pack_panel(const float* from, int64_t columns, Interval inputs, const float* factors, float* panel,
                  float* transposed) const {
    const int64_t depth = inputs.size() * layout_.taps;
    const bool planar = layout_.kind == FilterLayout::Kind::kPlanarPanels;
    const int64_t input_step = (planar ? layout_.taps : 1) * width_;
    const int64_t tap_step = (planar ? 1 : layout_.tap_rows()) * width_;
    float* input_row = panel + inputs.first * input_step;
    int64_t tap = 0;
    for (int64_t first = 0; first < depth; first += kTransposedFloats / width_) {
      const int64_t count = std::min(kTransposedFloats / width_, depth - first);
      pack_columns(from + first, depth, count, columns, transposed, 0);
      for (int64_t k = 0; k < count; ++k) {
        scale_row(transposed + k * width_, factors, input_row + tap * tap_step);
        if (++tap == layout_.taps) {
          tap = 0;
          input_row += input_step;
        }
      }
    }
  }

  void scale_row(const float* __restrict from, const float* __restrict factors, float* __restrict to) const {
    constexpr int64_t kRun = 8;  // a fixed count, which compilers make two vectors of
    int64_t i = 0;
    for (; i + kRun <= width_; i += kRun) {
      for (int64_t j = 0; j < kRun; ++j) to[i + j] = from[i + j] * factors[i + j];
    }
    for (; i < width_; ++i) to[i] = from[i] * factors[i];
  }

  const FilterLayout& layout_;
  bool lanes_;
  int64_t width_ = 0;
  int64_t outputs_ = 0;
  int64_t piece_inputs_ = 0;
  int64_t piece_outputs_ = 0;
  int64_t down_ = 0;
  int64_t across_ = 0;
};

size_t bytes_of(int64_t floats) {
  return static_cast<size_t>(checked_mul(std::max<int64_t>(floats, 1), sizeof(float)));
}

}  // namespace

int64_t FilterLayout::size() const {
  if (depth() == 0 || outputs == 0) return 0;
  if (kind == Kind::kLanes) return round_up(groups * outputs, lane_groups().lanes()) * depth();
  return groups * packed_size(stored_depth(), outputs);
}

FilterPlan::FilterPlan(Preparation& preparation, std::function<FilterLayout(const Shape&)> describe)
    : describe_(std::move(describe)) {
  const std::shared_ptr<const Constant> weights = preparation.constant(1);
  const std::shared_ptr<const Constant> scale = preparation.has(3) ? preparation.constant(3) : nullptr;
  if (weights == nullptr || (preparation.has(3) && scale == nullptr)) return;
  preparation.consume(1);
  if (scale != nullptr) preparation.consume(3);

  packed_ = std::make_shared<Packed>();
  packed_->layout = describe_(weights->shape());
  packed_->memory = preparation.weights().allocate(bytes_of(packed_->layout.size()));
  const Packer packer(packed_->layout);
  preparation.weights().schedule(packer.pieces(), [=, packed = packed_](int64_t piece) {
    const auto buffer = std::make_unique_for_overwrite<float[]>(static_cast<size_t>(packer.buffer_size()));
    const auto read = [&](int64_t first, int64_t count, float* room) -> const float* {
      weights->read(first, count, room);
      if (!all_finite(room, count)) packed->is_finite = false;
      return room;
    };
    const float* factors = scale != nullptr ? scale->tensor().elements<const float>().data() : nullptr;
    if (factors != nullptr && piece == 0 && !all_finite(factors, scale->size())) packed->is_finite = false;
    if (packer.pack(piece, read, factors, static_cast<float*>(packed->memory.get()), buffer.get()))
      packed->has_fractions = true;
  });
}

Filter::Filter(const FilterPlan& plan, Binding& binding)
    : constant_(plan.packed_.get()), has_scale_(binding.has(3)) {
  if (constant_ != nullptr) return;
  layout_ = plan.describe_(binding.in(1).shape);
  packed_ = binding.scratch(bytes_of(layout_.size()));
  buffer_ = binding.worker_scratch(bytes_of(Packer(layout_).buffer_size()));
}

bool Filter::load(const Call& call) const {
  if (constant_ != nullptr) return constant_->has_fractions;
  const Packer packer(layout_);
  const auto read = [&](int64_t first, int64_t /*count*/, float* /*room*/) {
    return call.in<float>(1) + first;
  };
  std::atomic<bool> has_fractions{false};
  call.team.for_each(packer.pieces(), [&](int64_t piece, int worker) {
    if (packer.pack(piece, read, has_scale_ ? call.in<float>(3) : nullptr, call.scratch<float>(packed_),
                    call.worker_scratch<float>(worker, buffer_)))
      has_fractions = true;
  });
  return has_fractions;
}

}  // namespace sardonyx::cpu

#include "cpu/image/transposed.h"

#include <numeric>

#include "cpu/image/direct.h"
#include "cpu/image/stage.h"
#include "cpu/kernels/copy.h"
#include "cpu/kernels/denormals.h"
#include "cpu/product_blocks.h"
#include "ops/conv.h"

namespace sardonyx::cpu {
namespace {

/// The taps of one axis fall into classes, k modulo `period`, each of which serves one phase. They are
/// stored class by class, and backward within a class, which is the order of the inputs that they meet.
struct TapClasses {
  TapClasses(int64_t count, int64_t stride, int64_t dilation)
      : taps(count), period(stride / std::gcd(stride, dilation)) {}

  int64_t size(int64_t tap_class) const { return ceil_div(taps - tap_class, period); }
  /// The taps in the classes before it.
  int64_t before(int64_t tap_class) const {
    return taps / period * tap_class + std::min(taps % period, tap_class);
  }

  int64_t taps;
  int64_t period;
};

/// Finds where the taps of one phase are stored, and one tap among them, axis by axis from the outermost.
struct TapPlace {
  explicit TapPlace(int64_t all_taps) : inner_taps(all_taps) {}

  void enter(const TapClasses& classes, int64_t tap) {
    const int64_t tap_class = tap % classes.period;
    const int64_t size = classes.size(tap_class);
    inner_taps /= classes.taps;
    phase_start += phase_taps * classes.before(tap_class) * inner_taps;
    phase_taps *= size;
    within = within * size + size - 1 - tap / classes.period;
  }

  int64_t inner_taps;
  int64_t phase_start = 0;
  int64_t phase_taps = 1;
  int64_t within = 0;
};

class Transposed {
 public:
  Transposed(Binding& b, const FilterPlan& filter_plan, const EpiloguePlan& plan)
      : whole_(transposed_geometry(b)),
        filter_(filter_plan, b),
        columns_(b.bare_out().dim(-1)),
        epilogue_(plan, b, columns_, {.bias = !b.has(2), .residual = false}),
        has_bias_(b.has(2)),
        direct_(b, largest_phase(), filter_.layout()),
        blocks_(product_sizes(), b.threads(), false),
        block_(b, blocks_.most_rows() * filter_.layout().outputs),
        sources_(b, largest_phase().most_sources()) {
    b.report("transposed", 2.0 * static_cast<double>(b.in(0).size) *
                               static_cast<double>(b.in(1).size_between(1, b.in(1).rank())));
  }

  void operator()(const Call& call) const {
    filter_.load(call);
    // Neighbouring tasks are the phases of one block, which share their input and their output's pages.
    const int64_t phases = phase_count();
    call.team.for_each(blocks_.count() * phases, [&](int64_t task, int worker) {
      run_block(call, worker, task % phases, blocks_.product(task / phases), blocks_[task / phases]);
    });
    finish_blocks(call, epilogue_, whole_.output_pixels(), columns_);
    epilogue_.after_all(call);
  }

 private:
  static constexpr int64_t kLongLine = 48;

  static int64_t phases_on(const Axis& axis) { return std::min(axis.stride, axis.output); }

  bool is_depthwise() const { return filter_.layout().kind == FilterLayout::Kind::kLanes; }

  int64_t phase_count() const {
    int64_t count = 1;
    for (const Axis& axis : whole_.axes) count *= phases_on(axis);
    return count;
  }

  Geometry largest_phase() const {
    Geometry g = whole_;
    for (Axis& axis : g.axes) {
      const bool tiles = axis.taps == axis.stride && axis.dilation == 1 && axis.before == 0 &&
                         axis.after == 0 && axis.output == axis.input * axis.stride;
      axis.output = ceil_div(axis.output, axis.stride);
      axis.taps = TapClasses(axis.taps, axis.stride, axis.dilation).size(0);
      axis.dilation /= std::gcd(axis.stride, axis.dilation);
      axis.stride = 1;
      axis.before = tiles ? 0 : 1;  // so that it is pointwise only if every phase is
    }
    return g;
  }

  ProductBlocks::Sizes product_sizes() const {
    const Geometry g = largest_phase();
    const FilterLayout& layout = filter_.layout();
    if (is_depthwise()) return {1, g.output_pixels(), 1, g.taps() * columns_};
    return {layout.groups, g.output_pixels(), layout.outputs, g.taps() * layout.inputs};
  }

  struct Phase {
    Geometry geometry;
    int64_t first_tap;
    SmallVector<int64_t, 3> offsets;  // of its first output on each axis
  };

  Phase phase_at(int64_t index) const {
    Phase phase{whole_};
    TapPlace place(whole_.taps());
    for (Axis& axis : phase.geometry.axes) {
      const int64_t offset = index % phases_on(axis);
      index /= phases_on(axis);
      phase.offsets.push_back(offset);
      const TapClasses classes(axis.taps, axis.stride, axis.dilation);
      const int64_t candidates = std::min(classes.period, axis.taps);
      int64_t tap = 0;
      while (tap < candidates && (offset + axis.before - tap * axis.dilation) % axis.stride != 0) ++tap;
      const int64_t taps = tap < candidates ? classes.size(tap) : 0;
      if (taps > 0) place.enter(classes, tap);
      const int64_t last_tap = tap + (taps - 1) * classes.period;
      axis = {.input = axis.input,
              .output = ceil_div(axis.output - offset, axis.stride),
              .taps = taps,
              .dilation = axis.dilation / (axis.stride / classes.period),
              .before = (last_tap * axis.dilation - offset - axis.before) / axis.stride};
    }
    phase.first_tap = place.phase_start;
    return phase;
  }

  /// The output pixel at which a phase's line starts.
  int64_t line_start(const Phase& phase, int64_t line) const {
    int64_t pixel = phase.offsets.back();
    int64_t step = whole_.x().output;
    for (size_t i = whole_.axes.size() - 1; i-- > 0; step *= whole_.axes[i].output) {
      pixel += (line % phase.geometry.axes[i].output * whole_.axes[i].stride + phase.offsets[i]) * step;
      line /= phase.geometry.axes[i].output;
    }
    return pixel + line * step;
  }

  void run_block(const Call& call, int worker, int64_t phase_index, int64_t group, const Block& block) const {
    const Phase phase = phase_at(phase_index);
    const Interval pixels =
        Interval{block.row, block.row + block.rows}.within({0, phase.geometry.output_pixels()});
    if (pixels.size() == 0) return;
    Finish finish = epilogue_.finish(call);
    if (has_bias_) finish.bias = call.in<float>(2);
    if (is_depthwise()) return run_depthwise(call, worker, phase, pixels, finish);
    const FilterLayout& layout = filter_.layout();
    const int64_t column = group * layout.outputs + block.column;
    const Panels weights =
        layout.panels(filter_.data(call), group).from(phase.first_tap * layout.inputs, block.column);
    const auto multiply = [&](Interval some, float* out, int64_t out_stride) {
      direct_(call, worker,
              {.geometry = phase.geometry,
               .input = whole_.whole(call.in(0)),
               .pixels = some,
               .group = group,
               .columns = block.columns,
               .weights = weights,
               .out = out,
               .finish = finish.from(0, column),
               .out_stride = out_stride,
               .finite_weights = filter_.is_known_finite()});
    };
    const int64_t stride = std::min(whole_.x().stride, whole_.x().output);
    const auto target = [&](int64_t line, int64_t output) {
      return epilogue_.sums(call) + (line_start(phase, line) + output * stride) * columns_ + column;
    };
    // A phase's pixels lie evenly spaced only within a line. Short lines are made together, and then moved.
    if (phase.geometry.x().output >= kLongLine) {
      return phase.geometry.for_each_line(pixels, [&](int64_t line, Interval outputs, int64_t done) {
        multiply({pixels.first + done, pixels.first + done + outputs.size()}, target(line, outputs.first),
                 stride * columns_);
      });
    }
    multiply(pixels, block_(call, worker), block.columns);
    constexpr int64_t kFloat = sizeof(float);
    CopyBlock copy{.width = block.columns * kFloat,
                   .columns = {pixels.size(), block.columns * kFloat, stride * columns_ * kFloat}};
    const BlockCopier copier = block_copier(copy);
    phase.geometry.for_each_line(pixels, [&](int64_t line, Interval outputs, int64_t done) {
      copy.columns.size = outputs.size();
      copier(copy, reinterpret_cast<const std::byte*>(block_(call, worker) + done * block.columns),
             reinterpret_cast<std::byte*>(target(line, outputs.first)));
    });
  }

  void run_depthwise(const Call& call, int worker, const Phase& phase, Interval pixels,
                     const Finish& finish) const {
    const FlushDenormals flush;
    const LaneGroups groups = filter_.layout().lane_groups();
    const int64_t stride = std::min(whole_.x().stride, whole_.x().output);
    phase.geometry.for_each_line(pixels, [&](int64_t line, Interval outputs, int64_t /*done*/) {
      depthwise({.groups = groups,
                 .x = phase.geometry.x(),
                 .stored_taps = whole_.taps(),
                 .weights = filter_.data(call) + phase.first_tap * groups.lanes(),
                 .sources = phase.geometry.sources(line, whole_.whole(call.in(0)), sources_(call, worker)),
                 .held = {0, columns_},
                 .outputs = outputs,
                 .channels = {0, columns_},
                 .out = epilogue_.sums(call) + (line_start(phase, line) + outputs.first * stride) * columns_,
                 .out_stride = stride * columns_,
                 .finish = finish});
    });
  }

  Geometry whole_;
  Filter filter_;
  int64_t columns_;
  Epilogue epilogue_;
  bool has_bias_;
  Direct direct_;
  ProductBlocks blocks_;
  WorkerArray<float> block_;
  WorkerArray<SourceLine> sources_;
};

}  // namespace

FilterLayout transposed_layout(const ConvTranspose& op, const Shape& weights) {
  FilterLayout layout{.groups = op.groups,
                      .inputs = weights[0] / op.groups,
                      .outputs = weights[1],
                      .taps = element_count(std::span(weights).subspan(2))};
  if (layout.groups > 1 && layout.inputs == 1 && layout.outputs == 1)
    layout.kind = FilterLayout::Kind::kLanes;
  for (int64_t tap = 0; layout.size() > 0 && tap < layout.taps; ++tap) {
    TapPlace place(layout.taps);
    for (int i = 0; i < op.window.rank(); ++i) {
      const int64_t taps = weights[i + 2];
      place.enter({taps, op.window.strides[i], op.window.dilations[i]},
                  tap / (place.inner_taps / taps) % taps);
    }
    layout.tap_places.push_back(place.phase_start + place.within);
  }
  return layout;
}

Geometry transposed_geometry(const Binding& b) {
  const auto& op = b.attrs<ConvTranspose>();
  Geometry g{.batch = b.in(0).dim(0), .channels = b.in(0).dim(-1)};
  for (int i = 0; i < op.window.rank(); ++i) {
    const int64_t input = b.in(0).dim(i + 1);
    const int64_t taps = b.in(1).dim(i + 2);
    const auto [before, after, output] = spread(op, i, input, taps);
    g.axes.push_back({input, output.value(), taps, op.window.strides[i], op.window.dilations[i],
                      before.value(), after.value()});
  }
  return g;
}

Kernel prepare_transposed(Preparation& p) {
  const FilterPlan filter(
      p, [op = p.attrs<ConvTranspose>()](const Shape& weights) { return transposed_layout(op, weights); });
  return {
      .bind = [filter, plan = EpiloguePlan(p)](Binding& b) -> Step { return Transposed(b, filter, plan); }};
}

}  // namespace sardonyx::cpu

#include "ops/conv.h"

#include "cpu/image/direct.h"
#include "cpu/image/plain.h"
#include "cpu/image/stage.h"
#include "cpu/image/transposed.h"
#include "cpu/image/winograd.h"
#include "cpu/kernels/denormals.h"
#include "cpu/product_blocks.h"
#include "runtime/backend.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

std::span<const int64_t> taps_of(const Shape& weights) { return std::span(weights).subspan(2); }

FilterLayout layout_of(const Conv& conv, const Shape& weights, bool planar) {
  const int64_t groups = conv.groups;
  FilterLayout layout{.groups = groups,
                      .inputs = weights[1],
                      .outputs = weights[0] / groups,
                      .taps = element_count(taps_of(weights)),
                      .taps_across = weights.back()};
  // Seven rows spread nine taps evenly over 4 KB.
  if (groups == 1 && layout.taps == 9 && conv.window.strides.back() == 1 && layout.inputs >= 256)
    layout.spare_rows = 7;
  if (planar) layout.kind = FilterLayout::Kind::kPlanarPanels;
  if (layout.lane_groups().suit_depthwise()) layout.kind = FilterLayout::Kind::kLanes;
  return layout;
}

/// A ConvTranspose of stride 1 is a Conv with its taps reversed, as they are packed.
Geometry geometry_of(const Binding& b) {
  if (const auto* conv = b.operation().op.as<Conv>())
    return Geometry::of(conv->window, b.in(0).shape, taps_of(b.in(1).shape));
  Geometry geometry = transposed_geometry(b);
  for (Axis& axis : geometry.axes) axis.before = axis.reach() - 1 - axis.before;
  return geometry;
}

/// Skipping zeros is quickest on eight vectors at a time, so blocks are cut there if the work stays even.
int64_t column_unit(const Geometry& geometry, const FilterLayout& layout, int threads) {
  const int64_t unit = 8 * vector_width();
  const bool has_rows = geometry.output_pixels() >= 8 * kTileRows * threads;
  return layout.outputs % (has_rows ? unit : unit * threads) == 0 ? unit : 0;
}

/// Whether the epilogue is all in the Finish, and has a residual of the output's size.
bool only_adds_residual(const Binding& b) {
  const Chain& chain = b.operation().epilogue;
  if (chain.input_count != 2 || chain.instructions.size() > 2 ||
      b.in(b.own_input_count()).shape != b.bare_out().shape)
    return false;
  const Chain::Instruction& add = chain.instructions.front();
  const Chain::Instruction& last = chain.instructions.back();
  return add.op.fn == Math::kAdd && add.operands[0] + add.operands[1] == 1 && b.bare_out().dim(-1) > 1 &&
         (&last == &add || (last.op.fn == Math::kClamp && last.operands[0] == 2));
}

/// What the two ways to convolve share.
class ConvStage : public Stage {
 public:
  ConvStage(Binding& b, Geometry geometry, Filter filter, const EpiloguePlan& plan)
      : Stage(std::move(geometry)),
        filter_(std::move(filter)),
        columns_(b.bare_out().dim(-1)),
        epilogue_(plan, b, columns_, {.bias = !b.has(2)}),
        has_bias_(b.has(2)),
        flops_(2 * static_cast<double>(b.bare_out().size) * static_cast<double>(filter_.layout().depth())) {}

 protected:
  Lines whole_input(const Call& call) const { return geometry().whole(call.in(0)); }
  Place place_of(const Call& call, const Block& block) const {
    return {epilogue_.sums(call) + block.row * columns_ + block.column, columns_};
  }
  Finish finish(const Call& call) const {
    Finish finish = epilogue_.finish(call);
    if (has_bias_) finish.bias = call.in<float>(2);
    return finish;
  }

  Filter filter_;
  int64_t columns_;
  Epilogue epilogue_;
  bool has_bias_;
  double flops_;
};

class DenseStage final : public ConvStage {
 public:
  DenseStage(Binding& b, Geometry window, Filter filter, const EpiloguePlan& plan, Conv::Precision precision)
      : ConvStage(b, std::move(window), std::move(filter), plan),
        direct_(b, geometry(), filter_.layout()),
        blocks_({filter_.layout().groups, geometry().output_pixels(), filter_.layout().outputs,
                 filter_.layout().depth()},
                b.threads(), false, false, column_unit(geometry(), filter_.layout(), b.threads())) {
    if (precision != Conv::Precision::kExact)
      winograd_ =
          Winograd::if_quicker(b, geometry(), filter_.layout(), precision == Conv::Precision::kCoarse);
    if (direct_.may_overwrite_residual() && only_adds_residual(b)) b.may_overwrite(0, b.own_input_count());
    b.report(winograd_ ? winograd_->name() : direct_.name(), flops_);
  }

  void run(const Call& call) const override {
    // Sums of integers are exact when they are direct, and models count on that.
    const bool has_fractions = filter_.load(call);
    if (winograd_ && has_fractions) {
      run_winograd(call);
    } else {
      const Lines input = whole_input(call);
      blocks_.for_each(call.team, [&](int64_t index, int worker) {
        Block block = blocks_[index];
        block.column += blocks_.product(index) * filter_.layout().outputs;
        compute(call, worker, input, block, place_of(call, block));
      });
    }
    epilogue_.after_all(call);
  }

  void compute(const Call& call, int worker, const Lines& input, const Block& block,
               const Place& place) const override {
    multiply(call, worker, input, block, place);
    epilogue_.after_block_at(call, block, place.row(0), place.stride);
  }

 private:
  void multiply(const Call& call, int worker, const Lines& input, const Block& block,
                const Place& place) const {
    const FilterLayout& layout = filter_.layout();
    const int64_t group = layout.groups == 1 ? 0 : block.column / layout.outputs;
    direct_(
        call, worker,
        {.geometry = geometry(),
         .input = input,
         .pixels = {block.row, block.row + block.rows},
         .group = group,
         .columns = block.columns,
         .weights = layout.panels(filter_.data(call), group).from(0, block.column - group * layout.outputs),
         .out = place.row(0),
         .finish = finish(call).from(block.row, block.column),
         .out_stride = place.stride,
         .finite_weights = filter_.is_known_finite()});
  }

  void run_winograd(const Call& call) const {
    winograd_->run(call, filter_.data(call), epilogue_.sums(call), finish(call),
                   [&](const Block& block, int worker) {
                     multiply(call, worker, whole_input(call), block, place_of(call, block));
                   });
    finish_blocks(call, epilogue_, geometry().output_pixels(), columns_);
  }

  Direct direct_;
  ProductBlocks blocks_;
  std::optional<Winograd> winograd_;
};

class DepthwiseStage final : public ConvStage {
 public:
  DepthwiseStage(Binding& b, Geometry window, Filter filter, const EpiloguePlan& plan)
      : ConvStage(b, std::move(window), std::move(filter), plan), sources_(b, geometry().most_sources()) {
    const int64_t width = std::max<int64_t>(geometry().x().output, 1);
    const int64_t work = b.bare_out().size / kTaskWork * (filter_.layout().depth() + 8) + 1;
    const int64_t tasks = std::min<int64_t>(work, b.threads() == 1 ? 1 : 4 * b.threads());
    unit_ = width > kLongLine ? kLongLine / 4 : width;
    row_parts_ = std::clamp<int64_t>(ceil_div(geometry().output_pixels(), unit_), 1, tasks);
    column_parts_ =
        std::clamp<int64_t>(tasks / row_parts_, 1, std::max<int64_t>(1, columns_ / panel_width()));
    b.report("depthwise", flops_);
  }

  void run(const Call& call) const override {
    filter_.load(call);
    call.team.for_each(row_parts_ * column_parts_, [&](int64_t task, int worker) {
      const Interval rows = share_of(geometry().output_pixels(), unit_, task / column_parts_, row_parts_);
      const Interval columns = channel_share(columns_, task % column_parts_, column_parts_);
      const Block block{rows.first, rows.size(), columns.first, columns.size()};
      compute(call, worker, whole_input(call), block, place_of(call, block));
    });
    epilogue_.after_all(call);
  }

  void compute(const Call& call, int worker, const Lines& input, const Block& block,
               const Place& place) const override {
    const FlushDenormals flush;
    const Geometry& g = geometry();
    const Finish whole = finish(call);
    DepthwiseLine job{.groups = filter_.layout().lane_groups(),
                      .x = g.x(),
                      .stored_taps = g.taps(),
                      .weights = filter_.data(call),
                      .held = input.channels,
                      .channels = {block.column, block.column + block.columns},
                      .out_stride = place.stride};
    g.for_each_line({block.row, block.row + block.rows}, [&](int64_t line, Interval outputs, int64_t done) {
      job.sources = g.sources(line, input, sources_(call, worker));
      for (int64_t first = outputs.first; first < outputs.last; first += kLongLine) {
        const int64_t row = done + first - outputs.first;
        job.outputs = {first, std::min(first + kLongLine, outputs.last)};
        job.out = place.row(row);
        job.finish = whole.from(block.row + row, block.column);
        depthwise(job);
        epilogue_.after_block_at(call, {block.row + row, job.outputs.size(), block.column, block.columns},
                                 job.out, place.stride);
      }
    });
  }

 private:
  static constexpr int64_t kLongLine = 224;
  static constexpr int64_t kTaskWork = 4 * 1024;

  WorkerArray<SourceLine> sources_;
  int64_t unit_;
  int64_t row_parts_;
  int64_t column_parts_;
};

Kernel prepare_conv(Preparation& p) {
  if (p.in(0).dtype == DType::kFloat64) return {.bind = bind_double_conv};
  return {.bind = [bind = prepare_conv_stage(p)](Binding& b) { return step_of(bind(b)); }};
}

Kernel prepare_any_transposed(Preparation& p) {
  const Window& window = p.attrs<ConvTranspose>().window;
  const bool has_phases = window.strides != Window::plain(window.rank()).strides;
  return has_phases && p.in(0).dtype == DType::kFloat32 ? prepare_transposed(p) : prepare_conv(p);
}

bool is_float32(const Node& node) { return node.input(0)->type.dtype == DType::kFloat32; }

}  // namespace

bool takes_planar(const Shape& weights, const Window& window, int64_t groups) {
  const Axis x{.taps = weights.back(), .stride = window.strides.back(), .dilation = window.dilations.back()};
  return groups == 1 && weights[1] <= 4 && Direct::fits_patches(x, 1);
}

BindStage prepare_conv_stage(Preparation& p, bool planar) {
  const Op& op = p.operation().op;
  const FilterPlan filter_plan(p, [=](const Shape& weights) {
    return op.is<Conv>() ? layout_of(op.attrs<Conv>(), weights, planar)
                         : transposed_layout(op.attrs<ConvTranspose>(), weights);
  });
  Conv::Precision precision = op.is<Conv>() ? op.attrs<Conv>().precision : Conv::Precision::kClose;
  if (planar || !p.target().optimize) precision = Conv::Precision::kExact;
  return [=, plan = EpiloguePlan(p)](Binding& b) -> std::shared_ptr<const Stage> {
    Geometry geometry = geometry_of(b);
    Filter filter(filter_plan, b);
    if (filter.layout().kind == FilterLayout::Kind::kLanes)
      return std::make_shared<const DepthwiseStage>(b, std::move(geometry), std::move(filter), plan);
    return std::make_shared<const DenseStage>(b, std::move(geometry), std::move(filter), plan, precision);
  };
}

KernelTable conv_kernels() {
  return {KernelEntry(Conv::def, prepare_conv).with_epilogue(is_float32),
          KernelEntry(ConvTranspose::def, prepare_any_transposed).with_epilogue(is_float32)};
}

}  // namespace sardonyx::cpu

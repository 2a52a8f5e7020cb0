#include "cpu/image/conv_chain.h"

#include <array>
#include <limits>

#include "cpu/image/stage.h"
#include "cpu/kernels/blend.h"
#include "cpu/kernels/denormals.h"
#include "ops/conv.h"
#include "ops/pool.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

constexpr size_t kMostLinks = 3;
constexpr int64_t kFloat = sizeof(float);
// A band is at least this many times as high as the lines that it makes twice.
constexpr int64_t kBandOverOverlap = 12;
// A pointwise link needs this many pixels at once to reuse its weights.
constexpr int64_t kFewestPixels = 48;
constexpr int64_t kStepPixels = 108;
// The rings share the L2 cache with the weights and the output.
constexpr int64_t kRingBytes = 160 * 1024;

/// A link with its shapes known. Its stage sees a Call of its own.
struct BoundLink {
  std::shared_ptr<const Stage> stage;
  int64_t channels = 0;  // of its output
  size_t first_input = 0;
  size_t input_count = 0;
  size_t scratch = 0;
  size_t worker_scratch = 0;
  bool slices = false;  // it is depthwise
  int64_t ring_lines = 0;
  WorkerArray<float> ring;  // of its output

  const Geometry& geometry() const { return stage->geometry(); }
  const Axis& y() const { return geometry().axes[0]; }
  int64_t width() const { return geometry().x().output; }

  /// The input lines that some output lines of one image read.
  Interval sources(Interval lines) const {
    const int64_t image = lines.first / y().output;
    const int64_t top = lines.first - image * y().output;
    const Interval rows =
        Interval{y().start(top), y().start(top + lines.size() - 1) + y().reach()}.within({0, y().input});
    return {image * y().input + rows.first, image * y().input + rows.last};
  }
};

class LinkCall {
 public:
  LinkCall(const Call& whole, const BoundLink& link, void* image)
      : inputs_(std::span(whole.inputs + link.first_input, link.input_count)), call_(whole) {
    inputs_[0] = image;
    call_.inputs = inputs_.data();
    call_.shared_scratch += link.scratch;
    call_.workers_scratch += link.worker_scratch;
  }
  LinkCall(const LinkCall&) = delete;
  LinkCall& operator=(const LinkCall&) = delete;

  const Call& operator*() const { return call_; }

 private:
  SmallVector<void*, 12> inputs_;
  Call call_;
};

Operand bare_output(const Op& op, const Operand& image, const Operand* weights) {
  const auto* pool = op.as<Pool>();
  const Geometry g = pool != nullptr ? Geometry::of(pool->window, image.shape, pool->taps)
                                     : Geometry::of(op.attrs<Conv>().window, image.shape,
                                                    std::span(weights->shape).subspan(2));
  const Shape shape{g.batch, g.axes[0].output, g.x().output, pool != nullptr ? g.channels : weights->dim(0)};
  return {DType::kFloat32, shape, element_count(shape)};
}

class ChainStep {
 public:
  ChainStep(Binding& b, std::span<const BindStage> binders) {
    const auto& chain = b.attrs<ConvChain>();
    Operand image = b.in(0);
    if (chain.planar) std::rotate(image.shape.begin() + 1, image.shape.begin() + 2, image.shape.end());
    double flops = 0;
    for (size_t i = 0; i < binders.size(); ++i) image = bind_link(b, i, binders[i], image, flops);
    if (chain.gated) gates_ = b.input_count() - 1;
    share_out(b.threads());
    reserve_rings(b);
    const BoundLink& last = links_[fused_ - 1];
    if (fused_ < count_)
      between_ = b.scratch(static_cast<size_t>(last.geometry().output_pixels() * last.channels * kFloat));
    if (chain.means) {
      line_sums_ = b.scratch(static_cast<size_t>(last.geometry().output_lines() * last.channels * kFloat));
      addends_ = {b, std::max(last.width(), last.y().output)};
    }
    b.report(slices_ > 1 ? "chain in slices" : "chain in bands", flops);
  }

  void operator()(const Call& call) const {
    float* out = fused_ < count_ ? call.scratch<float>(between_) : call.out<float>(0);
    call.team.for_each(bands_ * slices_, [&](int64_t task, int worker) {
      const BoundLink& last = links_[fused_ - 1];
      const Interval lines = share_of(last.geometry().output_lines(), 1, task / slices_, bands_);
      run_band(call, worker, lines, channel_share(last.channels, task % slices_, slices_), out);
    });
    if (fused_ < count_) links_[fused_].stage->run(*LinkCall(call, links_[fused_], out));
    if (line_sums_) finish_means(call);
  }

 private:
  /// One thread's progress down a band.
  struct Band {
    const Call& call;
    int worker;
    Interval channels;  // if the channels are sliced
    std::array<Lines, kMostLinks> inputs{};
    std::array<int64_t, kMostLinks> made{};  // each ring's next line
  };

  Operand bind_link(Binding& b, size_t index, const BindStage& binder, const Operand& image, double& flops) {
    const auto& chain = b.attrs<ConvChain>();
    const auto& [operation, input_count] = chain.links[index];
    SmallVector<const Operand*, 12> inputs = {&image};
    for (size_t i = 1; i < input_count; ++i) inputs.push_back(&b.in(chain.input_of(index, i)));
    Operand result = bare_output(operation.op, image, input_count > 1 ? inputs[1] : nullptr);
    const Operand* outputs[] = {&result};
    Binding own(operation, inputs, outputs, result, b.threads());
    require(result.size > 0, "a window leaves nothing of the input {}", image.shape);
    BoundLink& link = links_[count_++];
    link = {binder(own), result.dim(-1), chain.input_of(index, 0), input_count};
    link.scratch = b.scratch(own.scratch_bytes());
    link.worker_scratch = b.worker_scratch(own.worker_scratch_bytes());
    link.slices = input_count > 1 && is_depthwise(operation.op, inputs[1]->shape);
    flops += own.flops();
    return result;
  }

  /// Decides how many links run depth-first, and in how many bands and slices.
  void share_out(int64_t threads) {
    const BoundLink& window = links_[count_ > 1 && !links_[0].slices ? 1 : 0];
    const Geometry& g = window.geometry();
    const int64_t overlap =
        &window == links_.data() ? 0 : std::max<int64_t>(0, window.y().reach() - window.y().stride);
    // Each cut inside an image makes `overlap` lines twice, which its two sides share.
    const int64_t lowest = std::max(ceil_div(overlap * kBandOverOverlap, 2 * window.y().stride),
                                    ceil_div(kFewestPixels, window.width()));
    const int64_t most_bands = std::max(g.output_lines() / lowest, g.batch);
    const bool ends_pointwise = &window != &links_[count_ - 1];
    fused_ = ends_pointwise && most_bands < threads ? count_ - 1 : count_;

    bands_ =
        most_bands >= threads ? threads * std::clamp<int64_t>(most_bands / threads / 8, 1, 4) : most_bands;
    if (!links_[fused_ - 1].slices) {
      bands_ = std::min(std::max(bands_, threads), g.output_lines());
      return;
    }
    while (bands_ < threads && threads % bands_ != 0) --bands_;
    const int64_t height = std::min(
        window.y().input,
        std::max(window.y().reach(), ceil_div(kStepPixels, std::max<int64_t>(1, g.x().input))) + overlap);
    const int64_t for_cache = ceil_div(height * g.line_size() * kFloat, kRingBytes);
    slices_ = std::clamp<int64_t>(round_up(for_cache, ceil_div(threads, bands_)), 1,
                                  std::max<int64_t>(1, window.channels / panel_width()));
    if (bands_ * slices_ < threads) bands_ = std::min(ceil_div(threads, slices_), g.output_lines());
  }

  int64_t widest_slice(const BoundLink& link) const {
    if (slices_ == 1) return link.channels;
    const int64_t width = panel_width();
    return ceil_div(link.channels / width, slices_) * width + link.channels % width;
  }

  void reserve_rings(Binding& b) {
    const BoundLink& last = links_[fused_ - 1];
    const int64_t band = std::min(last.y().output, ceil_div(last.geometry().output_lines(), bands_));
    step_ = std::clamp<int64_t>(2 * kStepPixels / last.width(), 1, band);
    while (step_ > 1 && size_rings() > kRingBytes && (step_ - 1) * last.width() >= kFewestPixels) --step_;
    step_ = ceil_div(band, ceil_div(band, step_));
    size_rings();
    for (size_t i = 0; i + 1 < fused_; ++i)
      links_[i].ring = {b, links_[i].ring_lines * links_[i].width() * widest_slice(links_[i])};
  }

  /// Returns their bytes.
  int64_t size_rings() {
    int64_t lines = step_;
    int64_t bytes = 0;
    for (size_t i = fused_ - 1; i-- > 0;) {
      const Axis& y = links_[i + 1].y();
      lines = links_[i].ring_lines = std::clamp<int64_t>(y.input, 1, (lines - 1) * y.stride + y.reach());
      bytes += lines * links_[i].width() * widest_slice(links_[i]) * kFloat;
    }
    return bytes;
  }

  Interval channels_of(const Band& band, const BoundLink& link) const {
    return slices_ > 1 ? band.channels : Interval{0, link.channels};
  }

  void run_band(const Call& call, int worker, Interval lines, Interval channels, float* out) const {
    const FlushDenormals flush;
    Band band{call, worker, channels};
    band.inputs[0] = links_[0].geometry().whole(call.in(0));
    if (gates_) band.inputs[0].gates = call.in<float>(*gates_);
    for (size_t i = 0; i + 1 < fused_; ++i) {
      const Interval held = channels_of(band, links_[i]);
      band.inputs[i + 1] = {reinterpret_cast<const std::byte*>(links_[i].ring(call, worker)),
                            links_[i].width() * held.size() * kFloat, held, links_[i].ring_lines};
    }
    const BoundLink& last = links_[fused_ - 1];
    for (int64_t line = lines.first; line < lines.last;) {
      const Interval some{line, std::min({line + step_, lines.last, round_up(line + 1, last.y().output)})};
      const Place place{out + line * last.width() * last.channels + channels.first, last.channels};
      make(band, fused_ - 1, some, place);
      if (line_sums_) sum_lines(band, some, place);
      line = some.last;
    }
  }

  /// Makes some lines of one image of a link, after those that they need of the link before.
  void make(Band& band, size_t index, Interval lines, const Place& place) const {
    const BoundLink& link = links_[index];

    if (index > 0) fill_ring(band, index - 1, link.sources(lines));
    const Interval channels = channels_of(band, link);
    link.stage->compute(
        *LinkCall(band.call, link, band.call.inputs[0]), band.worker, band.inputs[index],
        {lines.first * link.width(), lines.size() * link.width(), channels.first, channels.size()}, place);
  }

  void fill_ring(Band& band, size_t index, Interval needed) const {
    Lines& ring = band.inputs[index + 1];
    int64_t& next = band.made[index];
    // When it holds nothing of use, it starts over, so that a pointwise link finds its lines in one piece.
    if (next <= needed.first) next = ring.first = needed.first;
    while (next < needed.last) {
      const int64_t slot = (next - ring.first) % ring.ring;
      const Interval lines{next, std::min(needed.last, next + ring.ring - slot)};
      float* to = links_[index].ring(band.call, band.worker) + slot * ring.line_bytes / kFloat;
      make(band, index, lines, {to, ring.channels.size()});
      next = lines.last;
    }
  }

  /// Adds up `count` runs of floats that lie `stride` apart.
  void add_up(const Call& call, int worker, const Place& from, int64_t count, int64_t width, double divisor,
              float* to) const {
    const void** addends = addends_(call, worker);
    for (int64_t i = 0; i < count; ++i) addends[i] = from.row(i);
    blend({.kind = Blend::Kind::kSum,
           .sources = {addends, static_cast<size_t>(count)},
           .divisor = divisor,
           .width = width,
           .out = to});
  }

  // The means go line by line, so that their order does not depend on the bands.
  void sum_lines(const Band& band, Interval lines, const Place& place) const {
    const BoundLink& last = links_[fused_ - 1];
    for (int64_t i = 0; i < lines.size(); ++i) {
      add_up(band.call, band.worker, {place.row(i * last.width()), place.stride}, last.width(),
             band.channels.size(), 1,
             band.call.scratch<float>(*line_sums_) + (lines.first + i) * last.channels + band.channels.first);
    }
  }

  void finish_means(const Call& call) const {
    const BoundLink& last = links_[fused_ - 1];
    const int64_t height = last.y().output;
    const int64_t grain = ceil_div(int64_t{32} * 1024, height * last.channels);
    call.team.for_ranges(last.geometry().batch, grain, [&](int64_t first, int64_t end, int worker) {
      for (int64_t image = first; image < end; ++image) {
        add_up(call, worker,
               {call.scratch<float>(*line_sums_) + image * height * last.channels, last.channels}, height,
               last.channels, static_cast<double>(height * last.width()),
               call.out<float>(1) + image * last.channels);
      }
    });
  }

  std::array<BoundLink, kMostLinks> links_;
  size_t count_ = 0;
  size_t fused_ = 0;
  int64_t bands_ = 1;
  int64_t slices_ = 1;
  int64_t step_ = 1;  // the lines of the last fused link that are made at once
  size_t between_ = 0;
  std::optional<size_t> gates_;  // which input
  std::optional<size_t> line_sums_;
  WorkerArray<const void*> addends_;
};

BindStage prepare_link(Preparation& p, size_t index) {
  const auto& chain = p.attrs<ConvChain>();
  const auto& [operation, input_count] = chain.links[index];
  if (operation.op.is<Pool>()) return bind_pool_stage;
  std::vector<Facts> facts(input_count);
  std::vector<const Facts*> inputs = {facts.data()};
  for (size_t i = 1; i < input_count; ++i) {
    const size_t own = chain.input_of(index, i);
    if (p.has(own)) facts[i] = {.type = p.in(own), .constant = p.constant(own)};
    inputs.push_back(p.has(own) ? &facts[i] : nullptr);
  }
  Preparation link(operation, inputs, p.target(), p.weights());
  BindStage binder = prepare_conv_stage(link, index == 0 && chain.planar);
  for (size_t i = 1; i < input_count; ++i) {
    if (link.consumed(i)) p.consume(chain.input_of(index, i));
  }
  return binder;
}

Kernel prepare_chain(Preparation& p) {
  std::vector<BindStage> binders;
  for (size_t i = 0; i < p.attrs<ConvChain>().links.size(); ++i) binders.push_back(prepare_link(p, i));
  return {.bind = [binders = std::move(binders)](Binding& b) -> Step {
    if (b.out(0).size > 0) return ChainStep(b, binders);
    // Only the means have elements, and they are of nothing.
    return [count = b.out(1).size](const Call& call) {
      std::fill_n(call.out<float>(1), count, std::numeric_limits<float>::quiet_NaN());
    };
  }};
}

}  // namespace

KernelTable conv_chain_kernels() { return {{ConvChain::def, prepare_chain}}; }

}  // namespace sardonyx::cpu

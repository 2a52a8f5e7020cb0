#include "cpu/image/winograd.h"

#include <utility>

#include "cpu/kernels/denormals.h"

namespace sardonyx::cpu {
namespace {

// Each block transforms the weights anew, so it should be large, but its sums must stay in the L2 cache.
constexpr int64_t kSumFloats = 56 * 1024;
// With fewer tiles than this for each thread, threads share blocks and split their panels.
constexpr int64_t kFewestTiles = 24;

int64_t most_tiles(const WinogradScheme& scheme) {
  return std::clamp(kSumFloats / (scheme.points * panel_width()), 4 * kTileRows, 16 * kTileRows);
}

/// In vector multiply-adds, of which a core does two in a cycle. The factors are measured.
double cost_of(const WinogradScheme& scheme, const TiledImage& image, int64_t tiles) {
  constexpr double kPerWeight = 3.5;
  constexpr double kPerInput = 7;
  constexpr double kPerOutput = 6;
  // The transforms wait for memory, which a direct product does not.
  constexpr double kPerPixel = 12;
  const auto vectors = [](int64_t channels, int64_t unit) {
    const int64_t whole = round_up(channels, unit) / vector_width();
    return static_cast<double>(whole);
  };
  const auto count = static_cast<double>(tiles);
  const auto blocks = static_cast<double>(ceil_div(tiles, most_tiles(scheme)));
  const double outputs = vectors(image.outputs, panel_width() / 2);
  const double products =
      static_cast<double>(image.inputs + 4) * outputs * (std::max(count, 4.0) + kPerWeight * blocks);
  const double inputs = vectors(image.inputs, vector_width());
  return static_cast<double>(scheme.points) *
             (products + count * (kPerInput * inputs + kPerOutput * outputs)) +
         count * static_cast<double>(scheme.outputs[0] * scheme.outputs[1]) * kPerPixel * (inputs + outputs);
}

}  // namespace

struct Winograd::Operands {
  const Call& call;
  const float* weights;
  float* out;
  const Finish& finish;
  Fallback directly;
};

std::optional<Winograd> Winograd::if_quicker(Binding& b, const Geometry& g, const FilterLayout& layout,
                                             bool may_be_coarse) {
  const Axis down = g.axes.size() == 2 ? g.axes[0] : Axis();
  if (g.axes.size() > 2 || layout.groups != 1 || layout.inputs < 8 || layout.inputs > kZeroCount ||
      layout.taps == 1)
    return {};
  double least = 0.9 * static_cast<double>(g.output_pixels()) * static_cast<double>(layout.depth()) *
                 static_cast<double>(ceil_div(layout.outputs, vector_width()));
  const WinogradScheme* best = nullptr;
  const auto tiled = [&](const WinogradScheme& scheme) {
    return TiledImage{{down, scheme.outputs[0]}, {g.x(), scheme.outputs[1]}, layout.inputs, layout.outputs};
  };
  const auto tiles_of = [&](const TiledImage& image) { return g.batch * image.y.tiles() * image.x.tiles(); };
  for (const WinogradScheme& scheme : winograd_schemes()) {
    const auto suits = [&](const Axis& axis, int64_t taps) {
      return axis.taps == taps && axis.stride == scheme.stride && (axis.stride == 1 || axis.dilation == 1);
    };
    if (!suits(down, scheme.taps[0]) || !suits(g.x(), scheme.taps[1]) || layout.outputs < vector_width())
      continue;
    if (scheme.coarse && !may_be_coarse) continue;
    const double cost = cost_of(scheme, tiled(scheme), tiles_of(tiled(scheme)));

    if (cost >= least) continue;
    least = cost;
    best = &scheme;
  }
  if (best == nullptr) return {};
  return Winograd(b, *best, tiled(*best), tiles_of(tiled(*best)), layout.tap_rows());
}

Winograd::Winograd(Binding& b, const WinogradScheme& scheme, const TiledImage& image, int64_t tiles,
                   int64_t tap_rows)
    : scheme_(&scheme),
      image_(image),
      tiles_(tiles),
      tap_stride_(tap_rows * panel_width()),
      panels_(ceil_div(image.outputs, panel_width())),
      blocks_(ceil_div(tiles, most_tiles(scheme))) {
  const int64_t threads = b.threads();
  if (tiles >= round_up(blocks_, threads) * std::min(kFewestTiles, most_tiles(scheme) / 2)) {
    blocks_ = round_up(blocks_, threads);
  } else {
    blocks_ = std::max(blocks_, std::min(ceil_div(threads, panels_), ceil_div(tiles, kTileRows)));
  }
  const int64_t most = ceil_div(tiles, blocks_);
  held_block_ = {b, 1};
  points_ = {b, scheme.points_size(most, image.inputs)};
  sums_ = {b, scheme.sums_size(most)};
}

// Threads that share a block each transform it for themselves. That is a few per cent of their work, and less
// than fetching it from another core's cache would cost.
void Winograd::run(const Call& call, const float* weights, float* out, const Finish& finish,
                   Fallback directly) const {
  const Operands operands{call, weights, out, finish, directly};
  for (int worker = 0; worker < call.team.size(); ++worker) *held_block_(call, worker) = -1;
  call.team.for_each(blocks_ * panels_, [&](int64_t task, int worker) {
    const FlushDenormals flush;
    const int64_t index = task / panels_;
    const Interval tiles = share_of(tiles_, 1, index, blocks_);
    const TileBlock block{tiles.first, tiles.size(), points_(call, worker)};
    if (std::exchange(*held_block_(call, worker), index) != index)
      scheme_->transform_input(image_, call.in<float>(0), block);
    run_panel(operands, worker, block, task % panels_);
  });
}

void Winograd::run_panel(const Operands& operands, int worker, const TileBlock& block, int64_t panel) const {
  const int64_t width = panel_width();
  const Interval columns{panel * width, std::min((panel + 1) * width, image_.outputs)};
  const int64_t panel_size = scheme_->taps[0] * scheme_->taps[1] * tap_stride_;
  float* sums = sums_(operands.call, worker);
  scheme_->multiply(block, image_.inputs,
                    {operands.weights + panel * panel_size, tap_stride_, columns.size(),
                     operands.weights + (panel + 1) % panels_ * panel_size},
                    sums);
  const Finish finish = operands.finish.from(0, columns.first);
  for (int64_t tile = 0; tile < block.count; ++tile) {
    tile = scheme_->transform_output(image_, sums, block, tile, columns.size(), operands.out + columns.first,
                                     finish);
    if (tile < block.count) redo_tile(block.first + tile, columns, worker, operands.directly);
  }
}

void Winograd::redo_tile(int64_t tile, Interval columns, int worker, Fallback directly) const {
  const TileCursor at(image_, tile);
  const Axis& across = image_.x.axis;
  const int64_t width = at.x.count(image_.x);
  const int64_t run = across.dilation == 1 ? width : 1;
  for (int64_t y = 0; y < at.y.count(image_.y); ++y) {
    const int64_t line = at.first_pixel(image_) + y * image_.y.axis.dilation * across.output;
    for (int64_t x = 0; x < width; x += run)
      directly({line + x * across.dilation, run, columns.first, columns.size()}, worker);
  }
}

}  // namespace sardonyx::cpu

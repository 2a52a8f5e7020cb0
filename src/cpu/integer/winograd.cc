#include "cpu/integer/winograd.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "cpu/kernels/integer_winograd.h"

namespace sardonyx::cpu {
namespace {

// Each band transforms all the weights, which costs as much as about three tiles do.
constexpr int64_t kTilesInBand = 56;

}  // namespace

bool WinogradProduct::is_quicker(const Geometry& geometry, const IntegerProduct& op, int64_t columns) {
  const auto fits = [](const Axis& axis) { return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1; };
  if (op.groups != 1 || geometry.axes.size() != 2 || !std::ranges::all_of(geometry.axes, fits) ||
      !takes_integer_winograd(geometry.channels) || columns < 16 || geometry.x().output > INT32_MAX / 1024) {
    return false;
  }
  // A tile's 16 products of int16s take as long as 21 of bytes, and a pixel needs 9 of those.
  const int64_t tiles =
      geometry.batch * ceil_div(geometry.axes[0].output, 2) * ceil_div(geometry.x().output, 2);
  return 21 * (tiles + 3) < 9 * geometry.output_pixels();
}

WinogradProduct::WinogradProduct(Binding& b, Geometry geometry, IntegerWeights weights,
                                 const EpiloguePlan& epilogue)
    : geometry_(std::move(geometry)),
      weights_(weights),
      stages_(b, epilogue),
      flip_(flip_of(b.in(IntegerProduct::kX).dtype)),
      tiles_across_(ceil_div(geometry_.x().output, 2)),
      tiles_down_(ceil_div(geometry_.axes[0].output, 2)),
      workers_(b.scratch(static_cast<size_t>(b.threads()) * sizeof(Worker))),
      padding_(b.scratch(static_cast<size_t>(geometry_.channels))) {
  const int64_t lines = geometry_.batch * tiles_down_;
  const int64_t shares = b.threads() / std::gcd<int64_t>(b.threads(), weights_.layout().strips());
  bands_ =
      std::min(lines, round_up(ceil_div(lines, std::max<int64_t>(kTilesInBand / tiles_across_, 1)), shares));
  const int64_t tiles = ceil_div(lines, bands_) * tiles_across_;
  inputs_ = {b, kWinogradPoints * WinogradInputs{geometry_.channels, tiles}.point_bytes()};
  room_ = {b, winograd_room_bytes(geometry_.channels, tiles)};
  rows_ = {b, 4 * tiles};
  sums_ = {b, (4 * tiles + 1) * kStripColumns};
  b.report("integer Winograd",
           18.0 * static_cast<double>(b.bare_out().size) * static_cast<double>(geometry_.channels));
}

int64_t WinogradProduct::first_pixel(int64_t tile_line) const {
  return (tile_line / tiles_down_ * geometry_.axes[0].output + tile_line % tiles_down_ * 2) *
         geometry_.x().output;
}

void WinogradProduct::operator()(const Call& call) const {
  weights_.load(call);
  std::memset(call.scratch(padding_), stages_.x_zero(call), static_cast<size_t>(geometry_.channels));
  auto* workers = call.scratch<Worker>(workers_);
  std::fill_n(workers, call.team.size(), Worker{});
  const int64_t strips = weights_.layout().strips();
  call.team.for_each(bands_ * strips, [&](int64_t task, int worker) {
    const Interval lines = share_of(geometry_.batch * tiles_down_, 1, task / strips, bands_);
    if (std::exchange(workers[worker].band, task / strips) != task / strips)
      transform_band(call, worker, lines);
    run_strip(call, worker, lines, task % strips * kStripColumns);
  });
  stages_.after_all(call);
}

void WinogradProduct::transform_band(const Call& call, int worker, Interval lines) const {
  const Axis& down = geometry_.axes[0];
  const Axis& across = geometry_.x();
  const WinogradInputs inputs{geometry_.channels, lines.size() * tiles_across_, inputs_(call, worker)};
  const int zero = stages_.x_zero(call) + flip_;
  // Outputs past the image's edge go to a spare row.
  const int64_t spare = 4 * inputs.tiles;
  int32_t* rows = rows_(call, worker);
  for (int64_t line = lines.first, tile = 0; line < lines.last; ++line) {
    const int64_t top = line % tiles_down_ * 2;
    const int64_t first_row = first_pixel(line) - first_pixel(lines.first);
    const uint8_t* image =
        call.in<uint8_t>(IntegerProduct::kX) + line / tiles_down_ * down.input * geometry_.line_size();
    for (int64_t left = 0; left < across.output; left += 2, ++tile) {
      const uint8_t* pixels[kWinogradPoints];
      for (int i = 0; i < kWinogradPoints; ++i) {
        const int64_t y = down.start(top) + i / 4;
        const int64_t x = across.start(left) + i % 4;
        const bool inside = y >= 0 && y < down.input && x >= 0 && x < across.input;
        pixels[i] =
            inside ? image + (y * across.input + x) * inputs.channels : call.scratch<uint8_t>(padding_);
      }
      transform_tile(pixels, flip_, zero, inputs, tile);
      for (int i = 0; i < 4; ++i) {
        const bool inside = top + i / 2 < down.output && left + i % 2 < across.output;
        *rows++ = static_cast<int32_t>(inside ? first_row + i / 2 * across.output + left + i % 2 : spare);
      }
    }
  }
}

void WinogradProduct::run_strip(const Call& call, int worker, Interval lines, int64_t column) const {
  const WeightLayout& layout = weights_.layout();
  const Block block{first_pixel(lines.first), first_pixel(lines.last) - first_pixel(lines.first), column,
                    std::min(kStripColumns, layout.columns - column)};
  const WinogradInputs inputs{geometry_.channels, lines.size() * tiles_across_, inputs_(call, worker)};
  StripFinish finish{};
  weights_.read_zeros(call, 0, column, block.columns, finish.weight_zeros);
  int32_t* sums = sums_(call, worker);
  for (int64_t c = 0; c < block.columns; c += integer_panel_width()) {
    multiply_tiles(inputs,
                   {layout.panels(weights_.data(call), 0, column + c), layout.is_signed,
                    finish.weight_zeros + c, rows_(call, worker), sums + c},
                   room_(call, worker));
  }
  stages_.finish(call, worker, finish, sums, block);
}

}  // namespace sardonyx::cpu

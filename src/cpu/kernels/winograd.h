#pragma once

// The three loops of a Winograd convolution, over a block of tiles. With F(4x4, 3x3) a tile is 4x4 outputs,
// made from 6x6 inputs by 36 products for each pair of channels, where a direct sum takes 144:
//
//   transform_input    6x6 pixels        ->  36 points, [channel chunk, point, tile, channel in chunk]
//   multiply           for each point, [tiles x channels] times [channels x one panel], on the GEMM's tile
//   transform_output   36 sums           ->  4x4 pixels, with their Finish
//
// `multiply` transforms the weights as it goes, a chunk at a time into the L1 cache, from the same panels
// that a direct convolution reads. Transformed weights would be four times the size, and reading those from
// memory costs about what making them does. So there is nothing to prepare or to keep, and each shape is
// free to take another scheme.

#include <span>

#include "cpu/kernels/gemm.h"
#include "cpu/kernels/sliding.h"

namespace sardonyx::cpu {

/// One axis of the image, cut into tiles. With a dilation of d, d tiles interleave.
struct TiledAxis {
  Axis axis;
  int64_t tile_size = 1;

  int64_t span() const { return tile_size * axis.dilation; }
  int64_t tiles() const {
    return axis.output / span() * axis.dilation + std::min(axis.output % span(), axis.dilation);
  }
};

/// Tiles are counted by image, then down, then across.
struct TiledImage {
  TiledAxis y;
  TiledAxis x;
  int64_t inputs = 0;  ///< Channels, at most kZeroCount.
  int64_t outputs = 0;
};

/// Goes from tile to tile without dividing.
struct TileCursor {
  struct Place {
    Place(const TiledAxis& on, int64_t tile)
        : phase(tile % on.axis.dilation), output(tile / on.axis.dilation * on.span() + phase) {}
    /// Returns whether it has wrapped around.
    bool advance(const TiledAxis& on) {
      ++output;
      if (++phase == on.axis.dilation) {
        output += on.span() - phase;
        phase = 0;
      }
      if (output < on.axis.output) return false;
      output = phase = 0;
      return true;
    }
    /// The tile's outputs that are inside the image.
    int64_t count(const TiledAxis& on) const {
      return output + on.span() <= on.axis.output
                 ? on.tile_size
                 : steps_inside(output, on.axis.dilation, on.axis.output).last;
    }

    int64_t phase;
    int64_t output;  ///< The tile's first.
  };

  TileCursor(const TiledImage& on, int64_t tile)
      : image(tile / on.x.tiles() / on.y.tiles()),
        y(on.y, tile / on.x.tiles() % on.y.tiles()),
        x(on.x, tile % on.x.tiles()) {}
  void advance(const TiledImage& on) {
    if (x.advance(on.x) && y.advance(on.y)) ++image;
  }
  int64_t first_pixel(const TiledImage& on) const {
    return (image * on.y.axis.output + y.output) * on.x.axis.output + x.output;
  }

  int64_t image;
  Place y;
  Place x;
};

/// The transformed input of a block of tiles.
struct TileBlock {
  int64_t first = 0;  ///< Its first tile.
  int64_t count = 0;
  float* points = nullptr;
};

/// One panel of a direct convolution's weights, as [tap, channel, column].
struct WeightPanel {
  const float* data;
  int64_t tap_stride;
  int64_t columns;    ///< Those that are wanted.
  const float* next;  ///< The panel to prefetch.
};

/// The loops of one scheme, for the instruction set in use.
struct WinogradScheme {
  const char* name;
  int64_t taps[2];  ///< Down and across, as is the next.
  int64_t outputs[2];
  int64_t stride;
  int64_t points;
  int64_t chunk;  ///< The channels that are multiplied at once.
  bool coarse;    ///< It has eight points on an axis, and may triple the error of a deep network.

  void (*transform_input)(const TiledImage& image, const float* input, const TileBlock& block);
  void (*multiply)(const TileBlock& block, int64_t inputs, const WeightPanel& panel, float* sums);
  /// `out` and `finish` are at the first pixel and the panel's first column. It returns the first tile from
  /// `tile` on whose outputs are not all finite, having made those before it, or else `block.count`.
  int64_t (*transform_output)(const TiledImage& image, const float* sums, const TileBlock& block,
                              int64_t tile, int64_t columns, float* out, const Finish& finish);

  // The floats that a block takes. Each point has a spare cache line, lest all fall into one cache set.
  static constexpr int64_t kSpare = 16;
  int64_t points_size(int64_t tiles, int64_t inputs) const {
    return ceil_div(inputs, chunk) * points * (tiles * chunk + kSpare);
  }
  int64_t sums_size(int64_t tiles) const { return points * (tiles * panel_width() + kSpare); }
};

std::span<const WinogradScheme> winograd_schemes();

}  // namespace sardonyx::cpu

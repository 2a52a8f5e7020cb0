#pragma once

// Winograd's F(2x2, 3x3) in integers: 16 products for each pair of channels where a direct sum takes 36. With
// the weights' transform doubled on each axis it has no fractions, all its points fit 16 bits, and the result
// is exactly four times the sum. Weights are transformed as they are needed, from the panels of
// integer_gemm.h.

#include <cstdint>

namespace sardonyx::cpu {

inline constexpr int64_t kWinogradPoints = 16;

/// Whether it can be used for so many input channels, and is quicker than a direct product on this CPU.
bool takes_integer_winograd(int64_t channels);

/// For each point, a matrix of `tiles` wide rows. Those of one point lie together.
struct WinogradInputs {
  int64_t channels;
  int64_t tiles;
  uint8_t* data;

  /// The spare cache line keeps the points out of one cache set.
  int64_t point_bytes() const { return 2 * channels * tiles + 64; }
};

/// `pixels` are the tile's 4x4, row by row, whose bytes are unsigned once `flip` is xored in, as `zero` is.
void transform_tile(const uint8_t* const* pixels, uint8_t flip, int zero, const WinogradInputs& inputs,
                    int64_t tile);

struct WinogradPanel {
  const uint8_t* weights;
  bool is_signed;
  const int32_t* zeros;  ///< For each column, of the packed weights.
  /// For each tile, where its 2x2 outputs go in `sums`, as rows that are kStripColumns apart.
  const int32_t* rows;
  int32_t* sums;
};

/// The aligned room that `multiply_tiles` needs.
int64_t winograd_room_bytes(int64_t channels, int64_t tiles);
void multiply_tiles(const WinogradInputs& inputs, const WinogradPanel& panel, uint8_t* room);

}  // namespace sardonyx::cpu

#pragma once

// The primitives that exist only in graphs lowered for the GPU.

#include <array>
#include <optional>

#include "ops/attention.h"
#include "ops/conv.h"

namespace sardonyx::cuda {

/// (x, weights): a Conv or a ConvTranspose with no bias, whose weights have their second axis moved to the
/// end.
struct PackedConv {
  static const OpDef def;
  Op original;
  bool depthwise = false;  ///< The weights are [taps..., channels] instead.

  std::string describe() const { return to_string(original); }
  bool operator==(const PackedConv&) const = default;
};

/// Gives each window's elements as the channels of one pixel, padded with zeros to a multiple of eight. It
/// readies an image of few channels for the tensor cores.
struct Unfold {
  static const OpDef def;
  Window window;
  Shape taps;
  int64_t channels = 0;  ///< Of the input.
  bool planar = false;   ///< The input is [N, C, spatial...].

  int64_t unfolded_channels() const;
  std::string describe() const { return "taps=" + to_string(taps) + " " + window.describe(); }
  bool operator==(const Unfold&) const = default;
};

/// Attention in one kernel, whose bias may have any float type and whose q, k and v may be read in place from
/// the rows of a joint projection.
struct FusedAttention {
  /// The input is [batch, length, ...], with the heads somewhere in what follows.
  struct Columns {
    bool length_first = false;  ///< It is [length, batch, ...].
    int64_t first = 0;
    int64_t head_stride = 0;
    int64_t heads = 0;
    int64_t size = 0;
    bool operator==(const Columns&) const = default;
  };

  /// The queries of a block, and the keys that it takes at once.
  static constexpr int64_t kBlock = 64;
  static size_t shared_bytes(DType dtype, int64_t size, int64_t value_size);

  static const OpDef def;
  Attention attention;
  std::array<std::optional<Columns>, 3> columns;  ///< Absent for an input that is as Attention takes it.

  std::string describe() const { return attention.describe(); }
  bool operator==(const FusedAttention&) const = default;
};

}  // namespace sardonyx::cuda

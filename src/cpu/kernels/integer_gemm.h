#pragma once

// The one integer matrix product: bytes times bytes into int32, exactly, on one thread.
//
// The weights lie in panels of `integer_panel_width()` columns, where each column has a quad, four bytes that
// follow each other in depth, in each 32-bit lane. A tile multiplies them by a quad of one row, broadcast.
//
// Without VNNI, x86's quick way is vpmaddubsw, which adds two products of an unsigned and a signed byte in 16
// bits and saturates. If no weight exceeds W, any sum of products fits while the inputs of each sign add up
// to at most 32767 / W, the budget. Real activations mostly lie near their zero point, so not only do two
// fit, but four, which saves half of the widening steps. Packing a block of rows checks that for every group.
// Where a group is over budget, quads are taken out of it and listed as spills, which are multiplied one by
// one:
//
//   budget 258     20 0 250 40 | 7 0 0 90   packs as   0 0 0 0 | 7 0 0 90   and spills   20 0 250 8,   0 0 0
//   32
//
// A block with many spills goes by pairs, or widened to 16 bits. All of these give the same sums.

#include <cstddef>
#include <cstdint>

#include "base/integer.h"

namespace sardonyx::cpu {

/// Sums are made for this many columns at a time, which is a whole number of panels.
inline constexpr int64_t kStripColumns = 64;

int64_t integer_panel_width();
/// Whether signed weights may be used. They leave twice the budget to inputs whose zero point is lowest.
bool takes_signed_weights();
/// The bytes of one column of a panel, which ends in zeros.
inline int64_t padded_depth(int64_t depth) { return round_up(depth, 8); }

struct WeightRange {
  bool is_signed = false;
  int largest = 255;  ///< No weight has a greater magnitude.
};

/// Rows of bytes that are unsigned once `flip` is xored in.
struct IntegerRows {
  const uint8_t* data;
  int64_t stride;
  int64_t rows;
  int64_t depth;
  uint8_t flip;
  int zero;  ///< The zero point, made unsigned too.
};

/// A block of rows, less `centre`, ready to be multiplied.
struct PackedRows {
  enum class Method : uint8_t { kWide, kPairs, kFours, kDot };
  struct Spill {
    uint32_t quad;
    uint32_t row;
    uint32_t depth;  ///< Of the quad's first byte.
  };

  Method method = Method::kWide;
  bool signed_weights = false;
  int centre = 0;
  int64_t rows = 0;
  int64_t depth = 0;   ///< Padded.
  int64_t stride = 0;  ///< A wide row has its even elements as int16s, and after half a stride its odd ones.
  uint8_t* bytes = nullptr;
  int32_t* sums = nullptr;  ///< Of each row.
  Spill* spills = nullptr;
  int64_t spill_count = 0;
};

size_t packed_rows_bytes(int64_t rows, int64_t depth);
/// Chooses the quickest method for multiplying by so many columns. `room` is aligned to a cache line.
PackedRows pack_integer_rows(const IntegerRows& source, WeightRange weights, int64_t columns,
                             std::byte* room);

/// Writes whole panels of sums, up to kStripColumns of them in each row, which is also their stride. The
/// panels and the sums are aligned to a vector.
void multiply_strip(const PackedRows& a, const uint8_t* panels, int64_t columns, int32_t* sums);

struct Prefetch {
  const uint8_t* data;
  int64_t bytes;
};

/// The same for one panel, where the rows and the panel have a pair of int16s in place of each quad.
void multiply_int16_panel(const PackedRows& a, const uint8_t* panel, int32_t* sums, Prefetch next);

/// Whether the CPU has VNNI for the instruction set in use, and SARDONYX_VNNI asks for this untried path.
bool has_vnni();

}  // namespace sardonyx::cpu

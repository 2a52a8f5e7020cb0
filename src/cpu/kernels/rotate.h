#pragma once

#include <cstdint>

namespace sardonyx::cpu {

/// Which element of a row is each one's partner.
enum class Pairing : uint8_t {
  kNeighbours,
  kHalves,        ///< The one at the same place in the other half.
  kSignedHalves,  ///< The same, but those from the second half are negated.
};

struct StridedRows {
  const float* data = nullptr;
  int64_t stride = 0;
};

/// x * cos + partners(x) * sin, with each product rounded.
struct Rotation {
  Pairing pairing;
  int64_t rows;
  int64_t width;  ///< Even.
  StridedRows x;
  StridedRows cos;
  StridedRows sin;
  float* out;  ///< Dense. It may be x.
};

void rotate_rows(const Rotation& job);

}  // namespace sardonyx::cpu

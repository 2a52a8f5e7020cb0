#pragma once

#include "cpu/image/geometry.h"
#include "cpu/integer/stages.h"
#include "cpu/integer/weights.h"

namespace sardonyx::cpu {

/// A 3x3 convolution by kernels/integer_winograd.h. A task is a band of whole lines of tiles, by one strip.
class WinogradProduct {
 public:
  static bool is_quicker(const Geometry& geometry, const IntegerProduct& op, int64_t columns);

  WinogradProduct(Binding& binding, Geometry geometry, IntegerWeights weights, const EpiloguePlan& epilogue);
  void operator()(const Call& call) const;

 private:
  /// The band that a worker transformed last.
  struct alignas(kAlignment) Worker {
    int64_t band = -1;
  };

  /// The first output pixel of a line of tiles, both counted over the whole batch.
  int64_t first_pixel(int64_t tile_line) const;
  void transform_band(const Call& call, int worker, Interval lines) const;
  void run_strip(const Call& call, int worker, Interval lines, int64_t column) const;

  Geometry geometry_;
  IntegerWeights weights_;
  IntegerStages stages_;
  uint8_t flip_;
  int64_t tiles_across_;
  int64_t tiles_down_;
  int64_t bands_;
  size_t workers_;
  size_t padding_;
  WorkerArray<uint8_t> inputs_;
  WorkerArray<uint8_t> room_;
  WorkerArray<int32_t> rows_;
  WorkerArray<int32_t> sums_;
};

}  // namespace sardonyx::cpu

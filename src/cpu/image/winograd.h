#pragma once

#include <optional>

#include "cpu/epilogue.h"
#include "cpu/image/filter.h"
#include "cpu/image/geometry.h"
#include "cpu/kernels/winograd.h"

namespace sardonyx::cpu {

/// A convolution by one of the schemes of kernels/winograd.h, shared out among a team.
class Winograd {
 public:
  /// Computes a block of the output directly, with its Finish.
  using Fallback = FunctionRef<void(const Block& block, int worker)>;

  /// The quickest scheme, if any beats a direct convolution. The choice does not depend on the threads.
  static std::optional<Winograd> if_quicker(Binding& binding, const Geometry& geometry,
                                            const FilterLayout& layout, bool may_be_coarse);

  const char* name() const { return scheme_->name; }
  /// A tile would spread a NaN or an infinity to all its outputs, so those that meet one go to `directly`.
  void run(const Call& call, const float* weights, float* out, const Finish& finish, Fallback directly) const;

 private:
  struct Operands;

  Winograd(Binding& binding, const WinogradScheme& scheme, const TiledImage& image, int64_t tiles,
           int64_t tap_rows);

  void run_panel(const Operands& operands, int worker, const TileBlock& block, int64_t panel) const;
  void redo_tile(int64_t tile, Interval columns, int worker, Fallback directly) const;

  const WinogradScheme* scheme_;
  TiledImage image_;
  int64_t tiles_;
  int64_t tap_stride_;
  int64_t panels_;
  int64_t blocks_;
  WorkerArray<int64_t> held_block_;  // the one that `points_` has
  WorkerArray<float> points_;
  WorkerArray<float> sums_;
};

}  // namespace sardonyx::cpu

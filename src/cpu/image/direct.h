#pragma once

// Direct convolution is a matrix product: a row for each output pixel, holding the inputs under its window,
// times the filter's panels. That matrix is never made whole. Its rows come, a few at a time, in one of
// three ways:
//
//   pointwise   each is an input pixel, where it lies
//   segments    each is a list of pointers, one for each tap, to an input pixel or to zeros
//   patches     where pixels have too few channels to be worth a pointer, the lines under the rows are
//               copied with their padding, and one list of offsets finds every row's taps in them

#include "cpu/image/filter.h"
#include "cpu/image/geometry.h"

namespace sardonyx::cpu {

class Direct {
 public:
  /// Some pixels of the output, by some channels of one group.
  struct Job {
    const Geometry& geometry;
    Lines input;
    Interval pixels;
    int64_t group;
    int64_t columns;
    Panels weights;  ///< From the first column on, as are the next two from the first element.
    float* out;
    Finish finish;
    int64_t out_stride;
    bool finite_weights;
  };

  /// A pointwise convolution with up to this many outputs takes `Lines::gates`, into its weights.
  static constexpr int64_t kMostGatedOutputs = 64;

  /// Whether a window can be read as patches, by its last axis.
  static bool fits_patches(const Axis& x, int64_t channels);

  /// Jobs may have geometries with fewer taps than `largest`, except where that is pointwise.
  Direct(Binding& binding, const Geometry& largest, const FilterLayout& layout);

  /// Whether a job's residual may be its output.
  bool may_overwrite_residual() const { return rows_ == Rows::kPointwise && inputs_ <= kMostDepth; }

  const char* name() const;
  void operator()(const Call& call, int worker, const Job& job) const;

 private:
  static constexpr int64_t kMostDepth = 512;

  enum class Rows : uint8_t { kPointwise, kSegments, kPatches, kPlanarPatches };

  void multiply(const Call& call, int worker, const Job& job, Interval pixels) const;
  Panels gated_weights(const Call& call, int worker, const Job& job, Interval pixels, Interval inputs) const;
  void point_at_segments(const Job& job, Interval pixels, Interval taps, int64_t channel, SourceLine* room,
                         const float** table) const;
  void lay_out_patches(const Call& call, int worker, const Job& job, Interval pixels, Interval runs) const;

  Rows rows_ = Rows::kSegments;
  int64_t inputs_;
  int64_t spare_rows_;
  bool is_thin_;

  WorkerArray<SourceLine> sources_;
  WorkerArray<const float*> table_;
  WorkerArray<float> patches_;
  WorkerArray<int32_t> offsets_;
  WorkerArray<float> gated_;
};

}  // namespace sardonyx::cpu

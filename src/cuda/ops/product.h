#pragma once

// Matrix products and convolutions, each of which has several ways to run: see tuner.h.

#include <optional>

#include "cuda/codegen/result.h"
#include "cuda/tuner.h"

namespace sardonyx::cuda {

/// `batch` times: [rows, depth] by [depth, columns].
struct Product {
  DType dtype = DType::kUndefined;
  Place left = Place::input(0);
  Place right = Place::input(1);
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  bool transpose_left = false;
  bool transpose_right = false;
  int64_t batch = 1;
  int64_t left_stride = 0;  ///< From one matrix to the next.
  int64_t right_stride = 0;

  double flops() const {
    return 2.0 * static_cast<double>(batch * rows * columns) * static_cast<double>(depth);
  }
};

/// A window on the spatial axes of a channels-last tensor, with its sizes known.
struct Sliding {
  int64_t images = 0;
  Shape input, output, taps, strides, dilations, before, after;

  int rank() const { return static_cast<int>(taps.size()); }
};

/// Of input 0 with the weights in input 1, which are [M, taps..., C / groups] or, if `transposed`,
/// [C, taps..., M / groups].
struct Convolution {
  DType dtype = DType::kUndefined;
  Sliding window;
  int64_t inputs = 0;   ///< C
  int64_t outputs = 0;  ///< M
  int64_t groups = 1;
  bool transposed = false;
};

/// The epilogues that NVIDIA's libraries have: relu(result + bias + residual).
struct LibraryEpilogue {
  std::optional<Place> bias;
  std::optional<Place> residual;
  bool relu = false;
  Place to;
};

/// Makes the attempt that uses the `index`th algorithm that a library proposes.
using LibraryCall = std::function<Attempt(const LibraryEpilogue& epilogue, int index)>;
LibraryCall cublas_call(const Product& product);
LibraryCall cudnn_call(const Convolution& convolution);

/// Our own kernel's most promising tilings, best first. None if it cannot do the job. `window` is null for a
/// plain product; otherwise the product is the convolution's, with a row for each output pixel.
std::vector<Candidate> tile_candidates(const Site& site, const Product& product, const Sliding* window);

/// Picks among our tilings, the library with and without its epilogue, and `last_resort`. `detail` tells
/// apart the problems that are the same product.
Step bind_best(const Site& site, const Product& product, const std::string& detail,
               std::vector<Candidate> tilings, const LibraryCall& library, Step last_resort);

}  // namespace sardonyx::cuda

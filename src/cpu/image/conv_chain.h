#pragma once

// A mobile network's block widens its input sixfold, filters each channel, and narrows it again. Run layer by
// layer, the wide tensors go out to memory and come back. A ConvChain runs its links depth-first instead: a
// thread takes a band of the last link's lines, and each link makes just the lines that the next one needs,
// into a ring that stays in the cache.
//
//   input --1x1--> [ring of 3 lines] --3x3 depthwise--> [1 line] --1x1--> output
//
// Only lines at the edge of a band are made twice. Where that would be too many, threads take slices of the
// channels in place of bands, and a last pointwise link runs after them.

#include "ir/graph.h"

namespace sardonyx::cpu {

/// Up to three 2-D float32 links with constant weights: a Conv of one group, then a depthwise Conv or a Pool,
/// then a pointwise Conv. The node's inputs are those of each link in turn, where all but the first link
/// leave out the image.
struct ConvChain {
  struct Link {
    Operation
        operation;  ///< Its epilogue gives float32 of the same shape, from operands for rows or columns.
    size_t input_count;

    bool operator==(const Link& other) const {
      return operation.op == other.operation.op && operation.epilogue == other.operation.epilogue &&
             input_count == other.input_count;
    }
  };

  static const OpDef def;
  std::vector<Link> links;
  bool planar = false;  ///< The input is channels-first.
  bool gated = false;   ///< A last input, [N, 1, 1, C], multiplies the first, as in squeeze-excite.
  bool means = false;   ///< A second output has each image's mean, [N, 1, 1, C]. No pointwise link is last.

  /// The node's input that is a link's input `index`.
  size_t input_of(size_t link, size_t index) const;
  std::string describe() const;
  bool operator==(const ConvChain&) const = default;
};

/// Whether each of its output channels is made from the same input channel alone.
bool is_depthwise(const Op& op, const Shape& weights);

}  // namespace sardonyx::cpu

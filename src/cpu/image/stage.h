#pragma once

#include <functional>
#include <memory>

#include "cpu/epilogue.h"
#include "cpu/image/geometry.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {

/// Where a block goes: its first element, and the elements from one pixel to the next.
struct Place {
  void* data;
  int64_t stride;

  float* row(int64_t index) const { return static_cast<float*>(data) + index * stride; }
};

/// A convolution or a pool with its shapes known. Its output is a matrix of pixels by channels. It runs
/// whole, as a step, or block by block as a link of a ConvChain.
class Stage {
 public:
  explicit Stage(Geometry geometry) : geometry_(std::move(geometry)) {}
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  virtual ~Stage() = default;

  const Geometry& geometry() const { return geometry_; }
  virtual void run(const Call& call) const = 0;

  /// Makes a block of the output, epilogue and all. Its columns start at a panel and cover at least a vector.
  /// The weights must be constant, and the epilogue must work on blocks and give float32.
  virtual void compute(const Call& call, int worker, const Lines& input, const Block& block,
                       const Place& place) const = 0;

 private:
  Geometry geometry_;
};

using BindStage = std::function<std::shared_ptr<const Stage>(Binding&)>;

/// For a float32 Conv, or a ConvTranspose of stride 1. A planar input is channels-first, and its weights must
/// be those of `takes_planar`.
BindStage prepare_conv_stage(Preparation& preparation, bool planar = false);
bool takes_planar(const Shape& weights, const Window& window, int64_t groups);

/// For a Pool without indices.
std::shared_ptr<const Stage> bind_pool_stage(Binding& binding);

/// Part `index` of the channels. It starts at a panel, and the last part takes the odd ones too. There are no
/// more parts than whole panels, or else just one.
inline Interval channel_share(int64_t channels, int64_t index, int64_t parts) {
  const int64_t width = panel_width();
  const Interval share = share_of(channels / width * width, width, index, parts);
  return {share.first, index + 1 == parts ? channels : share.last};
}

/// Runs what an epilogue does to blocks over the whole output, for a kernel that does not write it in blocks.
inline void finish_blocks(const Call& call, const Epilogue& epilogue, int64_t rows, int64_t columns) {
  if (!epilogue.works_on_blocks()) return;
  call.team.for_ranges(rows, ceil_div(int64_t{4096}, columns), [&](int64_t first, int64_t last, int worker) {
    epilogue.after_block(call, worker, {first, last - first, 0, columns});
  });
}

inline Step step_of(std::shared_ptr<const Stage> stage) {
  return [stage = std::move(stage)](const Call& call) { stage->run(call); };
}

}  // namespace sardonyx::cpu

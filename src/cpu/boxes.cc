// Pooling over boxes, and non-maximum suppression.

#include <algorithm>
#include <cmath>

#include "base/scalar.h"
#include "cpu/kernels/taps.h"
#include "ops/sample.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

using Kind = PoolBoxes::Kind;

/// The rows, or the columns, that a bin reads: a run of them, each with the weight of all the samples that
/// fall near it. A bin's pixel has the product of its row's and its column's.
template <class T>
struct Run1D {
  int64_t first = 0;
  int64_t count = 0;
  T* low;               ///< The sum of the weights or, for kMaxTerm, the least.
  T* high;              ///< For kMaxTerm, the greatest.
  bool missed = false;  ///< A sample fell outside the image, and so is zero.

  void add(int64_t index, T weight, Kind kind) {
    if (count == 0) first = index;
    for (; first + count <= index; ++count) {
      low[count] = kind == Kind::kMaxTerm ? 2 : 0;
      high[count] = -1;  // until a sample comes
    }
    T& least = low[index - first];
    least = kind == Kind::kMaxTerm ? std::min(least, weight) : least + weight;
    high[index - first] = std::max(high[index - first], weight);
  }
};

/// One side of a box, cut into bins.
template <class T>
class Side {
 public:
  Side(const PoolBoxes& op, T from, T to, int64_t bins, int64_t size) : kind_(op.kind), size_(size) {
    const auto scale = static_cast<T>(op.scale);
    const T shift = op.half_pixel ? 0.5 : 0;
    const bool whole = kind_ == Kind::kMaxPixel;
    start_ = whole ? std::round(from * scale) : from * scale - shift;
    T length = whole ? std::round(to * scale) - start_ + 1 : to * scale - shift - start_;
    require(std::abs(start_) < 1e9 && std::abs(length) < 1e9, "a box reaches from {} to {}", from, to);
    if (!op.half_pixel) length = std::max<T>(length, 1);
    bin_ = length / static_cast<T>(bins);
    samples_ = op.samples > 0 ? op.samples : std::max<int64_t>(static_cast<int64_t>(std::ceil(bin_)), 0);
  }

  void find(int64_t bin, Run1D<T>& run) const {
    run.count = 0;
    run.missed = false;
    kind_ == Kind::kMaxPixel ? find_pixels(static_cast<T>(bin), run) : find_samples(static_cast<T>(bin), run);
  }

 private:
  void find_pixels(T bin, Run1D<T>& run) const {
    const auto held = [&](T at) { return std::clamp<int64_t>(static_cast<int64_t>(at + start_), 0, size_); };
    const int64_t end = held(std::ceil((bin + 1) * bin_));
    for (int64_t index = held(std::floor(bin * bin_)); index < end; ++index) run.add(index, 1, kind_);
  }

  void find_samples(T bin, Run1D<T>& run) const {
    const T origin = start_ + bin * bin_;
    const auto samples = static_cast<T>(samples_);
    // A bin far larger than the image must not cost more than the image.
    int64_t first = 0;
    int64_t end = samples_;
    if (samples_ > size_ + 256) {
      const double density = static_cast<double>(samples_) / bin_;
      first = std::max<int64_t>(static_cast<int64_t>((-2.0 - origin) * density), 0);
      end = std::min(static_cast<int64_t>((static_cast<double>(size_) + 2 - origin) * density), end);
      run.missed = true;
    }
    const T share = kind_ == Kind::kMean ? 1 / samples : 1;
    for (int64_t i = first; i < end; ++i) {
      const int64_t rising = bin_ < 0 ? samples_ - 1 - i : i;
      const T at = origin + (static_cast<T>(rising) + T{0.5}) * bin_ / samples;
      if (at < -1 || at > static_cast<T>(size_) || size_ == 0) {
        run.missed = true;
        continue;
      }
      const int64_t index = std::min(static_cast<int64_t>(std::max<T>(at, 0)), size_ - 1);
      const T fraction = index == size_ - 1 ? 0 : std::max<T>(at, 0) - static_cast<T>(index);
      run.add(index, (1 - fraction) * share, kind_);
      run.add(std::min(index + 1, size_ - 1), fraction * share, kind_);
    }
  }

  Kind kind_;
  int64_t size_;
  T start_;
  T bin_;
  int64_t samples_;
};

/// Pools the bins of one step.
template <class T>
class BoxPooler {
 public:
  explicit BoxPooler(Binding& b)
      : op_(b.attrs<PoolBoxes>()),
        images_(b.in(0).dim(0)),
        height_(b.in(0).dim(1)),
        width_(b.in(0).dim(2)),
        channels_(b.in(0).dim(3)),
        boxes_(b.in(1).dim(0)),
        zeros_(b.scratch(static_cast<size_t>(channels_) * sizeof(T))),
        weights_(b.worker_scratch(2 * static_cast<size_t>(height_ + width_) * sizeof(T))),
        taps_(b.worker_scratch(static_cast<size_t>(2 * height_ * width_ + 1) * sizeof(Tap<T>))) {}

  void operator()(const Call& call) const {
    std::fill_n(call.scratch<T>(zeros_), channels_, 0);
    call.team.for_ranges(boxes_, 1 + 1024 / (op_.height * op_.width * (channels_ + 32)),
                         [&](int64_t begin, int64_t end, int worker) {
                           for (int64_t box = begin; box < end; ++box) pool(call, box, worker);
                         });
  }

 private:
  void pool(const Call& call, int64_t index, int worker) const {
    const int64_t image = call.in<int64_t>(2)[index];
    require(image >= 0 && image < images_, "a box is in image {}, but there are {}", image, images_);
    const T* pixels = call.in<T>(0) + image * height_ * width_ * channels_;
    const T* box = call.in<T>(1) + 4 * index;
    const Side<T> down(op_, box[1], box[3], op_.height, height_);
    const Side<T> across(op_, box[0], box[2], op_.width, width_);
    T* weights = call.worker_scratch<T>(worker, weights_);
    Run1D<T> rows{.low = weights, .high = weights + height_};
    Run1D<T> columns{.low = weights + 2 * height_, .high = weights + 2 * height_ + width_};
    auto* taps = call.worker_scratch<Tap<T>>(worker, taps_);
    T* out = call.out<T>(0) + index * op_.height * op_.width * channels_;
    for (int64_t y = 0; y < op_.height; ++y) {
      down.find(y, rows);
      for (int64_t x = 0; x < op_.width; ++x, out += channels_) {
        across.find(x, columns);
        int64_t count = make_taps(pixels, rows, columns, taps);
        if (count == 0 || rows.missed || columns.missed) taps[count++] = {call.scratch<T>(zeros_), 0};
        blend_taps(taps, count, 1, channels_, op_.kind != Kind::kMean, out);
      }
    }
  }

  /// A pixel's largest term has its greatest weight or, if it is negative, its least.
  int64_t make_taps(const T* pixels, const Run1D<T>& rows, const Run1D<T>& columns, Tap<T>* taps) const {
    int64_t count = 0;
    for (int64_t y = 0; y < rows.count; ++y) {
      for (int64_t x = 0; x < columns.count; ++x) {
        if (rows.high[y] < 0 || columns.high[x] < 0) continue;
        const T* pixel = pixels + ((rows.first + y) * width_ + columns.first + x) * channels_;
        taps[count++] = {pixel, rows.low[y] * columns.low[x]};
        if (op_.kind == Kind::kMaxTerm) taps[count++] = {pixel, rows.high[y] * columns.high[x]};
      }
    }
    return count;
  }

  PoolBoxes op_;
  int64_t images_, height_, width_, channels_, boxes_;
  size_t zeros_, weights_, taps_;
};

Step bind_pool_boxes(Binding& b) {
  return b.in(0).dtype == DType::kFloat32 ? Step(BoxPooler<float>(b)) : Step(BoxPooler<double>(b));
}

struct Suppression {
  bool centered;
  int64_t most;
  float overlap;
  std::optional<float> least_score;

  Box box_at(const float* b) const {
    if (centered) return {b[1] - b[3] / 2, b[0] - b[2] / 2, b[1] + b[3] / 2, b[0] + b[2] / 2};
    return {std::min(b[0], b[2]), std::min(b[1], b[3]), std::max(b[0], b[2]), std::max(b[1], b[3])};
  }

  /// The boxes that one class keeps, best first. A score of NaN is never kept.
  std::vector<int64_t> select(const float* boxes, std::span<const float> scores) const {
    // As integers that rise as the score falls, and then as the index rises.
    std::vector<uint64_t> order;
    for (size_t i = 0; i < scores.size(); ++i) {
      if (least_score ? !(scores[i] > *least_score) : std::isnan(scores[i])) continue;
      const auto bits = std::bit_cast<uint32_t>(scores[i] + 0.0F);
      order.push_back(uint64_t{scores[i] < 0 ? bits : bits ^ INT32_MAX} << 32 | i);
    }
    std::vector<int64_t> kept;
    std::vector<BoxBlock> blocks;
    auto sorted = order.begin();
    for (auto next = order.begin(); next != order.end() && std::ssize(kept) < most; ++next) {
      // Few of the candidates are usually needed, so they are sorted in growing batches.
      if (next == sorted) {
        sorted += std::min<int64_t>(
            order.end() - next, std::max(2 * std::min<int64_t>(most, INT32_MAX), 3 * (next - order.begin())));
        std::nth_element(next, sorted, order.end());
        std::sort(next, sorted);
      }
      const int64_t index = static_cast<uint32_t>(*next);
      const Box box = box_at(boxes + 4 * index);
      if (overlaps_any(box, blocks.data(), std::ssize(blocks), overlap)) continue;
      const size_t lane = kept.size() % BoxBlock::kBoxes;
      BoxBlock& block = lane == 0 ? blocks.emplace_back() : blocks.back();
      std::tie(block.top[lane], block.left[lane], block.bottom[lane], block.right[lane]) =
          std::tie(box.top, box.left, box.bottom, box.right);
      kept.push_back(index);
    }
    return kept;
  }
};

void run_suppress_boxes(const Op& op, Run& run, std::span<Value> inputs, std::span<Value> outputs) {
  const Tensor& boxes = inputs[0].tensor();
  const Tensor& scores = inputs[1].tensor();
  require(scores.rank() == 3 && boxes.shape() == Shape{scores.shape()[0], scores.shape()[2], 4} &&
              scores.shape()[2] <= UINT32_MAX,
          "expected boxes [images, boxes, 4] and scores [images, classes, boxes], got {} and {}",
          boxes.shape(), scores.shape());
  const auto number = [&](size_t index) -> std::optional<double> {
    if (index >= inputs.size() || inputs[index].is_none() || inputs[index].tensor().size() == 0) return {};
    return load_double(inputs[index].tensor(), 0);
  };
  const Suppression suppression{op.attrs<SuppressBoxes>().centered,
                                static_cast<int64_t>(std::min(std::max(0.0, number(2).value_or(0)), 1e18)),
                                static_cast<float>(number(3).value_or(0)), number(4)};
  require(suppression.overlap >= 0 && suppression.overlap <= 1,
          "the IoU threshold is {}, but must be from 0 to 1", suppression.overlap);

  const int64_t classes = scores.shape()[1];
  const int64_t count = scores.shape()[2];
  const float* all_boxes = boxes.elements<const float>().data();
  const float* all_scores = scores.elements<const float>().data();
  std::vector<std::vector<int64_t>> kept(
      count == 0 || suppression.most == 0 ? 0 : static_cast<size_t>(scores.size() / count));
  run.team.for_ranges(std::ssize(kept), 1 + 2048 / (count + 1), [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      kept[static_cast<size_t>(i)] = suppression.select(all_boxes + i / classes * count * 4,
                                                        {all_scores + i * count, static_cast<size_t>(count)});
    }
  });
  std::vector<int64_t> rows;
  for (int64_t i = 0; i < std::ssize(kept); ++i) {
    for (const int64_t box : kept[static_cast<size_t>(i)])
      rows.insert(rows.end(), {i / classes, i % classes, box});
  }
  outputs[0] = Tensor::of({std::ssize(rows) / 3, 3}, rows);
}

}  // namespace

KernelTable box_kernels() {
  return {{PoolBoxes::def, bind_pool_boxes}, {SuppressBoxes::def, run_suppress_boxes}};
}

}  // namespace sardonyx::cpu

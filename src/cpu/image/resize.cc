// The last axis that changes makes the lines, and the axes after it the pixels. For each output line, the
// input lines that it is made of are blended into one, which is then resampled pixel by pixel.

#include <cstring>

#include "base/scalar.h"
#include "cpu/image/geometry.h"
#include "cpu/image/resize_axis.h"
#include "cpu/kernels/copy.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

constexpr int64_t kGrainBytes = 32 * 1024;

class Resizer {
 public:
  Resizer(Binding& b, std::vector<ResizedAxis> axes, int64_t width)
      : dtype_(b.in(0).dtype),
        element_bytes_(static_cast<int64_t>(element_size(dtype_))),
        width_(width),
        copies_(b.attrs<Resize>().filter == Resize::Filter::kNearest),
        crops_(b.attrs<Resize>().mapping == Resize::Mapping::kCrop),
        pixels_(b.out(0).size / width),
        x_(std::move(axes.back())) {
    axes.pop_back();
    outer_ = std::move(axes);
    int64_t most_sources = 1;
    for (const ResizedAxis& axis : outer_)
      most_sources *= axis.samples.empty()
                          ? 1
                          : std::max<int64_t>(1, std::ranges::max(axis.samples, {}, &Sample::count).count);
    sources_ = {b, most_sources};
    weights_ = {b, most_sources};
    if (!copies_ && !outer_.empty()) blended_ = {b, x_.input * pixel_bytes()};
    if (copies_) {
      for (const Sample& sample : x_.samples) positions_.push_back(sample.first);
    }
    if (!copies_ && dtype_ == DType::kFloat32 && width == 1) lay_out_pairs();
    if (crops_ && dtype_ != DType::kString) store_double(dtype_, fill_, 0, b.attrs<Resize>().extrapolation);
  }

  void operator()(const Call& call) const {
    const int64_t grain = ceil_div(kGrainBytes, pixel_bytes());
    // Cutting a line would blend its sources twice, so that is done only when there is just the one.
    if (pixels_ == x_.output) {
      call.team.for_ranges(pixels_, grain, [&](int64_t first, int64_t last, int worker) {
        make_line(call, worker, 0, {first, last}, nullptr);
      });
      return;
    }
    call.team.for_ranges(pixels_ / x_.output, ceil_div(grain, x_.output),
                         [&](int64_t first, int64_t last, int worker) {
                           const void* previous = nullptr;
                           for (int64_t line = first; line < last; ++line)
                             previous = make_line(call, worker, line, {0, x_.output}, previous);
                         });
  }

 private:
  int64_t pixel_bytes() const { return width_ * element_bytes_; }

  void lay_out_pairs() {
    if (x_.input > INT32_MAX || std::ranges::max(x_.samples, {}, &Sample::count).count > 2) return;
    for (int64_t tap = 0; tap < 2; ++tap) {
      for (const Sample& sample : x_.samples) {
        // A single tap counts half twice, since a weight of zero would turn an infinity into NaN.
        const double weight =
            sample.count == 2 ? x_.weight(sample, tap) : (sample.count == 1 ? x_.weight(sample, 0) / 2 : 0);
        pair_places_.push_back(static_cast<int32_t>(sample.first + (sample.count == 2 ? tap : 0)));
        pair_weights_.push_back(static_cast<float>(weight));
      }
    }
  }

  void interpolate(const void* line, Interval outputs, std::byte* out) const {
    if (pair_places_.empty())
      return resample(dtype_, line, std::span(x_.samples).subspan(outputs.first, outputs.size()),
                      x_.weights.data(), width_, out);
    const int32_t* places = pair_places_.data() + outputs.first;
    const float* weights = pair_weights_.data() + outputs.first;
    resample_pairs(static_cast<const float*>(line),
                   {{places, places + x_.output}, {weights, weights + x_.output}}, outputs.size(),
                   reinterpret_cast<float*>(out));
  }

  /// Lists the input lines and their weights, and returns how many there are.
  int64_t find_sources(const std::byte* input, int64_t line, const void** sources, double* weights) const {
    sources[0] = input;
    weights[0] = 1;
    int64_t count = 1;
    int64_t step = x_.input * pixel_bytes();
    for (auto axis = outer_.rbegin(); axis != outer_.rend(); step *= axis->input, ++axis) {
      const Sample sample = (*axis)[line % axis->output];
      line /= axis->output;
      for (int64_t tap = sample.count - 1; tap >= 0; --tap) {
        for (int64_t j = 0; j < count; ++j) {
          sources[tap * count + j] = static_cast<const std::byte*>(sources[j]) + (sample.first + tap) * step;
          weights[tap * count + j] = weights[j] * axis->weight(sample, tap);
        }
      }
      count *= sample.count;
    }
    return count;
  }

  /// Returns the input line if it is the only source. `previous` is that of the output line just before.
  const void* make_line(const Call& call, int worker, int64_t line, Interval outputs,
                        const void* previous) const {
    const void** sources = sources_(call, worker);
    double* weights = weights_(call, worker);
    const int64_t count = find_sources(call.in(0), line, sources, weights);
    std::byte* out = call.out(0) + (line * x_.output + outputs.first) * pixel_bytes();
    if (count == 0) {
      fill(out, outputs.size());
      return nullptr;
    }
    const void* only = count == 1 && weights[0] == 1 ? sources[0] : nullptr;
    if (only != nullptr && only == previous) {
      std::memcpy(out, out - x_.output * pixel_bytes(), static_cast<size_t>(x_.output * pixel_bytes()));
      return only;
    }

    if (copies_) {
      gather_elements(static_cast<const std::byte*>(only), positions_.data() + outputs.first, outputs.size(),
                      pixel_bytes(), out);
    } else {
      if (only == nullptr) {
        blend({.kind = Blend::Kind::kWeighted,
               .dtype = dtype_,
               .sources = {sources, static_cast<size_t>(count)},
               .weights = weights,
               .width = x_.input * width_,
               .out = blended_(call, worker)});
      }
      interpolate(only != nullptr ? only : blended_(call, worker), outputs, out);
    }
    for (int64_t i = 0; crops_ && i < outputs.size(); ++i) {
      if (x_.samples[outputs.first + i].count == 0) fill(out + i * pixel_bytes(), 1);
    }
    return only;
  }

  void fill(std::byte* out, int64_t pixels) const {
    for (int64_t i = 0; i < pixels * width_; ++i)
      std::memcpy(out + i * element_bytes_, fill_, static_cast<size_t>(element_bytes_));
  }

  DType dtype_;
  int64_t element_bytes_;
  int64_t width_;
  bool copies_;
  bool crops_;
  int64_t pixels_;
  ResizedAxis x_;
  std::vector<ResizedAxis> outer_;
  std::vector<int64_t> positions_;
  std::vector<int32_t> pair_places_;
  std::vector<float> pair_weights_;
  alignas(16) std::byte fill_[16] = {};
  WorkerArray<const void*> sources_;
  WorkerArray<double> weights_;
  WorkerArray<std::byte> blended_;
};

Step bind_resize(Binding& b) {
  std::vector<ResizedAxis> axes = resized_axes(b);
  int64_t width = 1;
  for (; !axes.empty() && axes.back().samples.empty(); axes.pop_back()) width *= axes.back().input;
  if (!axes.empty()) return Resizer(b, std::move(axes), width);
  b.view(0, 0);
  return {};
}

}  // namespace

KernelTable resize_kernels() { return {{Resize::def, bind_resize}}; }

}  // namespace sardonyx::cpu

#include "cpu/image/plain.h"

#include "cpu/image/transposed.h"
#include "ops/conv.h"

namespace sardonyx::cpu {
namespace {

/// The input pixel that an output pixel meets under a tap, or -1.
int64_t source_pixel(const Geometry& g, bool transposed, int64_t pixel, int64_t tap) {
  int64_t source = 0;
  int64_t step = 1;
  for (size_t i = g.axes.size(); i-- > 0; step *= g.axes[i].input) {
    const Axis& axis = g.axes[i];
    const int64_t output = pixel % axis.output;
    const int64_t offset = tap % axis.taps * axis.dilation;
    int64_t place = axis.start(output) + offset;
    if (transposed) {
      place = output + axis.before - offset;
      place = place % axis.stride == 0 ? place / axis.stride : -1;
    }
    if (place < 0 || place >= axis.input) return -1;
    source += place * step;
    pixel /= axis.output;
    tap /= axis.taps;
  }
  return source + pixel * step;
}

}  // namespace

Step bind_double_conv(Binding& b) {
  const auto* conv = b.operation().op.as<Conv>();
  const bool transposed = conv == nullptr;
  const Geometry g = transposed
                         ? transposed_geometry(b)
                         : Geometry::of(conv->window, b.in(0).shape, std::span(b.in(1).shape).subspan(2));
  const int64_t groups = transposed ? b.attrs<ConvTranspose>().groups : conv->groups;
  const int64_t columns = b.out(0).dim(-1);
  const int64_t inputs = g.channels / groups;
  const int64_t outputs = columns / groups;
  const int64_t taps = b.in(1).size == 0 ? 0 : g.taps();
  const int64_t input_step = transposed ? outputs * taps : taps;
  const int64_t output_step = transposed ? taps : inputs * taps;
  return [=, has_bias = b.has(2), has_scale = b.has(3)](const Call& call) {
    call.team.for_ranges(
        g.output_pixels(), 4096 / (columns * (inputs * taps + 1)) + 1,
        [&](int64_t first, int64_t last, int /*worker*/) {
          for (int64_t pixel = first; pixel < last; ++pixel) {
            double* sums = call.out<double>(0) + pixel * columns;
            std::fill_n(sums, columns, 0.0);
            for (int64_t tap = 0; tap < taps; ++tap) {
              const int64_t source = source_pixel(g, transposed, pixel, tap);
              for (int64_t group = 0; source >= 0 && group < groups; ++group) {
                const double* x = call.in<double>(0) + source * g.channels + group * inputs;
                const double* weights = call.in<double>(1) + group * inputs * outputs * taps + tap;
                for (int64_t i = 0; i < inputs; ++i) {
                  for (int64_t o = 0; o < outputs; ++o)
                    sums[group * outputs + o] += x[i] * weights[i * input_step + o * output_step];
                }
              }
            }
            for (int64_t c = 0; c < columns; ++c) {
              if (has_scale) sums[c] *= call.in<double>(3)[c];
              if (has_bias) sums[c] += call.in<double>(2)[c];
            }
          }
        });
  };
}

}  // namespace sardonyx::cpu

// The backward primitives that are sums over rows, and the gradient of pooling.

#include "ops/backward.h"

#include "cpu/image/counted_taps.h"
#include "cpu/image/geometry.h"
#include "cpu/training/filter_gradient.h"
#include "cpu/training/partial_sums.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

Step bind_sum_to(Binding& b) {
  const Operand& x = b.in(0);
  if (x.size == b.out(0).size) {
    b.view(0, 0);
    return {};
  }
  int kept_from = x.rank();  // the last axes, which are added as runs
  while (b.out(0).dim(kept_from - 1) == x.dim(kept_from - 1)) --kept_from;
  return bind_for_floats(x, [&]<class T>(T) {
    return
        [kept_from, from = x.shape, to = b.out(0).shape, size = b.out(0).size,
         runs = x.size_between(0, kept_from), run = x.size_between(kept_from, x.rank())](const Call& call) {
          std::fill_n(call.out<T>(0), size, T{0});
          for (int64_t index = 0; index < runs; ++index) {
            int64_t offset = 0;
            for (int64_t axis = kept_from - 1, rest = index, stride = run; axis >= 0; --axis) {
              offset += rest % from[axis] % to[axis] * stride;
              rest /= from[axis];
              stride *= to[axis];
            }
            training_loops<T>().add_scaled(call.in<T>(0) + index * run, 1, run, call.out<T>(0) + offset);
          }
        };
  });
}

Step bind_comoment(Binding& b) {
  const int64_t width = b.out(0).size;
  return bind_for_floats(b.in(0), [&]<class T>(T) {
    return [width, sums = PartialSums<T>(b, b.in(0).size / width, parts_for(b.in(0).size), width)](
               const Call& call) {
      call.team.for_each(sums.parts(), [&](int64_t part, int) {
        const int64_t first = sums.first_item(part);
        training_loops<T>().comoments(call.in<T>(0) + first * width, call.in<T>(1) + first * width,
                                      call.in<T>(2), call.in<T>(3), sums.first_item(part + 1) - first, width,
                                      sums.part(call, part));
      });
      sums.add_up(call, 0, width, call.out<T>(0));
    };
  });
}

Step bind_layer_norm_gradient(Binding& b) {
  const int64_t width = b.in(0).dim(-1);
  b.may_overwrite(0, 1);
  return bind_for_floats(b.in(0), [&]<class T>(T) {
    return [width, norm = b.attrs<LayerNormGradient>(),
            sums = PartialSums<T>(b, b.in(0).size / width, parts_for(b.in(0).size), 2 * width)](
               const Call& call) {
      call.team.for_each(sums.parts(), [&](int64_t part, int) {
        T* own = sums.part(call, part);
        std::fill_n(own, 2 * width, T{0});
        for (int64_t at = sums.first_item(part) * width; at < sums.first_item(part + 1) * width;
             at += width) {
          training_loops<T>().layer_norm_row(call.in<T>(0) + at, call.in<T>(1) + at, call.in<T>(2), width,
                                             static_cast<T>(norm.epsilon), norm.centered, call.out<T>(0) + at,
                                             own, own + width);
        }
      });
      sums.add_up(call, 0, width, call.out<T>(1));
      sums.add_up(call, width, width, call.out<T>(2));
    };
  });
}

/// Windows overlap, so each image is one task.
template <class T>
class PoolGradientStep {
 public:
  explicit PoolGradientStep(Binding& b)
      : kind_(b.attrs<PoolGradient>().pool.kind),
        geometry_(Geometry::of(b.attrs<PoolGradient>().pool.window, b.in(0).shape,
                               b.attrs<PoolGradient>().pool.taps)),
        sources_(b, geometry_.most_sources()),
        offsets_(b, geometry_.most_sources() * std::min(geometry_.x().taps, geometry_.x().input)) {}

  void operator()(const Call& call) const {
    const int64_t size = geometry_.input_lines() / geometry_.batch * geometry_.line_size();
    const int64_t lines = geometry_.output_lines() / geometry_.batch;
    call.team.for_each(geometry_.batch, [&](int64_t image, int worker) {
      std::fill_n(call.out<T>(0) + image * size, size, T{0});
      for (int64_t line = image * lines; line < (image + 1) * lines; ++line) run_line(call, worker, line);
    });
  }

 private:
  void run_line(const Call& call, int worker, int64_t line) const {
    const TrainingLoops<T>& loops = training_loops<T>();
    const Axis& x = geometry_.x();
    const int64_t channels = geometry_.channels;
    const auto sources = geometry_.sources(line, {}, sources_(call, worker));
    int64_t* offsets = offsets_(call, worker);
    for (int64_t output = 0; output < x.output; ++output) {
      const Interval taps = x.taps_inside(output);
      int64_t count = 0;
      for (const SourceLine& source : sources) {
        for (int64_t tap = taps.first; tap < taps.last; ++tap) {
          offsets[count++] = (source.line * x.input + x.start(output) + tap * x.dilation) * channels;
        }
      }
      const int64_t pixel = line * x.output + output;
      const T* dy = call.in<T>(2) + pixel * channels;
      if (kind_ == Pool::Kind::kMax) {
        loops.route_maxima(call.in<T>(0), call.in<T>(1) + pixel * channels, dy, offsets, count, channels,
                           call.out<T>(0));
        continue;
      }
      const T share = 1 / divisor(pixel);
      for (int64_t i = 0; i < count; ++i) loops.add_scaled(dy, share, channels, call.out<T>(0) + offsets[i]);
    }
  }

  T divisor(int64_t pixel) const {
    double count = 1;
    for (size_t i = geometry_.axes.size(); i-- > 0; pixel /= geometry_.axes[i].output) {
      count *= counted_taps(kind_, geometry_.axes[i], pixel % geometry_.axes[i].output);
    }
    return static_cast<T>(count);
  }

  Pool::Kind kind_;
  Geometry geometry_;
  WorkerArray<SourceLine> sources_;
  WorkerArray<int64_t> offsets_;
};

Step bind_pool_gradient(Binding& b) {
  return bind_for_floats(b.in(0), [&]<class T>(T) { return PoolGradientStep<T>(b); });
}

}  // namespace

KernelTable backward_kernels() {
  return {{SumTo::def, bind_sum_to},
          {Comoment::def, bind_comoment},
          {LayerNormGradient::def, bind_layer_norm_gradient},
          {PoolGradient::def, bind_pool_gradient},
          {ConvFilterGradient::def, bind_filter_gradient}};
}

}  // namespace sardonyx::cpu

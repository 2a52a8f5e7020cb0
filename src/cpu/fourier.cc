#include "ops/fourier.h"

#include <algorithm>
#include <mutex>

#include "base/fork_safe_mutex.h"
#include "base/scalar.h"
#include "cpu/kernels/fft.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// The samples that are worth handing to another thread.
constexpr int64_t kGrain = 256;

/// The inverse is the forward transform between two conjugations.
struct Transform {
  Fourier op;
  int64_t length;
  int64_t in_length;
  int64_t in_parts;
  int64_t out_length;
  int64_t out_parts;

  template <class T>
  void read(const T* x, int64_t signals, FftSample* samples) const {
    const bool mirrored = op.inverse && op.onesided;
    const int64_t count = std::min(in_length, mirrored ? length / 2 + 1 : length);
    const double sign = op.inverse ? -1 : 1;
    std::fill_n(samples, length, FftSample{});
    for (int64_t lane = 0; lane < signals; ++lane, x += in_length * in_parts) {
      for (int64_t i = 0; i < count; ++i) {
        samples[i].real[lane] = x[i * in_parts];
        if (in_parts == 2) samples[i].imag[lane] = sign * x[2 * i + 1];
      }
    }
    for (int64_t i = 1; mirrored && i < length - i; ++i) {
      samples[length - i] = samples[i];
      for (double& part : samples[length - i].imag) part = -part;
    }
  }

  template <class T>
  void write(const FftSample* samples, int64_t signals, T* out) const {
    const double scale = op.inverse ? 1 / static_cast<double>(length) : 1;
    const double imag_scale = op.inverse ? -scale : scale;
    for (int64_t lane = 0; lane < signals; ++lane, out += out_length * out_parts) {
      for (int64_t i = 0; i < out_length; ++i) {
        out[i * out_parts] = static_cast<T>(scale * samples[i].real[lane]);
        if (out_parts == 2) out[2 * i + 1] = static_cast<T>(imag_scale * samples[i].imag[lane]);
      }
    }
  }
};

/// Keeps the tables of the last length, as the number of signals changes more often.
class LastFft {
 public:
  std::shared_ptr<const Fft> get(int64_t length) {
    const std::lock_guard lock(mutex_);
    if (length != length_) fft_ = std::make_shared<const Fft>(length);
    length_ = length;
    return fft_;
  }

 private:
  ForkSafeMutex mutex_;
  int64_t length_ = 0;
  std::shared_ptr<const Fft> fft_;
};

Step bind_fourier(LastFft& tables, Binding& b) {
  const Transform t{b.attrs<Fourier>(), b.ints(1)[0],     b.in(0).dim(-2),
                    b.in(0).dim(-1),    b.out(0).dim(-2), b.out(0).dim(-1)};
  require(t.length <= INT32_MAX, "cannot transform {} samples at once", t.length);
  const std::shared_ptr<const Fft> fft = tables.get(t.length);
  const size_t room = b.worker_scratch(fft->room() * sizeof(FftSample));
  Step step;
  visit_dtype<float, double>(b.in(0).dtype, [&]<class T>(std::type_identity<T>) {
    step = [t, fft, room, count = b.out(0).size / (t.out_length * t.out_parts)](const Call& call) {
      call.team.for_ranges(
          count, kFftLanes * ceil_div(kGrain, t.length), [&](int64_t begin, int64_t end, int worker) {
            auto* samples = call.worker_scratch<FftSample>(worker, room);
            for (int64_t first = begin; first < end; first += kFftLanes) {
              const int64_t signals = std::min<int64_t>(kFftLanes, end - first);
              t.read(call.in<T>(0) + first * t.in_length * t.in_parts, signals, samples);
              t.write(fft->run(samples), signals, call.out<T>(0) + first * t.out_length * t.out_parts);
            }
          });
    };
  });
  return step;
}

Kernel prepare_fourier(Preparation& /*p*/) {
  return {.bind = [tables = std::make_shared<LastFft>()](Binding& b) { return bind_fourier(*tables, b); }};
}

}  // namespace

KernelTable fourier_kernels() { return {{Fourier::def, prepare_fourier}}; }

}  // namespace sardonyx::cpu

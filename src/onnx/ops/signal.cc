#include <numbers>

#include "onnx/import.h"
#include "ops/elementwise.h"
#include "ops/fourier.h"
#include "ops/log1p.h"
#include "ops/movement.h"

namespace sardonyx::onnx {
namespace {

Val scalar_input(const Import& n, size_t index, DType dtype) {
  return reshape(cast(n.input(index), dtype), {});
}
Val integer_input(const Import& n, size_t index) { return scalar_input(n, index, DType::kInt64); }
Val to_double(Val x) { return cast(x, DType::kFloat64); }

Val import_dft(Import& n) {
  const Val x = n.input(0);
  const Fourier op{n.flag("inverse"), n.flag("onesided")};
  const double given_axis = n.has_input(2) ? n.constant_number(2) : -2;
  require(given_axis >= -x.rank() && given_axis < x.rank(), "there is no axis {} in {}", given_axis,
          x.type());
  const int axis = n.opset() < 20 ? n.axis_attr("axis", x.rank(), 1)
                                  : normalize_axis(static_cast<int>(given_axis), x.rank());
  require(axis != x.rank() - 1,
          "the last axis holds the real and imaginary parts, and cannot be transformed");
  const Val samples = size_of(x, axis);
  const Val length = n.has_input(1)              ? integer_input(n, 1)
                     : op.inverse && op.onesided ? (samples - 1) * 2
                                                 : samples;
  return move_axis(n.builder().add(op, {move_axis(x, axis, -2), length}), -2, axis);
}

Val import_stft(Import& n) {
  const Val signal = n.input(0).rank() == 2 ? unsqueeze(n.input(0), {2}) : n.input(0);
  require(signal.rank() == 3, "expected [batch, samples, parts], got {}", signal.type());
  const Val window = n.optional_input(2);
  require(!window || window.rank() == 1, "the window must be a vector");
  const Val given_step = integer_input(n, 1);
  const Val step = checked(given_step, {given_step - 1}, "frame_step must be positive");
  const Val length = n.has_input(3) ? integer_input(n, 3) : window ? size_of(window, 0) : size_of(signal, 1);
  const Val spare = size_of(signal, 1) - length;
  const Val count = checked(spare, {spare}, "the frames are longer than the signal") / step + 1;
  Val frames = gather(signal, unsqueeze(iota(count) * step, {1}) + iota(length), 1);
  if (window) frames = frames * reshape(window, {length, 1});
  return n.builder().add(Fourier{false, n.flag("onesided", true)}, {frames, length});
}

/// a - b cos(t) + c cos(2t) over one period.
Val cosine_window(const Import& n, double a, double b, double c) {
  const Val size = integer_input(n, 0);
  const Val period = to_double(n.flag("periodic", true) ? size : size - 1);
  const Val angles =
      to_double(iota(checked(size, {size}, "the size is negative"))) * (2 * std::numbers::pi) / period;
  Val window = a - b * apply(Math::kCos, angles);
  if (c != 0) window = window + c * apply(Math::kCos, angles * 2);
  return cast(window, n.dtype_attr("output_datatype", DType::kFloat32));
}

Val import_hamming_window(Import& n) {
  if (n.opset() < 29) return cosine_window(n, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(n, n.float_attr("alpha", 0.54F), n.float_attr("beta", 0.46F), 0);
}

/// Triangles whose corners are evenly spaced on the mel scale, log(1 + f / 700), and rounded down to bins.
Val import_mel_weights(Import& n) {
  const Val bands = integer_input(n, 0);
  const Val length = integer_input(n, 1);
  const Val low = log1p(scalar_input(n, 3, DType::kFloat64) / 700);
  const Val step = (log1p(scalar_input(n, 4, DType::kFloat64) / 700) - low) / to_double(bands + 2);
  const auto corners = [&](int offset) {
    const Val hertz = 700 * apply(Math::kExpm1, to_double(iota(bands) + offset) * step + low);
    return floor(to_double(length + 1) * hertz / scalar_input(n, 2, DType::kFloat64));
  };
  const Val left = corners(0);
  const Val peak = corners(1);
  const Val right = corners(2);
  const Val bins = unsqueeze(to_double(iota(length / 2 + 1)), {1});
  const Val slope = where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak));
  const Val weights = where(equal(bins, peak), 1, where((bins > left) & (bins < right), slope, 0));
  return cast(weights, n.dtype_attr("output_datatype", DType::kFloat32));
}

}  // namespace

Family signal_family() {
  return {kOnnxDomain,
          {
              {"DFT", import_dft},
              {"STFT", import_stft},
              {"HannWindow", [](Import& n) { return cosine_window(n, 0.5, 0.5, 0); }},
              {"HammingWindow", import_hamming_window},
              {"BlackmanWindow", [](Import& n) { return cosine_window(n, 0.42, 0.5, 0.08); }},
              {"MelWeightMatrix", import_mel_weights},
          }};
}

}  // namespace sardonyx::onnx

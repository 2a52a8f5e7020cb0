// Each result is a weighted sum over up to three resized axes. For each place on those the host has listed
// its first source, their number, and where their weights begin.

struct Sample {
  I first = 0, count = 1;
  const double* weights = nullptr;
};

KERNEL resize(ARGS) {
  await_inputs();
  if (thread_index() >= a.count) return;
  const I at = thread_index() * V;
  Sample samples[3];
  const T* x = a.x + a.kept(at);
  UNROLL for (int axis = 0; axis < AXES; ++axis) {
    I rest = a.inner_sizes[axis].quotient(at);
    const i64* entry = a.samples + 3 * (a.first_samples[axis] + peel(rest, a.sizes[axis]));
    samples[axis] = {I(entry[0]), I(entry[1]), a.weights + entry[2]};
    x += samples[axis].first * a.strides[axis];
  }
  if (samples[0].count == 0 || samples[1].count == 0 || samples[2].count == 0)
    return emit(a, at, generate<V>([&](int) { return to<T>(a.extrapolation); }));
  if constexpr (NEAREST) {
    emit(a, at, load<V>(x));
  } else {
    const auto weight = [&](int axis, I tap) {
      return Wide<T>(axis < AXES ? samples[axis].weights[tap] : 1);
    };
    Vec<Wide<T>, V> sums{};
    ROLLED for (I i = 0; i < samples[0].count; ++i) {
      ROLLED for (I j = 0; j < samples[1].count; ++j) {
        ROLLED for (I k = 0; k < samples[2].count; ++k) {
          const auto values = load<V>(x + (i * a.strides[0] + j * a.strides[1] + k * a.strides[2]));
          const Wide<T> factor = weight(0, i) * weight(1, j) * weight(2, k);
          UNROLL for (int n = 0; n < V; ++n) sums[n] = math_add(sums[n], math_mul(widen(values[n]), factor));
        }
      }
    }
    emit(a, at, sums);
  }
}

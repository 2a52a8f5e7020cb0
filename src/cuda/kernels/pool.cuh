#include "window.cuh"

enum { MAXIMUM, MEAN, PADDED_MEAN, SUM };

KERNEL pool(ARGS) {
  using Real = Wide<T>;
  const I at = thread_index() * V;
  const Window window(a, at);
  await_inputs();
  if (thread_index() >= a.count) return;
  auto results = generate<V>([](int) { return KIND == MAXIMUM ? lowest<Real>() : Real(0); });
  int counted = 0;
  window.for_taps([&](int tap, bool inside, I pixel) {
    const auto x = load_if<V>(inside, a.x + (pixel * a.channels.value + window.channel));
    UNROLL for (int j = 0; j < V; ++j) {
      if (inside)
        results[j] = KIND == MAXIMUM ? math_max(results[j], widen(x[j])) : math_add(results[j], widen(x[j]));
    }
    bool counts = inside;
    if (KIND == PADDED_MEAN) {
      counts = true;
      UNROLL for (int axis = 0; axis < RANK; ++axis) counts &=
          window.position(tap, axis) < a.padded_ends[axis];
    }
    counted += counts;
  });
  if (KIND == MEAN || KIND == PADDED_MEAN)
    results = generate<V>([&](int j) { return Real(results[j] / counted); });
  emit(a, at, results);
}

// A convolution with one filter for each channel. The weights are [taps..., channels].

#include "window.cuh"

KERNEL depthwise(ARGS) {
  const I at = thread_index() * V;
  const Window window(a, at);
  await_inputs();
  if (thread_index() >= a.count) return;
  const Operands operands = fetch(a, at);
  Vec<Wide<T>, V> sums{};
  window.for_taps([&](int tap, bool inside, I pixel) {
    const auto x = load_if<V>(inside, a.x + (pixel * a.channels.value + window.channel));
    const auto weights = load<V>(a.weights + (tap * a.channels.value + window.channel));
    UNROLL for (int j = 0; j < V; ++j) sums[j] = fma(widen(x[j]), widen(weights[j]), sums[j]);
  });
  finish(a, at, sums, operands);
}

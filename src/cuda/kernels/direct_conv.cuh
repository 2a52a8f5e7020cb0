// Any convolution, a thread for each result, for what cuDNN declines. The weights are [M, taps..., C /
// groups] or, if TRANSPOSED, [C, taps..., M / groups].

#include "window.cuh"

KERNEL direct_conv(ARGS) {
  await_inputs();
  const I at = thread_index();
  if (at >= a.count) return;
  const Window window(a, at);
  I group = window.channel;
  const I member = peel(group, a.group_outputs);
  Wide<T> sum = 0;
  for (int tap = 0; tap < TAPS; ++tap) {
    I pixel;
    if (!window.find(tap, window.image, pixel)) continue;
    for (I c = 0; c < a.group_inputs; ++c) {
      const I input = group * a.group_inputs + c;
      const I weight = TRANSPOSED ? (input * TAPS + tap) * a.group_outputs.value + member
                                  : (window.channel * TAPS + tap) * a.group_inputs + c;
      sum = fma(widen(a.x[pixel * a.input_channels + input]), widen(a.weights[weight]), sum);
    }
  }
  emit(a, at, Vec<Wide<T>, 1>{sum});
}

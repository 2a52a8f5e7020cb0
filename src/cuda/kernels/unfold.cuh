// Lays each window's taps, with CHANNELS elements each, side by side as channels, and pads them with zeros.

#include "window.cuh"

KERNEL unfold(ARGS) {
  const I at = thread_index() * V;
  const Window window(a, at);
  await_inputs();
  if (thread_index() >= a.count) return;
  emit(a, at, generate<V>([&](int j) {
         const u32 tap = u32(window.channel + j) / CHANNELS;
         const u32 channel = u32(window.channel + j) % CHANNELS;
         I pixel;
         const bool inside =
             window.find(tap, PLANAR ? window.image * CHANNELS + channel : window.image, pixel);
         return load_if<1>(inside && tap < TAPS, a.x + (PLANAR ? pixel : pixel * CHANNELS + channel))[0];
       }));
}

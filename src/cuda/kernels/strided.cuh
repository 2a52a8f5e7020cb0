// Transpose, Slice and Expand: reads x along a walk.

KERNEL strided(ARGS) {
  await_inputs();
  if (thread_index() >= a.count) return;
  const I at = thread_index() * V;
  const auto* from = a.x + (a.start + a.walk(at));
  if constexpr (CONTIGUOUS) {
    emit(a, at, load<V>(from));
  } else {
    emit(a, at, generate<V>([&](int j) { return from[j * a.walk.strides[0]]; }));
  }
}

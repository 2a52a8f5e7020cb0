// Each element is rounded once, and integers may wrap on the way to one that fits.

KERNEL range(ARGS) {
  await_inputs();
  const I at = thread_index();
  if (at < a.count) emit(a, at, Vec<T, 1>{to<T>(Exact(a.start) + Exact(at) * Exact(a.step))});
}

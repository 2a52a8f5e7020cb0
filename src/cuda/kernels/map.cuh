// An elementwise chain with nothing before it.

KERNEL map(ARGS) {
  await_inputs();
  if (thread_index() < a.count) emit(a, thread_index() * V, Vec<float, V>{});
}

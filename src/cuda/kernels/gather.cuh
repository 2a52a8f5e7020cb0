#include "lookup.cuh"

KERNEL gather(ARGS) {
  await_inputs();
  if (thread_index() >= a.count) return;
  I offset;
  const bool inside = look_up(a, thread_index() * V, offset);
  emit(a, thread_index() * V, load_if<V>(inside, a.x + offset));
}

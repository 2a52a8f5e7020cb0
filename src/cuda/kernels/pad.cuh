// `kept` is the size on each axis of what is left of x after cropping, and `start` is where that begins.

enum { CONSTANT, REFLECT, EDGE, WRAP };

inline I source_of(I position, I size) {
  if (MODE == CONSTANT || (position >= 0 && position < size)) return position;
  if (MODE == EDGE || size == 1) return position < 0 ? 0 : size - 1;
  const I period = MODE == REFLECT ? 2 * (size - 1) : size;
  const I phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

KERNEL pad(ARGS) {
  await_inputs();
  if (thread_index() >= a.count) return;
  const I at = thread_index() * V;
  I rest = at;
  I offset = a.start;
  bool inside = true;
  UNROLL for (int axis = RANK - 1; axis >= 0; --axis) {
    const I position = source_of(peel(rest, a.sizes[axis]) - a.before[axis], a.kept[axis]);
    inside &= position >= 0 && position < a.kept[axis];
    offset += (inside ? position : 0) * a.strides[axis];
  }
  auto values = load_if<V>(inside, a.x + offset);
  if (HAS_FILL && !inside) values = generate<V>([&](int) { return *a.fill; });
  emit(a, at, values);
}

// Running sums or products. LANES threads, a warp or just one, go along each line.

inline Total join(Total x, Total y) { return PRODUCT ? math_mul(x, y) : math_add(x, y); }

KERNEL cumulate(ARGS) {
  const int lane = threadIdx.x % LANES;
  I outer = I(blockIdx.x) * (THREADS / LANES) + threadIdx.x / LANES;
  await_inputs();
  if (outer >= a.lines) return;
  const I inner = peel(outer, a.stride);
  const auto position = [&](I step) {
    return (outer * a.length + (REVERSE ? a.length - 1 - step : step)) * a.stride.value + inner;
  };
  Total carried = PRODUCT;
  for (I step = lane; step - lane < a.length; step += LANES) {
    Total total =
        step < a.length && step >= EXCLUSIVE ? Total(widen(a.x[position(step - EXCLUSIVE)])) : PRODUCT;
    UNROLL for (int distance = 1; distance < LANES; distance *= 2) {
      const Total earlier = __shfl_up_sync(~0u, total, distance);
      if (lane >= distance) total = join(earlier, total);
    }
    total = join(carried, total);
    if (step < a.length) emit(a, position(step), Vec<Wide<T>, 1>{Wide<T>(total)});
    carried = LANES > 1 ? __shfl_sync(~0u, total, LANES - 1) : total;
  }
}

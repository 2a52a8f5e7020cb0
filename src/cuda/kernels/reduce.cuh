// LANES threads share each V results, and join their sums in a tree. If the last axis is reduced (ALONG) they
// are neighbours and read W elements at a time; otherwise neighbours have neighbouring results. A long
// reduction is cut into parts, whose results a second launch reduces.

enum { SUM, MEAN, PRODUCT, MINIMUM, MAXIMUM };

inline Sum identity() {
  return KIND == MINIMUM ? highest<Sum>() : KIND == MAXIMUM ? lowest<Sum>() : Sum(KIND == PRODUCT ? 1 : 0);
}

inline Sum join(Sum x, Sum y) {
  if (KIND == MINIMUM) return math_min(x, y);
  if (KIND == MAXIMUM) return math_max(x, y);
  return KIND == PRODUCT ? math_mul(x, y) : math_add(x, y);
}

KERNEL reduce(ARGS) {
  constexpr int GROUPS = THREADS / LANES;
  const int lane = ALONG ? threadIdx.x % LANES : threadIdx.x / GROUPS;
  const int group = ALONG ? threadIdx.x / LANES : threadIdx.x % GROUPS;
  I block = blockIdx.x;
  const I part = peel(block, a.parts);
  const I at = (block * GROUPS + group) * V;
  const I end = at < a.results ? min((part + 1) * a.part_length, a.length) : 0;
  await_inputs();

  const auto* x = a.x + (at < a.results ? a.kept(at) : 0);
  auto sums = generate<V>([](int) { return identity(); });
#pragma unroll 4
  for (I r = part * a.part_length + lane * W; r < end; r += LANES * W) {
    const auto values = load<V * W>(x + a.reduced(r));
    UNROLL for (int j = 0; j < V * W; ++j) sums[j % V] = join(sums[j % V], Sum(widen(values[j])));
  }

  const auto exchange = reinterpret_cast<Vec<Sum, V>*>(shared) + threadIdx.x;
  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    if (lane >= distance && lane < 2 * distance) *exchange = sums;
    __syncthreads();
    if (lane < distance)
      sums = generate<V>([&](int j) { return join(sums[j], exchange[distance * (ALONG ? 1 : GROUPS)][j]); });
  }
  if (lane != 0 || at >= a.results) return;
  if (KIND == MEAN) sums = generate<V>([&](int j) { return Sum(sums[j] / Sum(a.averaged)); });
  emit(a, part * a.results + at, convert<Bare>(sums));
}

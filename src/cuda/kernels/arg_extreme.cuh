// LANES neighbouring threads search each line, and compare their finds in a tree.

struct Find {
  Wide<T> value;
  I place;  // negative for none
};

inline Find better(const Find& x, const Find& y) {
  if (x.place < 0 || y.place < 0) return x.place < 0 ? y : x;
  const bool x_nan = x.value != x.value;
  const bool y_nan = y.value != y.value;
  if (x_nan != y_nan) return x_nan ? x : y;
  if (x_nan || x.value == y.value) return (x.place > y.place) == bool(LAST) ? x : y;
  return (x.value > y.value) == bool(LARGEST) ? x : y;
}

KERNEL arg_extreme(ARGS) {
  const int lane = threadIdx.x % LANES;
  const I line = I(blockIdx.x) * (THREADS / LANES) + threadIdx.x / LANES;
  I outer = line;
  const I inner = peel(outer, a.stride);
  await_inputs();
  Find best{0, -1};
  for (I place = lane; line < a.lines && place < a.length; place += LANES)
    best = better(best, {widen(a.x[(outer * a.length + place) * a.stride.value + inner]), place});
  Find* exchange = reinterpret_cast<Find*>(shared) + threadIdx.x;
  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    if (lane >= distance && lane < 2 * distance) *exchange = best;
    __syncthreads();
    if (lane < distance) best = better(best, exchange[distance]);
  }
  if (lane == 0 && line < a.lines) emit(a, line, Vec<i64, 1>{best.place});
}

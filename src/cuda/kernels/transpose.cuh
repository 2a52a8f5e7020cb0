// A transpose that changes the last axis. A block turns a square tile in shared memory, so that it both reads
// and writes whole lines. `across` is the input's last axis and `down` the output's.

constexpr int TILE = 32;

KERNEL transpose(ARGS) {
  const auto tile = reinterpret_cast<T(*)[TILE + 1]>(shared);
  I rest = blockIdx.x;
  const I across = peel(rest, a.tiles_across) * TILE;
  const I down = peel(rest, a.tiles_down) * TILE;
  const int lane = threadIdx.x % TILE;
  await_inputs();
  const T* from = a.x + a.input_rest(rest);
  UNROLL for (int step = 0; step < TILE; step += THREADS / TILE) {
    const int line = step + threadIdx.x / TILE;
    if (down + line < a.size_down && across + lane < a.size_across)
      tile[line][lane] = from[(down + line) * a.input_stride + across + lane];
  }
  __syncthreads();
  UNROLL for (int step = 0; step < TILE; step += THREADS / TILE) {
    const int line = step + threadIdx.x / TILE;
    if (across + line < a.size_across && down + lane < a.size_down)
      emit(a, a.output_rest(rest) + (across + line) * a.output_stride + down + lane,
           Vec<T, 1>{tile[lane][line]});
  }
}

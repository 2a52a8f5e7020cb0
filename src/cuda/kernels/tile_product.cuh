// Half-precision matrix products and convolutions with constant weights, for Hopper.
//
// A block computes a tile of BM x BN results. Its last warp has the copy engine fill a ring of stages, each
// with 64 columns of both operands; for a convolution the engine gathers the pixels under one tap, padding
// included. Each warpgroup multiplies 64 rows out of the ring. The sums then pass through shared memory, so
// that the epilogue reads and writes 16 bytes a thread.
//
// Two things make it quick on small problems. Weights are fetched while the kernel before still runs. And the
// depth may be split among the blocks of a cluster, which add up their tiles through each other's shared
// memory, always in the same order.

constexpr int DEPTH = 64;
constexpr int WORKERS = 2 * BM;
constexpr int LEFT_BYTES = BM * DEPTH * 2;
constexpr int STAGE_BYTES = (BM + BN) * DEPTH * 2;
// A row of sums has the first halves of its vectors, a gap, and their second halves. So neither the
// accumulators' layout nor the vectors' meets a bank conflict.
constexpr int PITCH = BN + 8;
constexpr int SECOND_HALVES = BN / 2 + 4;
constexpr int VECTORS = BM * BN / V;
constexpr int ITEMS = VECTORS / WORKERS;
constexpr int BATCH = ITEMS % 4 == 0 ? 4 : ITEMS % 3 == 0 ? 3 : ITEMS;

inline void wait_for(u32 barrier, u32 parity) {
  asm volatile(
      "{\n.reg .pred done;\nAGAIN:\nmbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n@!done bra "
      "AGAIN;\n}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

inline void copy_box(u32 to, const TensorMap& map, int column, int row, u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], "
      "[%4];" ::"r"(to),
      "l"(&map), "r"(column), "r"(row), "r"(barrier)
      : "memory");
}

/// The stages, and after them a pair of barriers for each.
struct Ring {
  u32 stage() const { return base + slot * STAGE_BYTES; }
  u32 full() const { return barriers + 16 * slot; }
  u32 empty() const { return full() + 8; }
  void advance() {
    if (++slot == size) slot = 0, parity ^= 1;
  }

  u32 base, barriers;
  int size;
  int slot = 0;
  u32 parity = 0;
};

/// This block's share: its tile, and its steps through the depth.
struct Share {
  explicit Share(const Args& a) {
    I block = blockIdx.x;
    rank = peel(block, a.split);
    column = peel(block, a.column_tiles) * BN;
    row = block * BM;
    first = a.split.quotient(rank * a.steps);
    end = a.split.quotient((rank + 1) * a.steps);
  }
  int rank, row, column, first, end;
};

inline void produce(const Args& a, const Share& share, const Ring& start) {
  I image = share.row;
  const int x = peel(image, a.output_width) * a.strides[1] - a.before[1];
  const int y = peel(image, a.output_height) * a.strides[0] - a.before[0];
  const auto weights_column = [&](I step) {
    const int chunk = peel(step, a.chunks);
    return step * a.channels + chunk * DEPTH;
  };
  const auto load_weights = [&](int step, const Ring& ring) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(ring.full()), "n"(STAGE_BYTES)
                 : "memory");
    copy_box(ring.stage() + LEFT_BYTES, a.weights, weights_column(step), share.column, ring.full());
  };
  const auto load_left = [&](I step, const Ring& ring) {
    if (!a.gathers) return copy_box(ring.stage(), a.left, step * DEPTH, share.row, ring.full());
    const int channel = peel(step, a.chunks) * DEPTH;
    const u16 across = peel(step, a.taps_across) * a.dilations[1];
    const u16 down = step * a.dilations[0];
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(ring.stage()),
        "l"(&a.left), "r"(channel), "r"(x), "r"(y), "r"(image), "r"(ring.full()), "h"(across), "h"(down)
        : "memory");
  };

  const int ahead = min(share.first + start.size, share.end);
  Ring ring = start;
  ROLLED for (int step = share.first; step < ahead; ++step, ring.advance()) load_weights(step, ring);
  ROLLED for (int step = ahead; share.row == 0 && step < share.end; ++step) {
    asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(&a.weights),
                 "r"(weights_column(step)), "r"(share.column)
                 : "memory");
  }
  await_inputs();
  ring = start;
  ROLLED for (int step = share.first; step < share.end; ++step, ring.advance()) {
    if (step >= ahead) {
      wait_for(ring.empty(), ring.parity ^ 1);
      load_weights(step, ring);
    }
    load_left(step, ring);
  }
}

/// A tile of rows of 128 bytes, swizzled, in groups of eight rows that are 1024 bytes apart.
inline u64 descriptor(u32 address) {
  return (address & 0x3FFFF) >> 4 | u64(1) << 16 | u64(1024 >> 4) << 32 | u64(1) << 62;
}

/// Keeps the compiler from moving uses of the sums across the asynchronous instructions.
inline void pin(float (&sums)[BN / 2]) {
  UNROLL for (int i = 0; i < BN / 2; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

inline void consume(const Share& share, Ring ring, float (&sums)[BN / 2]) {
  const u32 rows = __shfl_sync(~0u, threadIdx.x / 128, 0) * (64 * DEPTH * 2);
  u32 previous = 0;
  pin(sums);
  ROLLED for (int step = share.first; step < share.end; ++step, ring.advance()) {
    wait_for(ring.full(), ring.parity);
    const u64 left = descriptor(ring.stage() + rows);
    const u64 right = descriptor(ring.stage() + LEFT_BYTES);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL for (int k = 0; k < SLICES; ++k) multiply_add(sums, left + 2 * k, right + 2 * k);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
    if (step > share.first && threadIdx.x % 32 == 0)
      asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(previous) : "memory");
    previous = ring.empty();
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

inline void sync_workers() { asm volatile("bar.sync 1, %0;" ::"n"(WORKERS) : "memory"); }

inline void spill(const float (&sums)[BN / 2]) {
  const int lane = threadIdx.x % 32;
  float* to = reinterpret_cast<float*>(shared) + (threadIdx.x / 32 * 16 + lane / 4) * PITCH +
              (lane & 2 ? SECOND_HALVES : 0) + lane % 2 * 2;
  UNROLL for (int j = 0; j < BN / 8; ++j) {
    *reinterpret_cast<float2*>(to + 4 * j) = {sums[4 * j], sums[4 * j + 1]};
    *reinterpret_cast<float2*>(to + 4 * j + 8 * PITCH) = {sums[4 * j + 2], sums[4 * j + 3]};
  }
}

/// A vector of sums, from all the blocks of the cluster.
inline Vec<float, V> read_sums(const float* own, int split) {
  const auto read = [](const float* from) {
    return reinterpret<Vec<float, V>>(Vec<Vec<float, 4>, 2>{load<4>(from), load<4>(from + SECOND_HALVES)});
  };
  if (!CLUSTERED || split == 1) return read(own);
  Vec<float, V> total{};
  ROLLED for (int first = 0; first < split; first += 4) {
    Vec<float, V> parts[4] = {};
    UNROLL for (int i = 0; i < 4; ++i) {
      if (i < 2 || split > 2)
        parts[i] = read(static_cast<const float*>(__cluster_map_shared_rank(own, first + i)));
    }
    UNROLL for (int j = 0; j < V; ++j) total[j] += (parts[0][j] + parts[1][j]) + (parts[2][j] + parts[3][j]);
  }
  return total;
}

/// One of a thread's vectors of results. The blocks of a cluster each finish a part of the tile.
struct Item {
  Item(const Args& a, const Share& share, int index) {
    const int count = CLUSTERED ? a.split.quotient(VECTORS) : VECTORS;
    const int own = index * WORKERS + threadIdx.x;
    const u32 vector = CLUSTERED ? share.rank * count + own : own;
    const int row = vector / (BN / V);
    const int column = vector % (BN / V) * V;
    sums = reinterpret_cast<const float*>(shared) + row * PITCH + column / 2;
    live = own < count && share.row + row < a.rows && share.column + column < a.columns;
    at = live ? (share.row + row) * a.columns + share.column + column : 0;
  }
  const float* sums;
  bool live;
  I at;
};

extern "C" __global__ __launch_bounds__(THREADS, RESIDENT) void tile_product(ARGS) {
  const Share share(a);
  const Ring ring{shared_address(shared), shared_address(shared) + a.barriers, a.stages};
  if (threadIdx.x == WORKERS) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&a.weights) : "memory");
    asm volatile("prefetch.tensormap [%0];" ::"l"(&a.left) : "memory");
    ROLLED for (Ring each = ring; each.parity == 0; each.advance()) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(each.full()) : "memory");
      asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(each.empty()), "n"(WORKERS / 32)
                   : "memory");
    }
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __syncthreads();
  if (threadIdx.x >= WORKERS) {
    if (threadIdx.x == WORKERS) produce(a, share, ring);
    return;
  }

  Operands operands[BATCH];
  const auto fetch_batch = [&](int first) {
    UNROLL for (int i = 0; i < BATCH; ++i) operands[i] = fetch(a, Item(a, share, first + i).at);
  };
  await_inputs();
  if (ITEMS == BATCH) fetch_batch(0);
  float sums[BN / 2] = {};
  consume(share, ring, sums);
  sync_workers();
  spill(sums);
  if (ITEMS > BATCH) fetch_batch(0);

  const int split = CLUSTERED ? a.split.value : 1;
  if (split == 1) {
    sync_workers();
  } else {
    asm volatile("barrier.cluster.arrive.release;\nbarrier.cluster.wait.acquire;" ::: "memory");
  }
  ROLLED for (int first = 0; first * split < ITEMS; first += BATCH) {
    if (first > 0) fetch_batch(first);
    UNROLL for (int i = 0; i < BATCH; ++i) {
      const Item item(a, share, first + i);
      if (item.live) finish(a, item.at, read_sums(item.sums, split), operands[i]);
    }
  }
  // A block's shared memory must outlast its neighbours' reads.
  if (split > 1) asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
}

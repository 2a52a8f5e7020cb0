// Attention's two matrix products, for a warp's 16 queries: on halves, on TF32, and in true float32.

constexpr int BLOCK = 64;
constexpr int PIECE = 16 / sizeof(T);
constexpr int PADDED_SIZE = (SIZE + 15) / 16 * 16;
constexpr int PADDED_VALUE_SIZE = (VALUE_SIZE + 15) / 16 * 16;

/// BLOCK rows in shared memory. The extra 16 bytes put each of eight rows in other banks.
template <int COLUMNS, int PADDED>
struct Tile {
  using Element = T;

  /// Rows from `count` on, and the padding, become zeros.
  void fill(const T* from, I stride, I count) {
    constexpr int PIECES = PADDED / PIECE;
    UNROLL for (int first = 0; first < BLOCK * PIECES; first += THREADS) {
      const int row = (first + threadIdx.x) / PIECES;
      const int column = (first + threadIdx.x) % PIECES * PIECE;
      const bool inside = row < count && column < COLUMNS;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(&at[row][column])),
                   "l"(from + (inside ? row * stride + column : 0)), "r"(inside ? 16 : 0)
                   : "memory");
    }
  }

  /// Four matrices of 8 x 8, for whose rows each eight lanes give the places.
  template <bool TRANSPOSE>
  Vec<u32, 4> read(int row, int column) const {
    Vec<u32, 4> m;
    const u32 address = shared_address(&at[row][column]);
    if constexpr (TRANSPOSE) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                   : "r"(address)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                   : "r"(address)
                   : "memory");
    }
    return m;
  }

  T at[BLOCK][PADDED + PIECE];
};

struct Tiles {
  Tile<SIZE, PADDED_SIZE> q, k[2];
  Tile<VALUE_SIZE, PADDED_VALUE_SIZE> v[2];
};

#define MULTIPLY_ADD(shape, type)                                        \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type            \
      ".f32"                                                             \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])       \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(top), "r"(bottom))

inline void multiply_add(float (&sums)[4], const Vec<u32, 4>& left, u32 top, u32 bottom) {
  if constexpr (is_same<T, f16>) {
    MULTIPLY_ADD("m16n8k16", "f16");
  } else if constexpr (is_same<T, bf16>) {
    MULTIPLY_ADD("m16n8k16", "bf16");
  } else {
    MULTIPLY_ADD("m16n8k8", "tf32");
  }
}

inline u32 tf32(float x) {
  u32 rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(x));
  return rounded;
}

/// scores += q k', for the first GROUPS * 8 keys.
template <int GROUPS, class Rows>
void score_keys(float (&scores)[GROUPS][4], const Rows& q, const Rows& k) {
  const int lane = threadIdx.x % 32;
  const int warp_row = threadIdx.x / 32 * 16;
  const int row = warp_row + lane / 4;
  if constexpr (is_half<typename Rows::Element>) {
    UNROLL for (int d = 0; d < PADDED_SIZE; d += 16) {
      const auto queries = q.template read<false>(warp_row + lane % 16, d + lane / 16 * 8);
      UNROLL for (int g = 0; g < GROUPS; g += 2) {
        const auto m = k.template read<false>(8 * g + lane / 16 * 8 + lane % 8, d + (lane & 8));
        multiply_add(scores[g], queries, m[0], m[1]);
        multiply_add(scores[g + 1], queries, m[2], m[3]);
      }
    }
  } else if constexpr (!EXACT) {
    UNROLL for (int first = 0; first < SIZE; first += 8) {
      const int d = first + lane % 4;
      const auto queries = generate<4>([&](int j) { return tf32(q.at[row + j % 2 * 8][d + j / 2 * 4]); });
      UNROLL for (int g = 0; g < GROUPS; ++g) {
        multiply_add(scores[g], queries, tf32(k.at[8 * g + lane / 4][d]),
                     tf32(k.at[8 * g + lane / 4][d + 4]));
      }
    }
  } else {
    ROLLED for (int d = 0; d < SIZE; d += 4) {
      const auto queries = generate<2>([&](int half) { return load<4>(&q.at[row + 8 * half][d]); });
      UNROLL for (int key = 0; key < 2 * GROUPS; ++key) {
        const auto elements = load<4>(&k.at[key / 2 * 8 + lane % 4 * 2 + key % 2][d]);
        UNROLL for (int i = 0; i < 8; ++i) {
          float& score = scores[key / 2][i % 2 * 2 + key % 2];
          score = fmaf(queries[i % 2][i / 2], elements[i / 2], score);
        }
      }
    }
  }
}

/// results += weights v.
template <int GROUPS, int COLUMN_GROUPS, class Rows>
void add_values(float (&results)[COLUMN_GROUPS][4], const float (&weights)[GROUPS][4], const Rows& v) {
  const int lane = threadIdx.x % 32;
  if constexpr (is_half<typename Rows::Element>) {
    UNROLL for (int g = 0; g < GROUPS; g += 2) {
      // To be EXACT, what rounding takes from each weight goes through a second product.
      const auto packed = [&](auto part) {
        return generate<4>([&](int j) {
          return pack<typename Rows::Element>(part(weights[g + j / 2][j % 2 * 2]),
                                              part(weights[g + j / 2][j % 2 * 2 + 1]));
        });
      };
      const auto rounded = packed([](float x) { return x; });
      const auto rest = packed([](float x) { return x - widen(to<T>(x)); });
      UNROLL for (int d = 0; d < COLUMN_GROUPS; d += 2) {
        const auto m = v.template read<true>(8 * g + lane % 16, 8 * d + lane / 16 * 8);
        UNROLL for (int i = 0; i < (EXACT ? 4 : 2); ++i)
            multiply_add(results[d + i % 2], i < 2 ? rounded : rest, m[i % 2 * 2], m[i % 2 * 2 + 1]);
      }
    }
  } else if constexpr (!EXACT) {
    // The instruction pairs each key with the fourth after it, but any order does if both operands share it.
    UNROLL for (int g = 0; g < GROUPS; ++g) {
      const auto left = generate<4>([&](int j) { return tf32(weights[g][j % 2 * 2 + j / 2]); });
      const int key = 8 * g + lane % 4 * 2;
      UNROLL for (int d = 0; d < COLUMN_GROUPS; ++d) {
        multiply_add(results[d], left, tf32(v.at[key][8 * d + lane / 4]),
                     tf32(v.at[key + 1][8 * d + lane / 4]));
      }
    }
  } else {
    ROLLED for (int holder = 0; holder < 4; ++holder) {
      UNROLL for (int key = 0; key < 2 * GROUPS; ++key) {
        const auto pair = generate<2>(
            [&](int half) { return __shfl_sync(~0u, weights[key / 2][2 * half + key % 2], holder, 4); });
        UNROLL for (int d = 0; d < COLUMN_GROUPS; ++d) {
          const auto values = load<2>(&v.at[key / 2 * 8 + 2 * holder + key % 2][8 * d + lane % 4 * 2]);
          UNROLL for (int i = 0; i < 4; ++i) results[d][i] = fmaf(pair[i / 2], values[i % 2], results[d][i]);
        }
      }
    }
  }
}

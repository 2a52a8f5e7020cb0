// A row that LANES threads share. Each holds ITEMS vectors of it in registers, with their epilogue's
// operands, so that memory is read once and all at once. A row too long for that has ITEMS = 0, and is read
// on each pass.

using Real = Wide<T>;

class Row {
 public:
  explicit Row(const Args& args) : a(args), lane(threadIdx.x % LANES) {
    I row = I(blockIdx.x) * (THREADS / LANES) + threadIdx.x / LANES;
    length = row < a.rows ? a.length : 0;
    const I inner = peel(row, a.stride);
    start = length > 0 ? row * a.length * a.stride.value + inner : 0;
    UNROLL for (int i = 0; i < ITEMS; ++i) {
      if (column(i) >= length) continue;
      held[i] = load<V>(a.x + position(i));
      operands[i] = fetch(a, position(i));
    }
  }

  /// Joins `term(x)` over the whole row. Every thread of the block must call it.
  template <class Term, class Join>
  Real reduce(Real identity, Term term, Join join) const {
    Real total = identity;
    for_vectors([&](I i) {
      const Vec<T, V> values = vector(i);
      Real part = term(widen(values[0]));
      UNROLL for (int j = 1; j < V; ++j) part = join(part, term(widen(values[j])));
      total = join(total, part);
    });
    UNROLL for (int distance = (LANES < 32 ? LANES : 32) / 2; distance > 0; distance /= 2) {
      total = join(total, __shfl_xor_sync(~0u, total, distance));
    }
    if constexpr (LANES > 32) {
      Real* totals = reinterpret_cast<Real*>(shared);
      __syncthreads();
      if (lane % 32 == 0) totals[lane / 32] = total;
      __syncthreads();
      total = totals[0];
      UNROLL for (int warp = 1; warp < LANES / 32; ++warp) total = join(total, totals[warp]);
    }
    return total;
  }

  template <class Term>
  Real sum(Term term) const {
    return reduce(0, term, [](Real x, Real y) { return x + y; });
  }

  template <class Fn>
  void write(Fn fn) const {
    for_vectors([&](I i) {
      const Vec<T, V> values = vector(i);
      finish(a, position(i), generate<V>([&](int j) { return fn(widen(values[j])); }),
             ITEMS > 0 ? operands[i] : fetch(a, position(i)));
    });
  }

 private:
  I column(I i) const { return (i * LANES + lane) * V; }
  I position(I i) const { return start + column(i) * a.stride.value; }
  Vec<T, V> vector(I i) const { return ITEMS > 0 ? held[i] : load<V>(a.x + position(i)); }

  template <class Fn>
  void for_vectors(Fn fn) const {
    if constexpr (ITEMS > 0) {
      UNROLL for (int i = 0; i < ITEMS; ++i) {
        if (column(i) < length) fn(i);
      }
    } else {
      for (I i = 0; column(i) < length; ++i) fn(i);
    }
  }

  const Args& a;
  int lane;
  I length, start;
  Vec<T, V> held[ITEMS > 0 ? ITEMS : 1];
  Operands operands[ITEMS > 0 ? ITEMS : 1];
};

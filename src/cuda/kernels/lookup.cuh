// For each element that is gathered or scattered, `direct` gives the part of its offset in x that no index
// decides, and `tuples` the place of its INDICES indices, each for an axis with a size and a stride.

/// False, with a fault raised, if an index is out of range.
inline bool look_up(const Args& a, I at, I& offset) {
  const auto* tuple = a.indices + a.tuples(at);
  offset = a.direct(at);
  UNROLL for (int i = 0; i < INDICES; ++i) {
    const i64 index = tuple[i];
    if (index < -a.sizes[i] || index >= a.sizes[i]) return a.fault.raise(index, a.sizes[i]), false;
    offset += I(index < 0 ? index + a.sizes[i] : index) * a.strides[i];
  }
  return true;
}

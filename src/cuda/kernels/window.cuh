// One result's window over a channels-last tensor. RANK, TAPS and `taps_on` are constants, so that a small
// window unrolls into loads that are all in flight together.

struct Window {
  Window(const Args& args, I at) : a(args), image(at), channel(peel(image, a.channels)) {
    UNROLL for (int axis = RANK - 1; axis >= 0; --axis) place[axis] = peel(image, a.output_sizes[axis]);
  }

  /// Where a tap lies on an axis, which may be outside the input.
  I position(int tap, int axis) const {
    UNROLL for (int later = RANK - 1; later > axis; --later) tap /= taps_on(later);
    const I reach = tap % taps_on(axis) * a.dilations[axis] - a.before[axis];
    if (!TRANSPOSED) return place[axis] * a.strides[axis] + reach;
    return (place[axis] - reach) % a.strides[axis] == 0 ? (place[axis] - reach) / a.strides[axis] : -1;
  }

  /// Whether the tap is inside the input. If so, `pixel` counts through `outer` and the spatial axes.
  bool find(int tap, I outer, I& pixel) const {
    bool inside = true;
    Wrapping<I> index = outer;
    UNROLL for (int axis = 0; axis < RANK; ++axis) {
      const I at = position(tap, axis);
      inside &= Wrapping<I>(at) < Wrapping<I>(a.input_sizes[axis]);
      index = index * a.input_sizes[axis] + at;
    }
    pixel = inside ? index : 0;
    return inside;
  }

  /// Calls `visit(tap, inside, pixel)`.
  template <class Visit>
  void for_taps(Visit visit) const {
#pragma unroll(TAPS <= 25 ? TAPS : taps_on(RANK - 1) <= 11 ? taps_on(RANK - 1) : 1)
    for (int tap = 0; tap < TAPS; ++tap) {
      I pixel;
      const bool inside = find(tap, image, pixel);
      visit(tap, inside, pixel);
    }
  }

  const Args& a;
  I image;
  I channel;
  I place[RANK];
};

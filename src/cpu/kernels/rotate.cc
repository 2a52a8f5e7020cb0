#include "cpu/kernels/rotate.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/rotate.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;

struct Row {
  const float* x;
  const float* cos;
  const float* sin;
  float* out;
};

template <class D>
HWY_INLINE void store_weighed(D d, const Row& row, int64_t at, hn::Vec<D> own, hn::Vec<D> partners) {
  const auto sum =
      hn::Add(hn::Mul(own, hn::LoadU(d, row.cos + at)), hn::Mul(partners, hn::LoadU(d, row.sin + at)));
  hn::StoreU(sum, d, row.out + at);
}

/// The vectors at two places are each other's partners.
template <Pairing kPairing, class D>
HWY_INLINE void rotate_places(D d, const Row& row, int64_t first, int64_t second) {
  const auto a = hn::LoadU(d, row.x + first);
  const auto b = hn::LoadU(d, row.x + second);
  store_weighed(d, row, first, a, kPairing == Pairing::kSignedHalves ? hn::Neg(b) : b);
  store_weighed(d, row, second, b, a);
}

template <Pairing kPairing>
HWY_INLINE void rotate_row(const Row& row, int64_t width) {
  const Tag d;
  const hn::CappedTag<float, 1> single;
  int64_t at = 0;
  if constexpr (kPairing == Pairing::kNeighbours) {
#if HWY_TARGET != HWY_SCALAR
    for (; at + kLanesOf<Tag> <= width; at += kLanesOf<Tag>) {
      const auto own = hn::LoadU(d, row.x + at);
      store_weighed(d, row, at, own, hn::Reverse2(d, own));
    }
#endif
    for (; at < width; at += 2) rotate_places<kPairing>(single, row, at, at + 1);
  } else {
    const int64_t half = width / 2;
    for (; at + kLanesOf<Tag> <= half; at += kLanesOf<Tag>) rotate_places<kPairing>(d, row, at, half + at);
    for (; at < half; ++at) rotate_places<kPairing>(single, row, at, half + at);
  }
}

template <Pairing kPairing>
void rotate_all(Rotation job) {
  for (int64_t r = 0; r < job.rows; ++r) {
    rotate_row<kPairing>({job.x.data + r * job.x.stride, job.cos.data + r * job.cos.stride,
                          job.sin.data + r * job.sin.stride, job.out + r * job.width},
                         job.width);
  }
}

void rotate_any(const Rotation& job) {
  switch (job.pairing) {
    case Pairing::kNeighbours: return rotate_all<Pairing::kNeighbours>(job);
    case Pairing::kHalves: return rotate_all<Pairing::kHalves>(job);
    case Pairing::kSignedHalves: return rotate_all<Pairing::kSignedHalves>(job);
  }
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(rotate_any);

void rotate_rows(const Rotation& job) { HWY_DYNAMIC_DISPATCH(rotate_any)(job); }

}  // namespace sardonyx::cpu
#endif

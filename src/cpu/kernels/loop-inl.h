// Makes a Loop (loop.h) from a function of vectors or of single elements, for each target.

#if defined(SARDONYX_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_LOOP_INL_H
#undef SARDONYX_LOOP_INL_H
#else
#define SARDONYX_LOOP_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "cpu/kernels/loop.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Walks along an operand's rows. Where a row is one value, it stands still on a chunk filled with that
/// value, so that one loop serves every kind of broadcast.
template <class T, size_t kWidth>
class Cursor {
 public:
  HWY_INLINE Cursor(const TileOperand& operand, T* chunk)
      : row_(static_cast<const T*>(operand.data)),
        row_stride_(operand.row_stride),
        step_(operand.constant_along_row ? 0 : kWidth),
        chunk_(chunk) {}

  HWY_INLINE void start_row() {
    at_ = row_;
    if (step_ == 0) {
      const T value = *row_;
      for (size_t i = 0; i < kWidth; ++i) chunk_[i] = value;
      at_ = chunk_;
    }
    row_ += row_stride_;
  }
  HWY_INLINE const T* next() {
    const T* chunk = at_;
    at_ += step_;
    return chunk;
  }

 private:
  const T* row_;
  int64_t row_stride_;
  size_t step_;
  T* chunk_;
  const T* at_ = nullptr;
};

/// Calls `chunk(out, in...)` with pointers to each `kWidth` elements. Unrolling pays only where a chunk takes
/// less time than the step to the next.
template <size_t kWidth, bool kUnrolled, class Out, class... In, class Chunk, size_t... kIndex>
HWY_INLINE void for_chunks(const LoopCall& call, Chunk chunk, std::index_sequence<kIndex...> /*operands*/) {
  const auto walk = [&](auto... cursors) HWY_ATTR {
    const int64_t columns = call.columns;
    const int64_t out_stride = call.out_stride;
    Out* row = static_cast<Out*>(call.out);
    for (int64_t rows = call.rows; rows > 0; --rows, row += out_stride) {
      (cursors.start_row(), ...);
      Out* out = row;
      if constexpr (kUnrolled) {
        for (Out* const end = row + (columns & -int64_t{4 * kWidth}); out != end; out += 4 * kWidth) {
          HWY_UNROLL(4)
          for (size_t i = 0; i < 4; ++i) chunk(out + i * kWidth, cursors.next()...);
        }
      }
      HWY_UNROLL(1)
      for (; out != row + columns; out += kWidth) chunk(out, cursors.next()...);
    }
  };
  walk(Cursor<In, kWidth>(call.in[kIndex], std::array<In, kWidth>().data())...);
}

template <size_t kWidth, class Out, class... In, class Chunk>
HWY_INLINE void for_chunks(const LoopCall& call, Chunk chunk) {
  for_chunks<kWidth, false, Out, In...>(call, chunk, std::index_sequence_for<In...>());
}

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
inline constexpr int kFloatLanes = HWY_LANES(float);

/// A cost up to this marks a function of a few instructions.
inline constexpr int kLightCost = 1;

template <class T, int kCost, class Fn>
void run_unary(const LoopCall& call) {
  const hn::ScalableTag<T> d;
  const auto alpha = hn::Set(d, static_cast<T>(call.parameters->op.alpha));
  const auto beta = hn::Set(d, static_cast<T>(call.parameters->op.beta));
  const auto chunk = [&](T* out, const T* x) HWY_ATTR {
    if constexpr (std::is_invocable_v<Fn, decltype(alpha)>) {
      hn::StoreU(Fn()(hn::LoadU(d, x)), d, out);
    } else {
      hn::StoreU(Fn()(hn::LoadU(d, x), alpha, beta), d, out);
    }
  };
  for_chunks<HWY_LANES(T), kCost <= kLightCost, T, T>(call, chunk, std::index_sequence<0>());
}

/// `Fn` has no state, and takes a vector and optionally the op's alpha and beta.
template <int kCost, class T = float, class Fn>
Loop unary_loop(Fn /*fn*/) {
  return {run_unary<T, kCost, Fn>, HWY_LANES(T), kCost};
}

template <class T, int kCost, class Fn>
void run_binary(const LoopCall& call) {
  const hn::ScalableTag<T> d;
  const auto chunk = [&](T* out, const T* a, const T* b)
                         HWY_ATTR { hn::StoreU(Fn()(hn::LoadU(d, a), hn::LoadU(d, b)), d, out); };
  for_chunks<HWY_LANES(T), kCost <= kLightCost, T, T, T>(call, chunk, std::index_sequence<0, 1>());
}

template <int kCost, class T = float, class Fn>
Loop binary_loop(Fn /*fn*/) {
  return {run_binary<T, kCost, Fn>, HWY_LANES(T), kCost};
}

/// Enough to fill a vector with the narrowest of the types.
template <class... T>
inline constexpr size_t kChunkWidth = std::clamp<size_t>(HWY_MAX_BYTES / std::min({sizeof(T)...}), 8, 32);

/// A fixed count and a local result leave the compiler no remainder or overlap to allow for.
template <class Out, class... In, class Fn>
HWY_INLINE void for_elements(const LoopCall& call, Fn fn) {
  constexpr size_t kWidth = kChunkWidth<Out, In...>;
  for_chunks<kWidth, Out, In...>(call, [&](Out* out, const In*... in) HWY_ATTR {
    Out results[kWidth];
    for (size_t i = 0; i < kWidth; ++i) results[i] = static_cast<Out>(fn(in[i]...));
    std::memcpy(out, results, sizeof(results));
  });
}

template <class Fn, class Out, class... In>
void run_elements(const LoopCall& call) {
  for_elements<Out, In...>(call, Fn());
}

/// `Fn` has no state and takes single elements. The compiler vectorises it for the target.
template <class Out, class... In, class Fn>
Loop element_loop(Fn /*fn*/) {
  return {run_elements<Fn, Out, In...>, kChunkWidth<Out, In...>, std::max({sizeof(In)...}) < 8 ? 1 : 2};
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

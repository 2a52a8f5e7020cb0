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

/// Calls `chunk(out, in...)` with pointers to each `kWidth` elements.
template <size_t kWidth, class Out, class... In, class Chunk, size_t... kIndex>
HWY_INLINE void for_chunks(const LoopCall& call, Chunk chunk, std::index_sequence<kIndex...> /*operands*/) {
  const auto walk = [&](auto... cursors) HWY_ATTR {
    const int64_t columns = call.columns;
    const int64_t out_stride = call.out_stride;
    Out* row = static_cast<Out*>(call.out);
    for (int64_t rows = call.rows; rows > 0; --rows, row += out_stride) {
      (cursors.start_row(), ...);
      HWY_UNROLL(1)
      for (Out* out = row; out != row + columns; out += kWidth) chunk(out, cursors.next()...);
    }
  };
  walk(Cursor<In, kWidth>(call.in[kIndex], std::array<In, kWidth>().data())...);
}

template <size_t kWidth, class Out, class... In, class Chunk>
HWY_INLINE void for_chunks(const LoopCall& call, Chunk chunk) {
  for_chunks<kWidth, Out, In...>(call, chunk, std::index_sequence_for<In...>());
}

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
inline constexpr int kFloatLanes = HWY_LANES(float);

template <class Fn>
void run_unary(const LoopCall& call) {
  const Floats alpha = hn::Set(FloatTag(), static_cast<float>(call.parameters->op.alpha));
  const Floats beta = hn::Set(FloatTag(), static_cast<float>(call.parameters->op.beta));
  for_chunks<kFloatLanes, float, float>(call, [&](float* out, const float* x) HWY_ATTR {
    if constexpr (std::is_invocable_v<Fn, Floats>) {
      hn::StoreU(Fn()(hn::LoadU(FloatTag(), x)), FloatTag(), out);
    } else {
      hn::StoreU(Fn()(hn::LoadU(FloatTag(), x), alpha, beta), FloatTag(), out);
    }
  });
}

/// `Fn` has no state, and takes a vector of floats and optionally the op's alpha and beta.
template <class Fn>
Loop unary_loop(int cost, Fn /*fn*/) {
  return {run_unary<Fn>, kFloatLanes, cost};
}

template <class Fn>
void run_binary(const LoopCall& call) {
  for_chunks<kFloatLanes, float, float, float>(call, [](float* out, const float* a, const float* b) HWY_ATTR {
    hn::StoreU(Fn()(hn::LoadU(FloatTag(), a), hn::LoadU(FloatTag(), b)), FloatTag(), out);
  });
}

template <class Fn>
Loop binary_loop(int cost, Fn /*fn*/) {
  return {run_binary<Fn>, kFloatLanes, cost};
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

#include "ops/normalize.h"

#include <algorithm>

#include "cpu/kernels/normalize.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

// The elements that are worth handing to another thread.
constexpr int64_t kSoftmaxGrain = 4096;
constexpr int64_t kNormGrain = 8192;

Step bind_softmax(Binding& b) {
  const auto [axis, log] = b.attrs<Softmax>();
  const int64_t outer = b.in(0).size_between(0, axis);
  const int64_t length = b.in(0).dim(axis);
  const int64_t inner = b.in(0).size_between(axis + 1, b.in(0).rank());
  b.may_overwrite(0, 0);
  if (inner == 1) {
    return [=, log = log](const Call& call) {
      call.team.for_ranges(outer, ceil_div(kSoftmaxGrain, length), [&](int64_t begin, int64_t end, int) {
        softmax_rows(call.in<float>(0) + begin * length, end - begin, length, log,
                     call.out<float>(0) + begin * length);
      });
    };
  }
  // Its three passes should find a block in L2.
  const int64_t width = std::min(inner, length > 256 ? kMostSoftmaxColumns / 4 : kMostSoftmaxColumns);
  const int64_t blocks = ceil_div(inner, width);
  return [=, log = log](const Call& call) {
    call.team.for_ranges(outer * blocks, ceil_div(kSoftmaxGrain, length * width),
                         [&](int64_t begin, int64_t end, int) {
                           for (int64_t unit = begin; unit < end; ++unit) {
                             const int64_t column = unit % blocks * width;
                             const int64_t at = unit / blocks * length * inner + column;
                             softmax_columns(call.in<float>(0) + at, length, std::min(width, inner - column),
                                             inner, log, call.out<float>(0) + at);
                           }
                         });
  };
}

Step bind_layer_norm(Binding& b) {
  const LayerNorm& op = b.attrs<LayerNorm>();
  const int64_t length = b.in(0).dim(-1);
  b.may_overwrite(0, 0);
  return [op, length, rows = b.in(0).size / length, scaled = b.has(1), biased = b.has(2)](const Call& call) {
    const RowNorm norm{length, static_cast<float>(op.epsilon), op.centered,
                       scaled ? call.in<float>(1) : nullptr, biased ? call.in<float>(2) : nullptr};
    call.team.for_ranges(rows, ceil_div(kNormGrain, length), [&](int64_t begin, int64_t end, int) {
      normalize_rows(norm, call.in<float>(0) + begin * length, end - begin,
                     call.out<float>(0) + begin * length);
    });
  };
}

}  // namespace

KernelTable normalize_kernels() { return {{Softmax::def, bind_softmax}, {LayerNorm::def, bind_layer_norm}}; }

}  // namespace sardonyx::cpu

#include "ops/linear_attention.h"

#include <algorithm>

#include "cpu/kernels/denormals.h"
#include "cpu/kernels/gemm.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

// One task follows one head's state through all tokens. The state lies in scratch, with its rows padded to
// whole vectors, so that `gemm` can read and update it in place.
class LinearAttentionStep {
 public:
  explicit LinearAttentionStep(Binding& b)
      : batch_(b.out(1).dim(0)),
        length_(b.out(0).dim(1)),
        query_heads_(b.in(LinearAttention::kQuery).dim(2)),
        key_heads_(b.in(LinearAttention::kKey).dim(2)),
        heads_(b.out(1).dim(1)),
        result_heads_(b.out(0).dim(2)),
        key_size_(b.out(1).dim(2)),
        value_size_(b.out(1).dim(3)),
        stride_(round_up(value_size_, vector_width())),
        decays_(b.has(LinearAttention::kDecay) ? b.in(LinearAttention::kDecay).dim(3) : 0),
        betas_(b.has(LinearAttention::kBeta) ? b.in(LinearAttention::kBeta).dim(2) : 0),
        has_state_(b.has(LinearAttention::kState)),
        keeps_states_(b.output_count() > 2),
        scratch_(b.worker_scratch(static_cast<size_t>((key_size_ + 1) * stride_) * sizeof(float))) {}

  void operator()(const Call& call) const {
    call.team.for_each(batch_ * heads_, [&](int64_t task, int worker) {
      const FlushDenormals flush;
      float* state = call.worker_scratch<float>(worker, scratch_);
      const int64_t size = key_size_ * value_size_;
      std::fill_n(state, (key_size_ + 1) * stride_, 0.0F);
      if (has_state_)
        copy_state(call.in<float>(LinearAttention::kState) + task * size, value_size_, state, stride_);
      const int64_t head = task % heads_;
      for (int64_t token = task / heads_ * length_, end = token + length_; token < end; ++token) {
        update(call, token, head, state);
        read(call, token, head, state);
        if (keeps_states_)
          copy_state(state, stride_, call.out<float>(2) + (token * heads_ + head) * size, value_size_);
      }
      copy_state(state, stride_, call.out<float>(1) + task * size, value_size_);
    });
  }

 private:
  void copy_state(const float* from, int64_t from_stride, float* to, int64_t to_stride) const {
    for (int64_t i = 0; i < key_size_; ++i)
      std::copy_n(from + i * from_stride, value_size_, to + i * to_stride);
  }

  void times_state(const float* row, const float* state, float* result) const {
    gemm({.rows = 1,
          .columns = value_size_,
          .depth = key_size_,
          .a = row,
          .b = Panels::in_place(state, stride_),
          .c = result});
  }

  void update(const Call& call, int64_t token, int64_t head, float* state) const {
    const float* k = call.in<float>(LinearAttention::kKey) +
                     (token * key_heads_ + head / (heads_ / key_heads_)) * key_size_;
    const float* v = call.in<float>(LinearAttention::kValue) + (token * heads_ + head) * value_size_;
    for (int64_t i = 0; i < key_size_ && decays_ > 0; ++i) {
      const float decay =
          call.in<float>(LinearAttention::kDecay)[(token * heads_ + head) * decays_ + i % decays_];
      for (int64_t j = 0; j < value_size_; ++j) state[i * stride_ + j] *= decay;
    }
    float* written = state + key_size_ * stride_;
    if (betas_ > 0) {
      const float beta = call.in<float>(LinearAttention::kBeta)[token * betas_ + head % betas_];
      times_state(k, state, written);
      for (int64_t j = 0; j < value_size_; ++j) written[j] = beta * (v[j] - written[j]);
    } else {
      std::copy_n(v, value_size_, written);
    }
    gemm({.rows = key_size_,
          .columns = stride_,
          .depth = 1,
          .a = k,
          .a_stride = 1,
          .b = Panels::in_place(written, stride_),
          .c = state,
          .c_stride = stride_,
          .accumulate = true});
  }

  void read(const Call& call, int64_t token, int64_t head, const float* state) const {
    const int64_t group = result_heads_ / heads_;
    for (int64_t h = head * group; h < (head + 1) * group; ++h) {
      const int64_t query = token * query_heads_ + h / (result_heads_ / query_heads_);
      times_state(call.in<float>(LinearAttention::kQuery) + query * key_size_, state,
                  call.out<float>(0) + (token * result_heads_ + h) * value_size_);
    }
  }

  int64_t batch_, length_, query_heads_, key_heads_, heads_, result_heads_, key_size_, value_size_, stride_;
  int64_t decays_, betas_;  // for each token and head, and for each token
  bool has_state_, keeps_states_;
  size_t scratch_;
};

}  // namespace

KernelTable linear_attention_kernels() {
  return {{LinearAttention::def, [](Binding& b) -> Step { return LinearAttentionStep(b); }}};
}

}  // namespace sardonyx::cpu

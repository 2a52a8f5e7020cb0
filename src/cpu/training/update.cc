#include "ops/update.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "base/scalar.h"
#include "cpu/kernels/training_loops.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// All weights are cut into pieces that the threads share, in two passes: one that only measures the
/// gradients, and one that changes the state and cannot fail.
class UpdateStep {
 public:
  explicit UpdateStep(Binding& b) : update_(b.attrs<Update>()), loss_dtype_(b.in(Update::kLoss).dtype) {
    constexpr int64_t kPiece = 8 << 10;
    const size_t first_state = update_.weight_input(update_.weight_count);
    for (size_t input = Update::kFirstWeight; input < b.input_count();) {
      const bool is_weight = input < first_state;
      const Operand& state = b.in(input);
      for (int64_t first = 0; first < state.size; first += kPiece) {
        (is_weight ? weights_ : states_)
            .push_back({input, state.dtype, first, std::min(kPiece, state.size - first)});
      }
      input += 2 + (is_weight ? update_.moment_count() : 0);
    }
    squares_ = b.scratch(weights_.size() * sizeof(double));
  }

  void operator()(const Call& call) const {
    const double loss = load_double(loss_dtype_, call.in(Update::kLoss), 0);
    require(std::isfinite(loss), "the loss is {}, so the weights were left as they were", loss);
    const double norm = *call.out<double>(0) = gradient_norm(call);
    require(std::isfinite(norm), "a gradient is not finite, so the weights were left as they were");

    const double* control = call.in<double>(Update::kControl);
    const double step = control[Update::kStep];
    constexpr double kNormEpsilon = 1e-6;
    const UpdateRule rule{
        update_.max_norm > 0 ? std::min(1.0, update_.max_norm / (norm + kNormEpsilon)) : 1.0,
        control[Update::kLearningRate],
        update_.weight_decay,
        update_.beta1,
        update_.beta2,
        update_.epsilon,
        1 - std::pow(update_.beta1, step),
        1 - std::pow(update_.beta2, step)};
    for_pieces(call, step > 0 ? weights_ : kNone, [&]<class T>(T, const Piece& piece, int64_t) {
      const auto at = [&](size_t offset) {
        return static_cast<T*>(call.inputs[piece.input + offset]) + piece.first;
      };
      if (update_.optimizer == Update::Optimizer::kSgd)
        return training_loops<T>().sgd(rule, at(1), piece.count, at(0), at(2));
      training_loops<T>().adamw(rule, at(1), piece.count, at(0), at(2), at(3));
    });
    for_pieces(call, states_, [&]<class T>(T, const Piece& piece, int64_t) {
      std::memmove(static_cast<T*>(call.inputs[piece.input]) + piece.first,
                   call.in<T>(piece.input + 1) + piece.first, static_cast<size_t>(piece.count) * sizeof(T));
    });
  }

 private:
  struct Piece {
    size_t input;
    DType dtype;
    int64_t first;
    int64_t count;
  };
  static inline const std::vector<Piece> kNone;

  template <class Task>
  static void for_pieces(const Call& call, const std::vector<Piece>& pieces, const Task& task) {
    call.team.for_each(std::ssize(pieces), [&](int64_t index, int) {
      visit_dtype<float, double>(pieces[index].dtype,
                                 [&]<class T>(std::type_identity<T>) { task(T{}, pieces[index], index); });
    });
  }

  double gradient_norm(const Call& call) const {
    auto* squares = call.scratch<double>(squares_);
    for_pieces(call, weights_, [&]<class T>(T, const Piece& piece, int64_t index) {
      squares[index] =
          training_loops<T>().sum_of_squares(call.in<T>(piece.input + 1) + piece.first, piece.count);
    });
    return std::sqrt(std::accumulate(squares, squares + weights_.size(), 0.0));
  }

  Update update_;
  DType loss_dtype_;
  std::vector<Piece> weights_;
  std::vector<Piece> states_;
  size_t squares_;
};

}  // namespace

KernelTable update_kernels() {
  return {{Update::def, +[](Binding& b) -> Step { return UpdateStep(b); }}};
}

}  // namespace sardonyx::cpu

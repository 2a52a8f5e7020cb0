// Linear models and support vector machines, as matrix products.

#include <algorithm>
#include <numeric>

#include "onnx/import.h"
#include "onnx/ops/tabular.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/tabular.h"

namespace sardonyx::onnx {
namespace {

/// A list of floats as a matrix with this many rows.
Tensor matrix_attr(const Import& n, std::string_view name, int64_t rows) {
  const Tensor values = floats_tensor(n, name);
  require(rows > 0 && values.size() > 0 && values.size() % rows == 0,
          "the {} numbers of '{}' do not make {} rows", values.size(), name, rows);
  return values.reshaped({rows, values.size() / rows});
}

Val constant_like(Val x, const Tensor& tensor) { return cast(x.builder().constant(tensor), x.dtype()); }

/// The product of each row of x with each row of the weights.
Val dot_rows(Val x, Val weights) { return x.builder().add(MatMul{.transpose_b = true}, {x, weights}); }

Val linear_scores(const Import& n, int64_t targets, const Tensor& intercepts) {
  const Val x = feature_rows(n.input(0));
  const Val scores = dot_rows(x, constant_like(x, matrix_attr(n, "coefficients", targets)));
  require(intercepts.size() <= 1 || intercepts.size() == targets, "there are {} intercepts for {} targets",
          intercepts.size(), targets);
  return intercepts.size() == 0 ? scores : scores + constant_like(x, intercepts);
}

Val result_scores(const Import& n, Val scores) {
  return cast(transformed(scores, transform_attr(n)), DType::kFloat32);
}

Val import_linear_regressor(Import& n) {
  return result_scores(n, linear_scores(n, n.int_attr("targets", 1), floats_tensor(n, "intercepts")));
}

Vals classify(const Import& n, const Tensor& labels, Val scores) {
  if (scores.dim(1) == 1 && labels.size() == 2) {
    return {binary_label(labels, scores, 0), result_scores(n, both_classes(scores, 0))};
  }
  require(scores.dim(1) == labels.size(), "there are {} scores for {} labels", scores.dim(1), labels.size());
  if (labels.size() > 1) return {best_label(labels, scores), result_scores(n, scores)};
  const Tensor no_and_yes = labels.dtype() == DType::kString ? Tensor::of_strings({2}, {"0", "1"})
                                                             : Tensor::of({2}, std::vector<int64_t>{0, 1});
  return {binary_label(no_and_yes, scores, 0), result_scores(n, scores)};
}

Vals import_linear_classifier(Import& n) {
  const Tensor labels = strings_or_ints(n, "classlabels_strings", "classlabels_ints");
  const Tensor intercepts = floats_tensor(n, "intercepts");
  const Dim features = n.input(0).dim(-1);
  int64_t targets = intercepts.size() > 0 ? intercepts.size() : labels.size();
  if (features == std::ssize(n.floats_attr("coefficients"))) targets = 1;
  return classify(n, labels, linear_scores(n, targets, intercepts));
}

/// exp(-gamma |x - v|^2) through one matrix product. Expanding the square cancels digits, so the origin moves
/// to the vectors' mean, and where their spread would still cost more than a few, the product is in double.
Val radial_kernel(Val x, const Tensor& vectors, double gamma) {
  const auto features = static_cast<size_t>(vectors.shape()[1]);
  const std::span<const float> all = vectors.elements<const float>();
  std::vector<double> sums(features);
  for (size_t i = 0; i < all.size(); ++i) sums[i % features] += all[i];
  std::vector<float> mean(features);
  for (size_t i = 0; i < features; ++i)
    mean[i] = static_cast<float>(sums[i] / static_cast<double>(vectors.shape()[0]));
  std::vector<double> doubled(all.size());
  std::vector<double> squares(all.size() / features);
  for (size_t i = 0; i < all.size(); ++i) {
    const double centered = double{all[i]} - mean[i % features];
    doubled[i] = 2 * gamma * centered;
    squares[i / features] += gamma * centered * centered;
  }
  const DType result = x.dtype();
  if (std::ranges::max(squares) > 16) x = cast(x, DType::kFloat64);
  x = x - constant_like(x, Tensor::of({std::ssize(mean)}, mean));
  const Val own_square = sum_keep(x * x, {1}) * gamma;
  const Val products = dot_rows(x, constant_like(x, Tensor::of(vectors.shape(), doubled)));
  return exp(
      cast(products - constant_like(x, Tensor::of({std::ssize(squares)}, squares)) - own_square, result));
}

/// [rows, vectors]
Val kernel_matrix(const Import& n, Val x, const Tensor& vectors) {
  enum Type : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };
  const size_t type = choice_attr(n, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<float> parameters = n.floats_attr("kernel_params");
  if (parameters.empty()) parameters.resize(3);
  require(parameters.size() == 3, "'kernel_params' must hold gamma, coef0 and degree");
  require(may_equal(x.dim(1), vectors.shape()[1]),
          "the support vectors have {} features, but the input has {}", vectors.shape()[1], x.dim(1));
  if (type == kRadial) return radial_kernel(x, vectors, parameters[0]);
  const Val products = dot_rows(x, constant_like(x, vectors));
  if (type == kLinear) return products;
  const Val shifted = products * parameters[0] + parameters[1];
  return type == kSigmoid ? tanh(shifted) : pow(shifted, parameters[2]);
}

Val import_svm_regressor(Import& n) {
  const int64_t count = n.int_attr("n_supports", 0);
  const Tensor rho = matrix_attr(n, "rho", 1);
  require(rho.size() == 1, "'rho' must hold one number");
  Val x = feature_rows(n.input(0));
  if (count > 0) x = kernel_matrix(n, x, matrix_attr(n, "support_vectors", count));
  const Val score = dot_rows(x, constant_like(x, matrix_attr(n, "coefficients", 1))) + constant_like(x, rho);
  return result_scores(n, n.flag("one_class") ? cast(score > 0, score.dtype()) * 2 - 1 : score);
}

/// One-versus-one classifiers have a decision for each pair of classes i < j, in order. Each class has a
/// place for each of its rivals: i's for j is (i, j - 1), and j's for i is (j, i).
struct Pairs {
  explicit Pairs(int64_t classes) {
    pair_at.resize(static_cast<size_t>(classes * (classes - 1)));
    is_second.resize(pair_at.size());
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        const int64_t pair = std::ssize(firsts);
        firsts.push_back(i * (classes - 1) + j - 1);
        seconds.push_back(j * (classes - 1) + i);
        pair_at[static_cast<size_t>(firsts.back())] = pair_at[static_cast<size_t>(seconds.back())] = pair;
        is_second[static_cast<size_t>(seconds.back())] = 1;
      }
    }
  }

  Shape firsts, seconds;     ///< The places of each pair.
  Shape pair_at, is_second;  ///< For each place.
};

Val pair_parameters(const Import& n, std::string_view name, Val like) {
  const Tensor values = floats_tensor(n, name);
  require(like.dim(1) == values.size(), "'{}' must have {} numbers, but has {}", name, like.dim(1),
          values.size());
  return constant_like(like, values);
}

/// [rows, pairs], positive where the first class wins.
Val decisions(const Import& n, const Shape& counts, int64_t total, const Pairs& pairs) {
  Builder& builder = n.builder();
  const Val kernels = kernel_matrix(n, feature_rows(n.input(0)), matrix_attr(n, "support_vectors", total));
  const Val coefficients = constant_like(kernels, matrix_attr(n, "coefficients", std::ssize(counts) - 1));
  require(coefficients.dim(1) == total, "there are {} support vectors, but coefficients for {}", total,
          coefficients.dim(1));
  if (counts.size() == 2) return dot_rows(kernels, coefficients);
  Vals by_class;
  int64_t first = 0;
  for (const int64_t count : counts) {
    by_class.push_back(
        dot_rows(slice(kernels, 1, first, first + count), slice(coefficients, 1, first, first + count)));
    first += count;
  }
  const Val places = concat(by_class, 1);
  return gather(places, builder.ints(pairs.firsts), 1) + gather(places, builder.ints(pairs.seconds), 1);
}

Vals import_svm_classifier(Import& n) {
  Builder& builder = n.builder();
  const Tensor labels = strings_or_ints(n, "classlabels_strings", "classlabels_ints");
  const int64_t classes = labels.size();
  const Shape counts = n.ints_attr("vectors_per_class");
  require(std::ranges::none_of(counts, [](int64_t count) { return count < 0; }),
          "'vectors_per_class' has a negative count");
  const int64_t total = std::accumulate(counts.begin(), counts.end(), int64_t{0}, checked_add);
  if (total == 0) {
    const std::vector<float> rho = n.floats_attr("rho");
    require(!rho.empty(), "'rho' is empty");
    return classify(n, labels, linear_scores(n, classes, Tensor::of({1}, std::span(rho).first(1))));
  }
  require(classes > 1 && std::ssize(counts) == classes &&
              std::ssize(n.floats_attr("rho")) == classes * (classes - 1) / 2,
          "'vectors_per_class' and 'rho' do not fit {} classes", classes);
  const Pairs pairs(classes);
  Val scores = decisions(n, counts, total, pairs);
  scores = scores + pair_parameters(n, "rho", scores);
  const Val first_wins = gather(scores, builder.ints(pairs.pair_at), 1) > 0;
  const Val wins = apply(Math::kXor, first_wins, cast(builder.ints(pairs.is_second), DType::kBool));
  const Val votes =
      sum_keep(reshape(cast(wins, DType::kFloat32), {size_of(scores, 0), classes, classes - 1}), {2});
  if (!n.floats_attr("prob_a").empty()) {
    const Val odds = scores * pair_parameters(n, "prob_a", scores) + pair_parameters(n, "prob_b", scores);
    scores =
        builder.add(CouplePairs{classes}, {clamp(cast(sigmoid(-odds), DType::kFloat32), 1e-7, 1 - 1e-7)});
  } else if (classes == 2) {
    scores = both_classes(scores, 0);
  }
  return {best_label(labels, squeeze(votes, {2})), result_scores(n, scores)};
}

}  // namespace

Family linear_model_operators() {
  return {kMlDomain,
          {{"LinearClassifier", import_linear_classifier},
           {"LinearRegressor", import_linear_regressor},
           {"SVMClassifier", import_svm_classifier},
           {"SVMRegressor", import_svm_regressor}}};
}

}  // namespace sardonyx::onnx

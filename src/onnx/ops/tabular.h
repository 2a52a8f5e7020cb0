#pragma once

// What the operators of ai.onnx.ml and the text operators share.

#include "onnx/choice.h"

namespace sardonyx::onnx {

/// As vectors, which are empty if the attribute is absent.
Tensor floats_tensor(const Import& n, std::string_view name);
Tensor ints_tensor(const Import& n, std::string_view name);
Tensor strings_tensor(const Import& n, std::string_view name);
/// The one of two lists that is given. Throws unless exactly one is.
Tensor strings_or_ints(const Import& n, std::string_view strings, std::string_view ints);

/// [rows, features], where a vector is one row.
Val as_rows(Val x);
/// The same, as floats: a double stays, and any other number becomes float32.
Val feature_rows(Val x);

/// In the order of ONNX's codes.
enum class Transform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };
Transform transform_attr(const Import& n);
/// On each row of a matrix.
Val transformed(Val scores, Transform transform);

/// [rows, 1] to [rows, 2], for a binary classifier that scores only its second class: the first gets
/// `total - score`.
Val both_classes(Val score, double total);
/// The label of each row's first highest score.
Val best_label(const Tensor& labels, Val scores);
/// For [rows, 1]: the second label where the score is above the threshold, else the first.
Val binary_label(const Tensor& labels, Val score, double threshold);

}  // namespace sardonyx::onnx

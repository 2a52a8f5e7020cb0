#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "ir/builder.h"
#include "onnx/model.h"
#include "onnx/storage.h"
#include "sardonyx/trainer.h"

namespace sardonyx::training {

/// An initializer that training changes. Its value is float32, or double if the model's is.
struct Variable {
  std::string name;
  DType stored_as;
  Tensor value;
};

/// An ONNX model whose variables are inputs. It needs nothing from its file once it is built.
class TrainableModel {
 public:
  /// `open` gives the same model each time.
  TrainableModel(FunctionRef<onnx::Storage()> open, const TrainerOptions& options);

  const Signature& signature() const { return signature_; }
  /// The trainable weights, then the running statistics.
  const std::vector<Variable>& variables() const { return variables_; }
  size_t weight_count() const { return weight_count_; }
  /// It differs between models with other nodes or variables, but not between their weights.
  uint32_t fingerprint() const { return fingerprint_; }

  /// The forward pass, as a simplified graph. Its inputs are the model's and the variables, and its outputs
  /// the model's. For training there is also an input, the random key, and an output for each statistic's
  /// next value.
  std::shared_ptr<Graph> forward(bool for_training) const;
  /// The model in inference mode, with the variables' present values.
  std::string serialize() const;

 private:
  void take_variables(const std::vector<std::string>& names);

  Signature signature_;
  onnx::GraphProto inference_;
  onnx::GraphProto training_;
  std::vector<Variable> variables_;
  size_t weight_count_ = 0;
  uint32_t fingerprint_ = 0;
  std::string skeleton_;  // serialized, with the variables empty
};

}  // namespace sardonyx::training

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sardonyx/session.h"

namespace sardonyx {

struct TrainerOptions {
  /// "cross_entropy", "binary_cross_entropy", "mse", "l1", or the name of an output that is itself the loss.
  std::string loss = "cross_entropy";
  /// The output that is compared with the labels. Empty means the first.
  std::string output;
  /// Where cross-entropy finds the classes. By default the last axis, or axis 1 from rank 4 on.
  std::optional<int> class_axis;

  std::string optimizer = "adamw";  ///< Or "sgd". Both follow PyTorch's.
  double learning_rate = 1e-3;
  std::optional<double> weight_decay;  ///< By default 0.01 for AdamW, and none for SGD.
  double momentum = 0.9;               ///< SGD's, and AdamW's first beta.
  double beta2 = 0.999;
  double epsilon = 1e-8;

  /// "constant", or "linear" or "cosine" down to zero at `total_steps`. Each starts with a linear warm-up.
  std::string schedule = "constant";
  int64_t warmup_steps = 0;
  int64_t total_steps = 0;
  /// The gradients are scaled down together to this norm. Zero means never.
  double max_gradient_norm = 0;
  /// The weights change once for so many batches, by their mean gradient.
  int64_t accumulation_steps = 1;

  /// Shell patterns for the names of the initializers to train. Empty means all the model's weights. A
  /// pattern reaches what is not a weight, such as a scalar, only by naming it exactly.
  std::vector<std::string> trainable;
  /// Batch normalization keeps to its running statistics even where its scale is trained.
  bool freeze_batch_norm = false;
  uint64_t seed = 0;  ///< For dropout.

  SessionOptions session;
};

/// A model with an optimizer. A call that throws leaves all state as it was. Calls from several threads take
/// turns.
class Trainer {
 public:
  using Feeds = std::map<std::string, Value>;
  using Tensors = std::map<std::string, Tensor>;

  /// Throws, naming the node, if an operator between a trainable weight and the loss has no gradient.
  explicit Trainer(const std::string& path, const TrainerOptions& options = {});
  /// The bytes are needed only during the call.
  static Trainer from_bytes(std::string_view model, const TrainerOptions& options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  const Signature& signature() const;

  /// Trains on one batch, and returns its loss. Cross-entropy takes class numbers, and leaves out those of
  /// -100. The other losses take labels of the output's shape, and a model's own loss takes none.
  double step(const Feeds& feeds, const Tensor& labels = {});
  /// The gradients that `step` would find, before clipping, by initializer name. It changes nothing.
  Tensors gradients(const Feeds& feeds, const Tensor& labels = {});
  /// The loss in inference mode: with no dropout, and with batch normalization's running statistics.
  double evaluate(const Feeds& feeds, const Tensor& labels = {});
  /// The model's outputs in inference mode.
  std::vector<Value> predict(const Feeds& feeds);

  /// Copies of the weights that are trained, and of the running statistics that change with them.
  Tensors weights() const;
  /// How many batches it has trained on, those before a checkpoint included.
  int64_t batches() const;
  /// How often the weights have changed.
  int64_t steps() const;
  /// What the next step will use, after the schedule.
  double learning_rate() const;
  /// Sets the rate that the schedule scales.
  void set_learning_rate(double rate);

  /// Writes all state as a safetensors file. If that fails or is killed, what was at the path stays whole.
  void save(const std::string& path) const;
  /// Takes a checkpoint of the same model, trainable weights and optimizer.
  void load(const std::string& path);
  /// Writes the model with its present weights, as standard ONNX in inference mode.
  void export_model(const std::string& path) const;

 private:
  class Impl;
  explicit Trainer(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace sardonyx

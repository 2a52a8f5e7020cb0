#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <utility>

#include "base/check.h"
#include "base/integer.h"
#include "commands.h"
#include "display.h"
#include "npy.h"
#include "npz.h"
#include "stopwatch.h"

namespace sardonyx::cli {
namespace {

/// The examples of an .npz file: an array for each input and one of labels, all as long on their first axis.
class Dataset {
 public:
  Dataset(const std::string& path, const Signature& signature, const std::string& labels_name) {
    const Archive archive = read_npz(path);
    const auto array = [&](const std::string& name, DType dtype) {
      require(archive.contains(name), "'{}' has no array named '{}'", path, name);
      Tensor tensor = parse_npy(archive.at(name), dtype);
      require(tensor.rank() > 0 && tensor.shape()[0] > 0, "'{}' in '{}' holds no examples", name, path);
      if (size_ == 0) size_ = tensor.shape()[0];
      require(tensor.shape()[0] == size_, "'{}' in '{}' has {} examples, and the arrays before it have {}",
              name, path, tensor.shape()[0], size_);
      return tensor;
    };
    for (const ValueInfo& input : signature.inputs) inputs_[input.name] = array(input.name, input.dtype);
    if (!labels_name.empty()) labels_ = array(labels_name, DType::kUndefined);
  }

  int64_t size() const { return size_; }
  Trainer::Feeds feeds(std::span<const int64_t> examples) const {
    Trainer::Feeds feeds;
    for (const auto& [name, tensor] : inputs_) feeds[name] = rows(tensor, examples);
    return feeds;
  }
  Tensor labels(std::span<const int64_t> examples) const {
    return labels_ ? rows(labels_, examples) : Tensor();
  }

 private:
  static Tensor rows(const Tensor& all, std::span<const int64_t> examples) {
    Shape shape = all.shape();
    const auto bytes = static_cast<int64_t>(all.byte_size()) / std::exchange(shape[0], std::ssize(examples));
    Tensor picked(all.dtype(), shape);
    for (int64_t i = 0; i < shape[0]; ++i) {
      std::memcpy(static_cast<char*>(picked.data()) + i * bytes,
                  static_cast<const char*>(all.data()) + examples[i] * bytes, bytes);
    }
    return picked;
  }

  std::map<std::string, Tensor> inputs_;
  Tensor labels_;
  int64_t size_ = 0;
};

/// Calls `run` on each batch from `first_batch` on, and returns the mean of its losses over the examples.
template <class Run>
double mean_loss(const Dataset& data, int64_t batch_size, int64_t first_batch,
                 std::optional<uint64_t> shuffle, const Run& run) {
  std::vector<int64_t> order(static_cast<size_t>(data.size()));
  std::iota(order.begin(), order.end(), 0);
  if (shuffle) std::ranges::shuffle(order, std::mt19937_64(*shuffle));
  double sum = 0;
  for (int64_t first = first_batch * batch_size; first < data.size(); first += batch_size) {
    const auto batch = std::span(order).subspan(first, std::min(batch_size, data.size() - first));
    sum += run(data.feeds(batch), data.labels(batch)) * static_cast<double>(batch.size());
  }
  return sum / static_cast<double>(data.size() - first_batch * batch_size);
}

}  // namespace

int execute(const TrainCommand& command, const SessionOptions& session) {
  TrainerOptions options = command.options;
  options.session = session;
  const Signature signature = inspect(command.model).signature;
  const bool own_loss = std::ranges::count(signature.outputs, options.loss, &ValueInfo::name) > 0;
  const std::string labels = own_loss ? "" : command.labels;
  const Dataset data(command.data, signature, labels);
  const auto validation = command.validation.empty()
                              ? std::nullopt
                              : std::optional(Dataset(command.validation, signature, labels));
  const int64_t batches = ceil_div(data.size(), command.batch_size);
  options.total_steps = ceil_div(batches * command.epochs, std::max<int64_t>(options.accumulation_steps, 1));

  Trainer trainer(command.model, options);
  if (!command.checkpoint.empty() && access(command.checkpoint.c_str(), F_OK) == 0) {
    trainer.load(command.checkpoint);
    fmt::print("resuming from {}, after {} batches\n", command.checkpoint, trainer.batches());
  }
  for (int64_t epoch = trainer.batches() / batches; epoch < command.epochs; ++epoch) {
    const Stopwatch watch;
    const double loss = mean_loss(data, command.batch_size, trainer.batches() % batches,
                                  options.seed + static_cast<uint64_t>(epoch),
                                  [&](const auto&... batch) { return trainer.step(batch...); });
    fmt::print("epoch {}/{}: loss {:.4g}", epoch + 1, command.epochs, loss);
    if (validation) {
      fmt::print(", validation loss {:.4g}",
                 mean_loss(*validation, command.batch_size, 0, std::nullopt,
                           [&](const auto&... batch) { return trainer.evaluate(batch...); }));
    }
    fmt::print(", {}\n", format_duration(watch.seconds()));
    std::fflush(stdout);
    if (!command.checkpoint.empty()) trainer.save(command.checkpoint);
  }
  trainer.export_model(command.output);
  fmt::print("wrote {}\n", command.output);
  return 0;
}

}  // namespace sardonyx::cli

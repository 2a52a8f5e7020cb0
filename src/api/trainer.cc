#include "sardonyx/trainer.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "api/guarded.h"
#include "api/input_check.h"
#include "api/providers.h"
#include "base/replace_file.h"
#include "base/scalar.h"
#include "runtime/program.h"
#include "training/checkpoint.h"
#include "training/graphs.h"
#include "training/optimizer.h"

namespace sardonyx {
namespace {

training::Objective make_objective(const TrainerOptions& options, const Signature& signature) {
  const training::Loss loss(options.loss, options.class_axis);
  const std::string& name = loss.takes_labels() ? options.output : options.loss;
  const auto found = std::ranges::find(signature.outputs, name, &ValueInfo::name);
  require(
      loss.takes_labels() || found != signature.outputs.end(),
      "the loss must be 'cross_entropy', 'binary_cross_entropy', 'mse', 'l1' or an output's name, not '{}'",
      name);
  require(!signature.outputs.empty(), "the model has no outputs");
  return {loss, name.empty() ? 0 : index_of(name, signature.outputs, signature.outputs.size(), "output")};
}

Target host_target(const SessionOptions& options) {
  Target target = make_target(options);
  if (target.backends.size() > 1)
    fail(ErrorCode::kNotImplemented, "training runs only on the CPU, not on {}",
         target.backends.front()->name());
  return target;
}

}  // namespace

class Trainer::Impl {
 public:
  Impl(FunctionRef<onnx::Storage()> open, const TrainerOptions& wanted)
      : options(wanted),
        model(open, options),
        update_(training::make_optimizer(options)),
        target_(host_target(options.session)),
        objective_(make_objective(options, model.signature())) {
    training::StepGraph step =
        training::step_graph(model, objective_, update_, options.accumulation_steps > 1);
    labels_ = step.labels;
    step_.emplace(step.graph, target_);

    std::vector<std::string> slots = {"mean", "square"};
    if (update_.optimizer == Update::Optimizer::kSgd) slots = {"velocity"};
    if (options.accumulation_steps > 1) slots.emplace_back("accumulated");
    WeightMemory memory;
    for (const size_t weight : step.reached) {
      const auto& [name, stored_as, value] = model.variables()[weight];
      for (const std::string& slot : slots) {
        const std::shared_ptr<void> zeros = memory.allocate(value.byte_size());
        std::memset(zeros.get(), 0, value.byte_size());
        optimizer_state_.emplace_back(text("{}/{}", slot, name),
                                      Tensor(value.dtype(), value.shape(), zeros.get(), zeros));
      }
    }
  }

  int64_t batches() const { return batches_; }
  int64_t steps() const { return batches_ / options.accumulation_steps; }
  double learning_rate() const { return options.learning_rate * training::rate_factor(options, steps()); }

  double step(const Feeds& feeds, const Tensor& labels) {
    std::vector<Value> inputs = arguments(feeds, true, &labels);
    const bool completes = (batches_ + 1) % options.accumulation_steps == 0;
    inputs.emplace_back(Tensor::of<double>({}, {1 / static_cast<double>(options.accumulation_steps)}));
    inputs.emplace_back(Tensor::of<double>(
        {Update::kControlSize}, {learning_rate(), completes ? static_cast<double>(steps() + 1) : 0}));
    for (const auto& [name, tensor] : optimizer_state_) inputs.emplace_back(tensor);
    const double loss = load_double(run(*step_, inputs).front().tensor(), 0);
    ++batches_;
    return loss;
  }

  Tensors gradients(const Feeds& feeds, const Tensor& labels) {
    if (!gradients_) gradients_.emplace(training::gradient_graph(model, objective_), target_);
    const std::vector<Value> outputs = run(*gradients_, arguments(feeds, true, &labels));
    Tensors named;
    for (size_t i = 0; i < model.weight_count(); ++i) named[model.variables()[i].name] = outputs[i].tensor();
    return named;
  }

  double evaluate(const Feeds& feeds, const Tensor& labels) {
    if (!evaluation_) evaluation_.emplace(training::evaluation_graph(model, objective_), target_);
    return load_double(run(*evaluation_, arguments(feeds, false, &labels)).front().tensor(), 0);
  }

  std::vector<Value> predict(const Feeds& feeds) {
    if (!prediction_) prediction_.emplace(model.forward(false), target_);
    return run(*prediction_, arguments(feeds, false, nullptr));
  }

  /// It shares the tensors, except for the counters.
  training::Checkpoint state() const {
    training::Checkpoint state{
        .tensors = {optimizer_state_.begin(), optimizer_state_.end()},
        .metadata = {{"model", text("{:08x}", model.fingerprint())},
                     {"optimizer", options.optimizer},
                     {"accumulation_steps", std::to_string(options.accumulation_steps)}}};
    for (const training::Variable& variable : model.variables())
      state.tensors["weights/" + variable.name] = variable.value;
    state.tensors["batches"] = Tensor::of<int64_t>({}, {batches_});
    state.tensors["seed"] = Tensor::of<int64_t>({}, {static_cast<int64_t>(options.seed)});
    return state;
  }

  void load(const std::string& path) {
    training::Checkpoint saved = training::read_checkpoint(path);
    const training::Checkpoint own = state();
    require(saved.metadata["model"] == own.metadata.at("model"),
            "the checkpoint '{}' is from another model, or trains other weights", path);
    for (const auto& [key, value] : own.metadata) {
      require(saved.metadata[key] == value, "the checkpoint '{}' has the {} {}, not {}", path, key,
              saved.metadata[key], value);
    }
    for (const auto& [name, tensor] : own.tensors) {
      require(Type::of(saved.tensors[name]) == Type::of(tensor), "the checkpoint '{}' has no '{}' of type {}",
              path, name, Type::of(tensor));
    }
    const int64_t batches = load_int(saved.tensors["batches"], 0);
    require(batches >= 0 && batches < INT64_MAX / 2, "the checkpoint '{}' claims {} batches", path, batches);

    for (const auto& [name, tensor] : own.tensors)
      std::memcpy(tensor.data(), saved.tensors[name].data(), tensor.byte_size());
    batches_ = batches;
    options.seed = static_cast<uint64_t>(load_int(saved.tensors["seed"], 0));
  }

  TrainerOptions options;
  const training::TrainableModel model;
  mutable std::mutex mutex;

 private:
  /// `labels` is null for a graph without a loss.
  std::vector<Value> arguments(const Feeds& feeds, bool for_training, const Tensor* labels) const {
    const std::vector<ValueInfo>& declared = model.signature().inputs;
    std::vector<Value> inputs(declared.size());
    inputs.reserve(step_->graph().inputs().size());
    for (const auto& [name, value] : feeds)
      inputs[index_of(name, declared, declared.size(), "input")] = value;
    for (size_t i = 0; i < declared.size(); ++i) check_input(declared[i], inputs[i]);
    for (const training::Variable& variable : model.variables()) inputs.emplace_back(variable.value);
    if (for_training) {
      const uint64_t key = options.seed * 0x9E3779B97F4A7C15 + static_cast<uint64_t>(batches_);
      inputs.emplace_back(Tensor::of<int64_t>({1}, {static_cast<int64_t>(key)}));
    }
    if (labels == nullptr) return inputs;
    require(objective_.loss.takes_labels() || !*labels,
            "the model computes its own loss, so its labels go among the feeds");
    if (objective_.loss.takes_labels()) inputs.emplace_back(objective_.loss.convert(*labels, labels_));
    return inputs;
  }

  std::vector<Value> run(const Program& program, const std::vector<Value>& inputs) const {
    std::vector<Value> outputs(program.graph().outputs().size());
    Team team(target_.threads);
    const RunOptions run_options;
    Run run{team, run_options};
    program.run(run, inputs, outputs);
    for (Value& output : outputs) output.unshare();
    return outputs;
  }

  Update update_;
  Target target_;
  training::Objective objective_;
  Type labels_;
  std::vector<std::pair<std::string, Tensor>> optimizer_state_;  // in the order of the step's inputs
  int64_t batches_ = 0;
  // Only the first is compiled before it is needed.
  std::optional<Program> step_;
  std::optional<Program> gradients_;
  std::optional<Program> evaluation_;
  std::optional<Program> prediction_;
};

namespace {

template <class Impl, class Fn>
auto in_turn(Impl& impl, const Fn& fn) {
  const std::lock_guard lock(impl.mutex);
  return guarded(fn);
}

}  // namespace

Trainer::Trainer(const std::string& path, const TrainerOptions& options)
    : impl_(guarded([&] { return std::make_unique<Impl>([&] { return onnx::Storage(path); }, options); })) {}

Trainer Trainer::from_bytes(std::string_view model, const TrainerOptions& options) {
  const auto open = [&] { return onnx::Storage(model, options.session.external_data_folder); };
  return Trainer(guarded([&] { return std::make_unique<Impl>(open, options); }));
}

Trainer::Trainer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

const Signature& Trainer::signature() const { return impl_->model.signature(); }

double Trainer::step(const Feeds& feeds, const Tensor& labels) {
  return in_turn(*impl_, [&] { return impl_->step(feeds, labels); });
}

Trainer::Tensors Trainer::gradients(const Feeds& feeds, const Tensor& labels) {
  return in_turn(*impl_, [&] { return impl_->gradients(feeds, labels); });
}

double Trainer::evaluate(const Feeds& feeds, const Tensor& labels) {
  return in_turn(*impl_, [&] { return impl_->evaluate(feeds, labels); });
}

std::vector<Value> Trainer::predict(const Feeds& feeds) {
  return in_turn(*impl_, [&] { return impl_->predict(feeds); });
}

Trainer::Tensors Trainer::weights() const {
  return in_turn(*impl_, [&] {
    Tensors copies;
    for (const training::Variable& variable : impl_->model.variables())
      copies[variable.name] = variable.value.clone();
    return copies;
  });
}

int64_t Trainer::batches() const {
  return in_turn(*impl_, [&] { return impl_->batches(); });
}

int64_t Trainer::steps() const {
  return in_turn(*impl_, [&] { return impl_->steps(); });
}

double Trainer::learning_rate() const {
  return in_turn(*impl_, [&] { return impl_->learning_rate(); });
}

void Trainer::set_learning_rate(double rate) {
  in_turn(*impl_, [&] {
    TrainerOptions changed = impl_->options;
    changed.learning_rate = rate;
    training::make_optimizer(changed);
    impl_->options = changed;
  });
}

void Trainer::save(const std::string& path) const {
  in_turn(*impl_, [&] { training::write_checkpoint(path, impl_->state()); });
}

void Trainer::load(const std::string& path) {
  in_turn(*impl_, [&] { impl_->load(path); });
}

void Trainer::export_model(const std::string& path) const {
  in_turn(*impl_, [&] {
    const std::string bytes = impl_->model.serialize();
    const std::string_view whole = bytes;
    replace_file(path, {&whole, 1});
  });
}

}  // namespace sardonyx

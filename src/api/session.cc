#include "sardonyx/session.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "api/guarded.h"
#include "api/input_check.h"
#include "api/profiler.h"
#include "api/providers.h"
#include "base/file.h"
#include "base/fork_safe_mutex.h"
#include "cpu/backend.h"
#include "onnx/operators.h"
#include "onnx/reader.h"
#include "onnx/scope.h"
#include "onnx/writer.h"
#include "passes/grow_caches.h"
#include "runtime/program.h"
#include "sardonyx/value_file.h"

namespace sardonyx {
namespace {

void override_dimensions(Signature& signature, const std::map<std::string, int64_t>& sizes) {
  for (const auto& [name, size] : sizes) require(size >= 0, "the dimension '{}' cannot be {}", name, size);
  for (auto* list : {&signature.inputs, &signature.outputs, &signature.overridable_initializers}) {
    for (ValueInfo& info : *list) {
      if (!info.shape) continue;
      for (DeclaredDim& dim : *info.shape) {
        if (const auto size = sizes.find(dim.name); size != sizes.end() && !dim.size)
          dim = {.size = size->second};
      }
    }
  }
}

void replace_initializers(onnx::GraphProto& graph, const std::map<std::string, Tensor>& replacements) {
  for (auto& [name, value] : graph.initializers) {
    const auto found = replacements.find(name);
    if (found == replacements.end()) continue;
    const Tensor& tensor = found->second;
    require(tensor.dtype() == value->dtype() && tensor.shape() == value->shape(),
            "initializer '{}' is {}{} in the model, but was given as {}{}", name, value->dtype(),
            value->shape(), tensor.dtype(), tensor.shape());
    value = std::make_shared<const Constant>(tensor.clone());
  }
}

void save_model(onnx::Storage&& storage, const SessionOptions& options) {
  if (options.saved_model_path.ends_with(".ort")) {
    fail(ErrorCode::kNotImplemented, "cannot write '{}': the .ort format is not supported",
         options.saved_model_path);
  }
  guarded([&] { write_file(options.saved_model_path, onnx::rewrite_model(storage, options.initializers)); });
}

/// Fills in what the model leaves out about a tensor output and the import has proved.
void complete(ValueInfo& output, const Type& type) {
  if (!type.is_tensor()) return;
  if (output.kind == Value::Kind::kNone || output.dtype == DType::kUndefined) {
    output = {.name = output.name,
              .type = text("tensor({})", type.dtype),
              .dtype = type.dtype,
              .shape = output.shape};
  }
  if (output.shape || !type.ranked || output.kind != Value::Kind::kTensor) return;
  output.shape.emplace();
  for (const Dim& dim : type.dims)
    output.shape->push_back(dim.known() ? DeclaredDim{dim.value()} : DeclaredDim{});
}

}  // namespace

class Session::Impl {
 public:
  Impl(onnx::Storage&& storage, const SessionOptions& options)
      : target_(make_target(options)),
        program_(load(storage, options), target_, true),
        profiler_(options.profile_prefix) {}

  const Signature& signature() const { return signature_; }
  const std::vector<ValueInfo>& feedable() const { return feedable_; }
  const Target& target() const { return target_; }
  const Program& program() const { return program_; }
  Profiler& profiler() const { return profiler_; }

  void run(std::span<const Value> inputs, std::span<const Value> buffers, std::span<Value> outputs,
           const RunOptions& options, std::span<const Destination> destinations) const {
    require(inputs.size() <= feedable_.size(), "the model has {} inputs, but got {}", feedable_.size(),
            inputs.size());
    require(outputs.size() == signature_.outputs.size() + buffers.size(),
            "the model has {} outputs, but got room for {}", signature_.outputs.size(), outputs.size());
    const size_t count = signature_.inputs.size();
    std::vector<Value> filled;
    const bool overrides =
        inputs.size() > count && !std::ranges::all_of(inputs.subspan(count), &Value::is_none);
    if (overrides || inputs.size() < count) {
      filled.assign(inputs.begin(), inputs.end());
      filled.resize(overrides ? feedable_.size() : count);
      for (size_t i = count; i < filled.size(); ++i) {
        if (filled[i].is_none()) filled[i] = defaults_[i - count];
      }
      inputs = filled;
    } else {
      inputs = inputs.first(count);
    }
    for (size_t i = 0; i < inputs.size(); ++i) check_input(feedable_[i], inputs[i]);

    require(!overrides || buffers.empty(), "a stream that has caches cannot override initializers");
    const Program& program = overrides ? overridable_program() : program_;
    Team team(target_.threads);
    Run run{team, options};
    program.run_buffered(run, inputs, buffers, outputs, destinations);
  }

 private:
  /// The parsed model is gone by the time the weights are packed, unless an override may need it.
  std::shared_ptr<Graph> load(onnx::Storage& storage, const SessionOptions& options) {
    onnx::Model model = onnx::read_model(storage);
    if (model.graph.outputs.empty()) fail(ErrorCode::kInvalidModel, "the model has no outputs");
    onnx::check_operators(model);
    onnx::inline_functions(model);
    onnx::link(model.graph);
    replace_initializers(model.graph, options.initializers);
    signature_ = onnx::signature_of(model);
    override_dimensions(signature_, options.dimension_overrides);
    feedable_ = signature_.inputs;
    if (!signature_.overridable_initializers.empty()) keep_for_overrides(model.graph);

    std::shared_ptr<Graph> graph = onnx::import_model(model.graph, signature_.inputs, cpu::evaluate);
    for (size_t i = 0; i < signature_.outputs.size(); ++i)
      complete(signature_.outputs[i], graph->outputs()[i]->type);
    return graph;
  }

  void keep_for_overrides(const onnx::GraphProto& graph) {
    onnx::detach(graph);
    source_ = graph;
    std::unordered_map<std::string_view, Tensor> values;
    for (const auto& [name, value] : graph.initializers) values.emplace(name, value->tensor());
    for (const ValueInfo& input : signature_.overridable_initializers) {
      feedable_.push_back(input);
      defaults_.emplace_back(values[input.name]);
    }
  }

  /// Overrides are rare, so the main program treats initializers as constants, and this one is made on
  /// demand.
  const Program& overridable_program() const {
    const std::lock_guard lock(mutex_);
    if (!overridable_) overridable_.emplace(onnx::import_model(source_, feedable_, cpu::evaluate), target_);
    return *overridable_;
  }

  Signature signature_;
  std::vector<ValueInfo> feedable_;  // the inputs, then the overridable initializers
  std::vector<Value> defaults_;
  onnx::GraphProto source_;
  Target target_;
  Program program_;  // loading it fills the members above
  mutable Profiler profiler_;
  mutable ForkSafeMutex mutex_;
  mutable std::optional<Program> overridable_;
};

Session::Session(const std::string& path, const SessionOptions& options)
    : impl_(guarded([&] { return std::make_shared<const Impl>(onnx::Storage(path), options); })) {
  if (!options.saved_model_path.empty()) save_model(onnx::Storage(path), options);
}

Session Session::from_bytes(std::string_view model, const SessionOptions& options) {
  const auto storage = [&] { return onnx::Storage(model, options.external_data_folder); };
  Session session(guarded([&] { return std::make_shared<const Impl>(storage(), options); }));
  if (!options.saved_model_path.empty()) save_model(storage(), options);
  return session;
}

const Signature& Session::signature() const { return impl_->signature(); }
std::string Session::describe() const { return impl_->program().describe(); }

std::vector<std::string> Session::providers() const {
  std::vector<std::string> names;
  for (const auto& backend : impl_->target().backends) names.emplace_back(backend->name());
  return names;
}

size_t Session::input_index(std::string_view name) const {
  return index_of(name, impl_->feedable(), signature().inputs.size(), "input");
}

const ValueInfo& Session::input(size_t index) const { return impl_->feedable().at(index); }

size_t Session::output_index(std::string_view name) const {
  return index_of(name, signature().outputs, signature().outputs.size(), "output");
}

void Session::run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options) const {
  run_into(inputs, {}, outputs, options);
}

void Session::run_into(std::span<const Value> inputs, std::span<const Destination> destinations,
                       std::span<Value> outputs, const RunOptions& options) const {
  require(destinations.empty() || destinations.size() == outputs.size(),
          "there are {} outputs, but {} destinations", outputs.size(), destinations.size());
  run_buffered(inputs, {}, outputs, options, destinations);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (destinations.empty() || !destinations[i].memory) guarded([&] { outputs[i].unshare(); });
  }
}

std::span<const GrowingCache> Session::caches() const { return impl_->program().caches(); }

void Session::run_buffered(std::span<const Value> inputs, std::span<const Value> buffers,
                           std::span<Value> outputs, const RunOptions& options,
                           std::span<const Destination> destinations) const {
  guarded([&] {
    if (options.profile != nullptr || !impl_->profiler().is_active())
      return impl_->run(inputs, buffers, outputs, options, destinations);
    std::vector<StepProfile> steps;
    RunOptions recording = options;
    recording.profile = &steps;
    impl_->run(inputs, buffers, outputs, recording, destinations);
    impl_->profiler().record(std::move(steps));
  });
}

std::string Session::end_profiling() const { return impl_->profiler().finish(providers().front()); }
int64_t Session::profiling_start_ns() const { return impl_->profiler().start_ns(); }

std::vector<Value> Session::in_order(const std::map<std::string, Value>& feeds) const {
  std::vector<Value> inputs(impl_->feedable().size());
  for (const auto& [name, value] : feeds) inputs[input_index(name)] = value;
  return inputs;
}

std::vector<Value> Session::run(const std::map<std::string, Value>& feeds, const RunOptions& options) const {
  std::vector<Value> outputs(signature().outputs.size());
  run(in_order(feeds), outputs, options);
  return outputs;
}

ModelSummary inspect(const std::string& path) {
  return guarded([&] {
    onnx::Storage storage(path);
    const onnx::Model model = onnx::read_model(storage, false);
    return ModelSummary{onnx::signature_of(model), onnx::list_operators(model)};
  });
}

std::string read_whole_model(const std::string& path) {
  return guarded([&] {
    onnx::Storage storage(path);
    return onnx::rewrite_model(storage);
  });
}

NamedValue read_onnx_value(const std::string& path, const ValueInfo& declared) {
  return guarded([&] {
    onnx::Storage storage(path);
    return onnx::read_value(storage, declared);
  });
}

}  // namespace sardonyx

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sardonyx/device.h"
#include "sardonyx/error.h"
#include "sardonyx/run_options.h"
#include "sardonyx/signature.h"
#include "sardonyx/value.h"

namespace sardonyx {

/// A back end by its ONNX Runtime name, such as "CPUExecutionProvider".
struct Provider {
  std::string name;
  std::map<std::string, std::string> options;
};

struct SessionOptions {
  /// The most threads that one run uses, the caller included. Zero means every core that the process may use.
  int threads = 0;
  /// False runs the graph as it was imported, with no rewrites or fusion.
  bool optimize = true;
  /// In order of preference. Empty means the CPU.
  std::vector<Provider> providers;
  /// Where the external data of a model given as bytes lies.
  std::string external_data_folder;
  /// Fixes each input axis of this name to a size.
  std::map<std::string, int64_t> dimension_overrides;
  /// Replaces the model's initializers of these names with copies of host tensors of the same type and shape.
  /// Names that the model lacks are ignored, so that several models can share one set.
  std::map<std::string, Tensor> initializers;
  /// Records every step until `Session::end_profiling`, whose file's name starts with this.
  std::optional<std::string> profile_prefix;
  /// Once the model has loaded, it is written here as one ONNX file, with its `initializers`. The graph is
  /// written as it was given: the optimized one is not ONNX.
  std::string saved_model_path;

  /// Applies one of ONNX Runtime's configuration entries. Tuning hints and unknown keys change nothing, and
  /// an entry that asks for what this engine lacks throws.
  void configure(std::string_view key, std::string_view value);
};

struct GrowingCache;

/// A loaded model. Any number of threads may run it at once.
class Session {
 public:
  explicit Session(const std::string& path, const SessionOptions& options = {});
  /// The bytes are needed only during the call.
  static Session from_bytes(std::string_view model, const SessionOptions& options = {});

  const Signature& signature() const;
  /// The providers in use, in order of preference.
  std::vector<std::string> providers() const;

  /// Where a name stands among the inputs of `run`: the signature's inputs, then its overridable
  /// initializers. Both throw on an unknown name.
  size_t input_index(std::string_view name) const;
  size_t output_index(std::string_view name) const;
  /// The declaration at such an index.
  const ValueInfo& input(size_t index) const;

  /// Runs the model and fills all its outputs, in the signature's order. The inputs are read in place and
  /// never written; one left none, or off the end, is not fed. The outputs share memory with nothing.
  void run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options = {}) const;
  std::vector<Value> run(const std::map<std::string, Value>& feeds, const RunOptions& options = {}) const;
  /// The same, with a destination for each output, or for none. If the run fails, their memory may be partly
  /// written.
  void run_into(std::span<const Value> inputs, std::span<const Destination> destinations,
                std::span<Value> outputs, const RunOptions& options = {}) const;

  /// The optimized graph as text, with the place where each node runs.
  std::string describe() const;

  /// Stops recording and writes a Chrome trace. Returns its path, which is empty if nothing was being
  /// recorded.
  std::string end_profiling() const;
  /// When recording began, since 1970; zero without a `profile_prefix`.
  int64_t profiling_start_ns() const;

 private:
  friend class Stream;
  class Impl;
  explicit Session(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::vector<Value> in_order(const std::map<std::string, Value>& feeds) const;
  std::span<const GrowingCache> caches() const;
  /// As `Program::run_buffered`. The outputs may share memory.
  void run_buffered(std::span<const Value> inputs, std::span<const Value> buffers, std::span<Value> outputs,
                    const RunOptions& options, std::span<const Destination> destinations = {}) const;

  std::shared_ptr<const Impl> impl_;
};

struct ModelSummary {
  Signature signature;
  std::vector<OperatorUse> operators;
};

/// Reads a model without compiling it, so this works for one with unsupported operators.
ModelSummary inspect(const std::string& path);

/// A model as the bytes of one ONNX file, with its external data inside. That must fit in 2 GiB.
std::string read_whole_model(const std::string& path);

/// The steps of some runs, in the JSON that chrome://tracing and Perfetto show.
std::string chrome_trace(std::span<const std::vector<StepProfile>> runs, std::string_view provider);

std::vector<std::string> available_providers();
std::string_view version();
/// The instruction set that the CPU kernels use, such as "AVX2". SARDONYX_MAX_ISA caps it.
std::string_view cpu_isa();

}  // namespace sardonyx

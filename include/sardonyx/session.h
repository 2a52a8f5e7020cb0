#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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
};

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

  /// Runs the model and fills all its outputs, in the signature's order. The inputs are read in place and
  /// never written; one left none, or off the end, is not fed. The outputs share memory with nothing.
  void run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options = {}) const;
  std::vector<Value> run(const std::map<std::string, Value>& feeds, const RunOptions& options = {}) const;

  /// The optimized graph as text, with the place where each node runs.
  std::string describe() const;

 private:
  class Impl;
  explicit Session(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<const Impl> impl_;
};

struct ModelSummary {
  Signature signature;
  std::vector<OperatorUse> operators;
};

/// Reads a model without compiling it, so this works for one with unsupported operators.
ModelSummary inspect(const std::string& path);

std::vector<std::string> available_providers();
std::string_view version();
/// The instruction set that the CPU kernels use, such as "AVX2". SARDONYX_MAX_ISA caps it.
std::string_view cpu_isa();

}  // namespace sardonyx

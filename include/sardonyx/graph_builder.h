#pragma once

// A graph built in memory from ONNX's operators, for front ends that have no ONNX file:
//
//   GraphBuilder builder(23);
//   const auto x = builder.input(DType::kFloat32, {{.name = "batch"}, {.size = 10}});
//   const auto y = builder.add({"Softmax", {x}, {{"axis", 1}}}).front();
//   const CompiledGraph softmax = builder.compile({{y}});

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "sardonyx/session.h"

namespace sardonyx {

/// Any number of threads may run it at once.
class CompiledGraph {
 public:
  /// The inputs come in the order in which they were added, and are read in place. The outputs share memory
  /// with nothing.
  std::vector<Value> run(std::span<const Value> inputs, const RunOptions& options = {}) const;
  /// For each output, the `perm` of the Transpose that is left to the caller. Mostly there is none, and it is
  /// empty.
  const std::vector<Shape>& permutations() const;
  /// The optimized graph as text.
  std::string describe() const;

 private:
  friend class GraphBuilder;
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

class GraphBuilder {
 public:
  /// A value of this builder's graph.
  using Id = int64_t;
  static constexpr Id kAbsent = -1;
  using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>>;

  /// An operator of ONNX's default domain, applied to some values.
  struct Call {
    std::string op_type;
    std::vector<Id> inputs;
    std::map<std::string, Attribute> attributes;
  };
  struct Output {
    Id value = kAbsent;
    /// The caller takes it with its axes in whichever order costs least: see `CompiledGraph::permutations`.
    bool any_layout = false;
  };

  explicit GraphBuilder(int opset);
  GraphBuilder(GraphBuilder&&) noexcept;
  GraphBuilder& operator=(GraphBuilder&&) noexcept;
  ~GraphBuilder();

  /// Unlike in a model, axes of one name must have one size.
  Id input(DType dtype, const std::vector<DeclaredDim>& shape);
  /// Copies a host tensor.
  Id constant(const Tensor& tensor);
  /// Throws if the operator does not take these inputs. What no output needs costs nothing.
  std::vector<Id> add(const Call& call, size_t output_count = 1);
  /// The gradient of each input of a call, given `seed`, that of its first output. It is absent for an input
  /// that has none.
  std::vector<Id> gradients(const Call& call, Id seed);

  DType dtype(Id value) const;
  /// With the sizes that are known before a run. Throws if the rank is not.
  std::vector<DeclaredDim> shape(Id value) const;

  /// Of the options it reads `threads`, `optimize` and `providers`.
  CompiledGraph compile(const std::vector<Output>& outputs, const SessionOptions& options = {}) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sardonyx

#pragma once

#include <span>
#include <vector>

#include "base/check.h"
#include "ir/graph.h"

namespace sardonyx {

/// What a shape rule sees. Unless the primitive is dynamic, each input is a ranked tensor.
class Infer {
 public:
  Infer(const Operation& operation, std::span<const Facts* const> inputs)
      : operation_(operation), inputs_(inputs) {}

  template <class Attrs>
  const Attrs& attrs() const {
    return operation_.op.attrs<Attrs>();
  }
  const Graph& body(size_t index) const { return *operation_.bodies.at(index); }

  size_t input_count() const { return inputs_.size(); }
  bool has(size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  /// Throws if the input is absent, as do the next three.
  const Type& in(size_t index) const { return facts(index).type; }
  /// The elements of a small integer or bool input, or null.
  const Dims* contents(size_t index) const;
  /// The elements of an input, or null. At bind time it is never null for one of `OpDef::shape_inputs`.
  const Tensor* value(size_t index) const;
  /// The elements of an integer input, with a new symbol for each that is not known. Empty if even their
  /// number is unknown.
  std::optional<Dims> ints(size_t index) const;

  /// Adds the next output.
  void add(Type type) { outputs_.push_back({.type = std::move(type)}); }
  void add(DType dtype, Dims dims) { add(Type::tensor(dtype, std::move(dims))); }
  /// Gives the elements of the output added last, if it is small and of a dtype whose elements are tracked.
  void set_contents(Dims contents);

  std::vector<Facts> take_outputs() { return std::move(outputs_); }

 private:
  const Facts& facts(size_t index) const {
    require(has(index), "input {} is missing", index);
    return *inputs_[index];
  }

  const Operation& operation_;
  std::span<const Facts* const> inputs_;
  std::vector<Facts> outputs_;
};

/// Runs the shape rule, and then the epilogue's. If `bare` is given, it gets the first output's type before
/// the epilogue.
std::vector<Facts> infer(const Operation& operation, std::span<const Facts* const> inputs,
                         Type* bare = nullptr);

}  // namespace sardonyx

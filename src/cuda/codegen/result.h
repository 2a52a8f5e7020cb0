#pragma once

// Every kernel hands its results, V neighbours at a time, to generated functions that run the node's epilogue
// and store them. So any elementwise chain fuses into any kernel, and in registers:
//
//   Operands fetch(const Args& a, I at);                         loads the chain's other inputs
//   void finish(const Args& a, I at, Vec<T, V> bare, Operands);  computes and stores
//   void emit(const Args& a, I at, Vec<T, V> bare);              both at once
//
// `at` is the position of the first in the dense result. Halves are computed on as floats, and are rounded
// only where they are stored, cast or compared.

#include <vector>

#include "cuda/codegen/source.h"

namespace sardonyx::cuda {

/// A tensor at its place.
struct Located {
  Place place;
  DType dtype = DType::kUndefined;
  Shape shape;
};

/// Where a kernel's values go, and what happens to them on the way.
struct Result {
  Located to;
  Chain chain;  ///< Its register 0 is the kernel's value, unless `inputs` covers all its inputs.
  std::vector<Located> inputs;
  DType bare_dtype = DType::kUndefined;  ///< Of the kernel's value.

  int64_t size() const { return element_count(to.shape); }
  /// The largest V that divides `run`, suits the inputs, and makes at most 16 bytes of `narrowest`.
  int width(int64_t run, DType narrowest) const;
  /// Adds the constant V and the functions above.
  void add_to(Source& source, int width) const;
};

/// One node at bind time, as the operators here see it.
struct Site {
  Binding& binding;
  Engine& engine;
  Result result;  ///< For the first output. It has as many elements as the primitive's own.
  uint64_t constant_inputs = 0;

  const Operand& in(size_t index) const { return binding.in(index); }
  bool is_constant(size_t index) const { return index < 64 && ((constant_inputs >> index) & 1) != 0; }
  Located input(size_t index) const { return {Place::input(index), in(index).dtype, in(index).shape}; }
  Source source(Literal name) const { return {engine, binding, name}; }
};

/// Runs a chain whose inputs are all in memory.
Step bind_chain(const Site& site, const Result& result, bool on_demand = false);

/// Runs the site's epilogue as a kernel of its own, on the primitive's result at `bare`.
Step bind_epilogue(const Site& site, Place bare, bool on_demand = false);

/// Runs both, either of which may be empty.
Step in_turn(Step first, Step second);

}  // namespace sardonyx::cuda

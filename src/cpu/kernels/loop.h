#pragma once

// One elementwise function on one dtype, as a loop behind a plain function pointer. Loops know nothing of
// remainders, blocks or threads, so each is a few instructions to compile.

#include <cstdint>

#include "base/chain.h"

namespace sardonyx::cpu {

struct TileOperand {
  const void* data = nullptr;
  int64_t row_stride = 0;  ///< In elements. Zero repeats one row.
  bool constant_along_row = false;
};

struct LoopParameters {
  MathOp op;
  DType dtype;  ///< of the last operand
};

struct LoopCall {
  const LoopParameters* parameters;
  int64_t rows;
  int64_t columns;  ///< A positive multiple of the loop's width.
  std::array<TileOperand, 3> in;
  void* out;
  int64_t out_stride;
};

struct Loop {
  void (*run)(const LoopCall&) = nullptr;
  int width = 1;  ///< A power of two.
  int cost = 1;   ///< For one element, in units of a float32 addition.
};

// Each of these returns a loop whose `run` is null for a case that it does not cover.

/// Arithmetic and activations on float32.
Loop float_loop(const MathOp& op);
/// Powers and the circular and hyperbolic functions on float32, and the commonest on doubles.
Loop transcendental_loop(Math fn, DType dtype);
/// Comparison, selection and bit casts on any dtype, and the simple arithmetic of doubles and integers.
Loop typed_loop(Math fn, DType dtype);
/// Casts to and from float32, int32 and int64.
Loop cast_loop(DType from, DType to);
/// All the rest, an element at a time.
Loop plain_loop(Math fn, DType dtype);

}  // namespace sardonyx::cpu

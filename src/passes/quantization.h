#pragma once

#include "base/function_ref.h"
#include "ir/graph.h"

namespace sardonyx {

/// Turns products of dequantized 8-bit tensors into IntegerProducts and their activations into ByteMaps, so
/// that the tensors between them stay 8-bit. It is for back ends that have those primitives, after
/// `simplify`.
void use_integer_products(Graph& graph);

/// Writes every Dequantize as elementwise arithmetic, and every Quantize for which `has_kernel` fails.
void expand_quantizers(Graph& graph, FunctionRef<bool(const Node&)> has_kernel);

}  // namespace sardonyx

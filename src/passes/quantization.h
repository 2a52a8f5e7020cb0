#pragma once

#include "base/function_ref.h"
#include "ir/graph.h"

namespace sardonyx {

/// Turns products of dequantized 8-bit tensors into IntegerProducts, and keeps the tensors between them
/// 8-bit. It is for back ends that have that primitive, and comes after `simplify`.
void use_integer_products(Graph& graph);

/// Writes every Dequantize as elementwise arithmetic, and every Quantize for which `has_kernel` fails.
void expand_quantizers(Graph& graph, FunctionRef<bool(const Node&)> has_kernel);

}  // namespace sardonyx

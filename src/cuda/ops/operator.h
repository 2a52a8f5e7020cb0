#pragma once

// The primitives that have a GPU form. Each family lists its own, and operator.cc lists the families. A node
// that none supports runs on the CPU.

#include <vector>

#include "cuda/codegen/result.h"

namespace sardonyx::cuda {

struct Operator {
  const OpDef* def;
  Step (*bind)(const Site&);
  /// What it asks of a node, beyond dtypes that kernels can handle. Null for nothing.
  bool (*supports)(const Node&) = nullptr;
  bool takes_epilogue = true;
};

using Operators = std::vector<Operator>;

Operators elementwise_operators();
Operators movement_operators();
Operators indexing_operators();
Operators reduction_operators();
Operators product_operators();
Operators image_operators();
Operators resize_operators();
Operators attention_operators();

/// Null if the primitive has no GPU form.
const Operator* find_operator(const Op& op);
bool is_supported(const Node& node);

/// Copies what a walk over `from` finds, from element `start` on, into `result`.
Step bind_strided(const Site& site, const Located& from, int64_t start, const Walk& walk,
                  const Result& result);

}  // namespace sardonyx::cuda

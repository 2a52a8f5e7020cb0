#pragma once

// The CPU's kernels, one table for each family of primitives. backend.cc lists them.

#include "runtime/kernel.h"

namespace sardonyx::cpu {

// Arithmetic

// Movement and indexing

// Matrices

// Images

// Control flow and containers

// Classical models, text and quantization

}  // namespace sardonyx::cpu

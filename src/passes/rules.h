#pragma once

// The families of rules that every back end shares, one file each in rules/. `simplify` lists them.

#include "passes/pattern.h"

namespace sardonyx {

Rules algebra_rules();
Rules activation_rules();
Rules norm_rules();
Rules matmul_rules();
Rules attention_rules();
Rules conv_rules();

}  // namespace sardonyx

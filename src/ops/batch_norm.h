#pragma once

#include "ir/builder.h"

namespace sardonyx {

/// (x, scale, bias), channels-last: x normalized by the batch's own statistics. It also gives those, the mean
/// and the biased variance, which carry no gradient. It is a primitive only so that it is differentiated
/// whole: no back end runs it, as `spell_out_batch_norms` comes first.
struct BatchNorm {
  static const OpDef def;
  double epsilon = 0;

  bool operator==(const BatchNorm&) const = default;
};

void spell_out_batch_norms(Graph& graph);

}  // namespace sardonyx

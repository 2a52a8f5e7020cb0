#pragma once

#include "runtime/step.h"

namespace sardonyx::cpu {

/// For a ConvFilterGradient.
Step bind_filter_gradient(Binding& binding);

}  // namespace sardonyx::cpu

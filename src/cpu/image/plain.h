#pragma once

#include "runtime/step.h"

namespace sardonyx::cpu {

/// Conv or ConvTranspose on doubles, as plain loops.
Step bind_double_conv(Binding& binding);

}  // namespace sardonyx::cpu

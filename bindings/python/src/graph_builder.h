#pragma once

#include "arrays.h"

namespace sardonyx::python {

void bind_graph_builder(nb::module_& module);

}  // namespace sardonyx::python

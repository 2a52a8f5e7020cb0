#pragma once

#include <nanobind/nanobind.h>

namespace sardonyx::python {

void bind_trainer(nanobind::module_& module);

}  // namespace sardonyx::python

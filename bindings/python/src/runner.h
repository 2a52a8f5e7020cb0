#pragma once

#include "interrupt.h"
#include "sardonyx/session.h"
#include "values.h"

namespace sardonyx::python {

/// `names` is a sequence of output names; None or an empty one means all. Releases the GIL while it runs.
nb::list run(const Session& session, nb::handle names, nb::handle feeds, const CancelFlag* cancel);

}  // namespace sardonyx::python

#pragma once

#include "interrupt.h"
#include "sardonyx/stream.h"
#include "values.h"

namespace sardonyx::python {

/// `names` is a sequence of output names; None or an empty one means all. Releases the GIL while it runs.
nb::list run(const Session& session, nb::handle names, nb::handle feeds, const CancelFlag* cancel);
/// `targets` maps each wanted output's name to a DeviceTensor to fill, or to the GPU to leave it on, or -1.
nb::list run_into(const Session& session, const nb::dict& targets, nb::handle feeds,
                  const CancelFlag* cancel);

/// The same on a stream, where "all" leaves out the outputs that feed back.
nb::list run_stream(Stream& stream, nb::handle names, nb::handle feeds, const CancelFlag* cancel);
Stream open_stream(const Session& session, const std::map<std::string, std::string>& feedback,
                   nb::handle initial);

}  // namespace sardonyx::python

#include "runner.h"

#include <numeric>

#include "device.h"

namespace sardonyx::python {
namespace {

/// Valid for as long as `name` lives.
std::string_view view_name(nb::handle name) {
  if (!PyUnicode_Check(name.ptr())) {
    throw nb::type_error(nb::str("a name must be a str, got {!r}").format(name).c_str());
  }
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(name.ptr(), &size);
  if (text == nullptr) nb::raise_python_error();
  return {text, static_cast<size_t>(size)};
}

SmallVector<size_t> select_outputs(const Session& session, nb::handle names) {
  SmallVector<size_t> indices;
  if (PyUnicode_Check(names.ptr())) throw nb::type_error("output_names must be a list of names, not one str");
  if (!names.is_none()) {
    for (const nb::handle name : names) indices.push_back(session.output_index(view_name(name)));
  }
  if (indices.empty()) {
    indices.resize(session.signature().outputs.size());
    std::iota(indices.begin(), indices.end(), size_t{0});
  }
  return indices;
}

nb::dict as_dict(nb::handle feeds) {
  if (PyDict_Check(feeds.ptr())) return nb::borrow<nb::dict>(feeds);
  if (!nb::hasattr(feeds, "keys")) throw nb::type_error("input_feed must map input names to values");
  nb::dict copy;
  copy.update(feeds);
  return copy;
}

Value read_input(nb::handle object, const ValueInfo& declared, InputReader& reader) {
  try {
    return reader.read(object, declared);
  } catch (const Error& error) {
    throw Error(error.code(), "input '" + declared.name + "': " + error.what());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    throw Error(ErrorCode::kInvalidArgument,
                "input '" + declared.name + "': " + nb::str(error.value()).c_str());
  }
}

std::vector<Value> read_feeds(const Session& session, nb::handle feeds, InputReader& reader) {
  std::vector<Value> inputs(session.signature().inputs.size());
  const nb::dict items = as_dict(feeds);
  for (const auto& [name, object] : items) {
    const size_t index = session.input_index(view_name(name));
    if (index >= inputs.size()) inputs.resize(index + 1);
    inputs[index] = read_input(object, session.input(index), reader);
  }
  return inputs;
}

struct BoundSession {
  void run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options) const {
    session.run_into(inputs, destinations, outputs, options);
  }
  const Session& session;
  std::span<const Destination> destinations;
};

/// `runner` is the session, bound or not, or a stream of it.
template <class Runner>
nb::list run_on(Runner& runner, const Session& session, const SmallVector<size_t>& wanted, nb::handle feeds,
                const CancelFlag* cancel) {
  InputReader reader;
  const std::vector<Value> inputs = read_feeds(session, feeds, reader);
  std::vector<Value> outputs(session.signature().outputs.size());
  try {
    const InterruptScope interrupt(cancel);
    const nb::gil_scoped_release unlocked;
    runner.run(inputs, outputs, {.cancel = interrupt.flag()});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled && PyErr_CheckSignals() != 0) nb::raise_python_error();
    throw;
  }
  nb::list results;
  for (const size_t index : wanted) results.append(to_python(outputs[index]));
  return results;
}

}  // namespace

nb::list run(const Session& session, nb::handle names, nb::handle feeds, const CancelFlag* cancel) {
  return run_on(session, session, select_outputs(session, names), feeds, cancel);
}

nb::list run_stream(Stream& stream, nb::handle names, nb::handle feeds, const CancelFlag* cancel) {
  const Session& session = stream.session();
  SmallVector<size_t> wanted;
  for (const size_t index : select_outputs(session, names)) {
    if (!stream.keeps(index)) {
      wanted.push_back(index);
    } else if (!names.is_none() && nb::len(names) > 0) {
      throw Error(ErrorCode::kInvalidArgument, "the output '" + session.signature().outputs[index].name +
                                                   "' feeds back, so read it with the stream's state()");
    }
  }
  return run_on(stream, session, wanted, feeds, cancel);
}

Stream open_stream(const Session& session, const std::map<std::string, std::string>& feedback,
                   nb::handle initial) {
  InputReader reader;
  const std::vector<Value> inputs = read_feeds(session, initial, reader);
  std::map<std::string, Value> values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].is_none()) values[session.input(i).name] = inputs[i];
  }
  return {session, feedback, values};
}

nb::list run_into(const Session& session, const nb::dict& targets, nb::handle feeds,
                  const CancelFlag* cancel) {
  std::vector<Destination> destinations(session.signature().outputs.size());
  SmallVector<size_t> wanted;
  for (const auto& [name, target] : targets) {
    wanted.push_back(session.output_index(view_name(name)));
    destinations[wanted.back()] = nb::isinstance<Tensor>(target)
                                      ? Destination{.memory = nb::cast<Tensor>(target)}
                                      : Destination{to_device_of(nb::cast<int>(target))};
  }
  const BoundSession bound{session, destinations};
  return run_on(bound, session, wanted, feeds, cancel);
}

}  // namespace sardonyx::python

#include "runner.h"

#include <numeric>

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

}  // namespace

nb::list Runner::run(nb::handle names, nb::handle feeds, const CancelFlag* cancel) {
  const SmallVector<size_t> wanted = select_outputs(session_, names);
  InputReader reader;
  const std::vector<Value> inputs = read_feeds(feeds, reader);
  std::vector<Value> outputs(session_.signature().outputs.size());
  execute(inputs, outputs, cancel);
  nb::list results;
  for (const size_t index : wanted) results.append(to_python(outputs[index]));
  return results;
}

std::vector<Value> Runner::read_feeds(nb::handle feeds, InputReader& reader) const {
  const Signature& signature = session_.signature();
  const size_t required = signature.inputs.size();
  std::vector<Value> inputs(required);
  const nb::dict items = as_dict(feeds);
  for (const auto& [name, object] : items) {
    const size_t index = session_.input_index(view_name(name));
    const ValueInfo& declared =
        index < required ? signature.inputs[index] : signature.overridable_initializers[index - required];
    if (index >= inputs.size()) inputs.resize(index + 1);
    inputs[index] = read_input(object, declared, reader);
  }
  return inputs;
}

void Runner::execute(std::span<const Value> inputs, std::span<Value> outputs, const CancelFlag* cancel) {
  std::vector<StepProfile> steps;
  try {
    const InterruptScope interrupt(cancel);
    const RunOptions options{.cancel = interrupt.flag(), .profile = profiling_ ? &steps : nullptr};
    const nb::gil_scoped_release unlocked;
    session_.run(inputs, outputs, options);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled && PyErr_CheckSignals() != 0) nb::raise_python_error();
    throw;
  }
  if (profiling_) profile_.push_back(std::move(steps));
}

std::vector<std::vector<StepProfile>> Runner::end_profiling() {
  profiling_ = false;
  return std::exchange(profile_, {});
}

}  // namespace sardonyx::python

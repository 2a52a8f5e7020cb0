// `sardonyx._core`: the C++ API as it is. The Python files beside it give it ONNX Runtime's shape.

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "device.h"
#include "graph_builder.h"
#include "runner.h"
#include "trainer.h"

namespace sardonyx::python {
namespace {

using namespace nb::literals;

const char* exception_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument: return "InvalidArgument";
    case ErrorCode::kNoSuchFile: return "NoSuchFile";
    case ErrorCode::kInvalidFile: return "InvalidProtobuf";
    case ErrorCode::kInvalidModel: return "InvalidGraph";
    case ErrorCode::kNotImplemented: return "NotImplemented";
    case ErrorCode::kOutOfMemory: return "OutOfMemory";
    case ErrorCode::kCancelled: return "Cancelled";
    case ErrorCode::kDevice: return "EPFail";
    default: return "EngineError";
  }
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("sardonyx.errors").attr(exception_name(error.code()));
    const std::string_view message = error.what();
    const auto size = static_cast<Py_ssize_t>(message.size());
    PyErr_SetObject(type.ptr(), checked(PyUnicode_DecodeUTF8(message.data(), size, "replace")).ptr());
  }
}

/// The keyword arguments of a NodeArg, for each value.
nb::list describe_values(const std::vector<ValueInfo>& values) {
  nb::list result;
  for (const ValueInfo& value : values) {
    nb::list shape;
    for (const DeclaredDim& dim : value.shape.value_or(std::vector<DeclaredDim>())) {
      shape.append(dim.size ? nb::int_(*dim.size) : dim.name.empty() ? nb::none() : to_text(dim.name));
    }
    nb::dict fields;
    fields["name"] = to_text(value.name);
    fields["type"] = to_text(value.type);
    fields["shape"] = shape;
    result.append(fields);
  }
  return result;
}

/// The keyword arguments of a ModelMetadata.
nb::dict describe_metadata(const Metadata& metadata) {
  nb::dict custom;
  for (const auto& [key, value] : metadata.custom) custom[to_text(key)] = to_text(value);
  nb::dict fields;
  fields["producer_name"] = to_text(metadata.producer_name);
  fields["graph_name"] = to_text(metadata.graph_name);
  fields["graph_description"] = to_text(metadata.graph_description);
  fields["domain"] = to_text(metadata.domain);
  fields["description"] = to_text(metadata.description);
  fields["version"] = metadata.version;
  fields["custom_metadata_map"] = custom;
  return fields;
}

Session open_file(nb::handle path, const SessionOptions& options) {
  const std::string name = from_text(path);
  const nb::gil_scoped_release unlocked;
  return Session(name, options);
}

Session open_bytes(const nb::bytes& model, const SessionOptions& options) {
  const std::string_view bytes(model.c_str(), model.size());
  const nb::gil_scoped_release unlocked;
  return Session::from_bytes(bytes, options);
}

void bind_options(nb::module_& module) {
  nb::class_<Provider>(module, "Provider").def(nb::init<std::string, std::map<std::string, std::string>>());
  nb::class_<SessionOptions>(module, "SessionOptions")
      .def(nb::init<>())
      .def_rw("threads", &SessionOptions::threads)
      .def_rw("optimize", &SessionOptions::optimize)
      .def_rw("providers", &SessionOptions::providers)
      .def_rw("dimension_overrides", &SessionOptions::dimension_overrides)
      .def_rw("profile_prefix", &SessionOptions::profile_prefix)
      .def_rw("saved_model_path", &SessionOptions::saved_model_path)
      .def("configure", &SessionOptions::configure)
      .def("add_initializer", [](SessionOptions& self, const std::string& name, nb::handle array) {
        self.initializers[name] = view_array(as_dense_array(array, DType::kUndefined)).clone();
      });
  nb::class_<CancelFlag>(module, "CancelFlag")
      .def(nb::init<>())
      .def_prop_rw(
          "is_set", [](const CancelFlag& self) { return self.flag->load(); },
          [](CancelFlag& self, bool value) { self.flag->store(value); });
}

void bind_session(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def_static("from_file", &open_file)
      .def_static("from_bytes", &open_bytes)
      .def("run", &run, "names"_a.none(), "feeds"_a.none(), "cancel"_a.none())
      .def("run_into", &run_into, "targets"_a, "feeds"_a, "cancel"_a.none())
      .def("inputs", [](const Session& self) { return describe_values(self.signature().inputs); })
      .def("outputs", [](const Session& self) { return describe_values(self.signature().outputs); })
      .def("overridable_initializers",
           [](const Session& self) { return describe_values(self.signature().overridable_initializers); })
      .def("metadata", [](const Session& self) { return describe_metadata(self.signature().metadata); })
      .def("providers", [](const Session& self) { return self.providers(); })
      .def("describe", [](const Session& self) { return to_text(self.describe()); })
      .def("profiling_start_ns", &Session::profiling_start_ns)
      .def("end_profiling", &Session::end_profiling);
}

// Calls on a stream wait for each other, so none may hold the GIL.
void bind_stream(nb::module_& module) {
  nb::class_<Stream>(module, "Stream")
      .def_static("open", &open_stream)
      .def("run", &run_stream, "names"_a.none(), "feeds"_a.none(), "cancel"_a.none())
      .def("reset", &Stream::reset, nb::call_guard<nb::gil_scoped_release>())
      .def("state", [](const Stream& self, std::string_view input) {
        return to_python([&] {
          const nb::gil_scoped_release unlocked;
          return self.state(input);
        }());
      });
}

void bind_functions(nb::module_& module) {
  module.def("version", &version);
  module.def("cpu_isa", &cpu_isa);
  module.def("available_providers", &available_providers);
  module.def("set_main_thread", &InterruptScope::set_main_thread);
  module.def("read_whole_model", [](nb::handle path) {
    const std::string model = read_whole_model(from_text(path));
    return nb::bytes(model.data(), model.size());
  });
  module.def("numpy_dtype", [](int number) { return to_numpy_dtype(to_dtype(number)); });
  module.def("element_type", [](nb::handle array) {
    const DType dtype = view_array(as_dense_array(array, DType::kUndefined)).dtype();
    return nb::make_tuple(static_cast<int>(dtype), to_string(dtype));
  });
}

}  // namespace
}  // namespace sardonyx::python

NB_MODULE(_core, module) {
  using namespace sardonyx::python;
  // A session that a daemon thread still holds at exit is no leak of ours to report.
  nb::set_leak_warnings(false);
  import_numpy();
  nb::register_exception_translator(translate);
  bind_options(module);
  bind_device_tensor(module);
  bind_session(module);
  bind_stream(module);
  bind_trainer(module);
  bind_graph_builder(module);
  bind_functions(module);
}

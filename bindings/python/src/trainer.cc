#include "trainer.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "sardonyx/trainer.h"
#include "values.h"

namespace sardonyx::python {
namespace {

using namespace nb::literals;

template <class Fn>
auto unlocked(const Fn& fn) {
  const nb::gil_scoped_release release;
  return fn();
}

/// One call's feeds and labels, which borrow from Python's arrays.
struct Batch {
  Batch(const Trainer& trainer, const nb::dict& named, nb::handle given_labels) {
    const std::vector<ValueInfo>& inputs = trainer.signature().inputs;
    for (const auto [key, value] : named) {
      const std::string name = from_text(key);
      const auto declared = std::ranges::find(inputs, name, &ValueInfo::name);
      feeds[name] = declared != inputs.end() ? reader.read(value, *declared) : Value();
    }
    if (!given_labels.is_none()) labels = reader.read(given_labels, ValueInfo{.name = "labels"}).tensor();
  }

  InputReader reader;
  Trainer::Feeds feeds;
  Tensor labels;
};

nb::dict to_dict(const Trainer::Tensors& tensors) {
  nb::dict named;
  for (const auto& [name, tensor] : tensors) named[to_text(name)] = to_array(tensor);
  return named;
}

template <auto kMethod>
auto on_batch(Trainer& trainer, const nb::dict& feeds, nb::handle labels) {
  const Batch batch(trainer, feeds, labels);
  return unlocked([&] { return (trainer.*kMethod)(batch.feeds, batch.labels); });
}

template <auto kMethod>
void on_file(Trainer& trainer, nb::handle path) {
  const std::string name = from_text(path);
  unlocked([&] { (trainer.*kMethod)(name); });
}

nb::dict gradients(Trainer& trainer, const nb::dict& feeds, nb::handle labels) {
  return to_dict(on_batch<&Trainer::gradients>(trainer, feeds, labels));
}

nb::list predict(Trainer& trainer, const nb::dict& feeds) {
  const Batch batch(trainer, feeds, nb::none());
  nb::list outputs;
  for (const Value& output : unlocked([&] { return trainer.predict(batch.feeds); }))
    outputs.append(to_python(output));
  return outputs;
}

Trainer open_file(nb::handle path, const TrainerOptions& options) {
  const std::string name = from_text(path);
  return unlocked([&] { return Trainer(name, options); });
}

Trainer open_bytes(const nb::bytes& model, const TrainerOptions& options) {
  const std::string_view bytes(model.c_str(), model.size());
  return unlocked([&] { return Trainer::from_bytes(bytes, options); });
}

}  // namespace

void bind_trainer(nb::module_& module) {
  nb::class_<TrainerOptions>(module, "TrainerOptions")
      .def(nb::init<std::string, std::string, std::optional<int>, std::string, double, std::optional<double>,
                    double, double, double, std::string, int64_t, int64_t, double, int64_t,
                    std::vector<std::string>, bool, uint64_t, SessionOptions>(),
           "loss"_a, "output"_a, "class_axis"_a.none(), "optimizer"_a, "learning_rate"_a,
           "weight_decay"_a.none(), "momentum"_a, "beta2"_a, "epsilon"_a, "schedule"_a, "warmup_steps"_a,
           "total_steps"_a, "max_gradient_norm"_a, "accumulation_steps"_a, "trainable"_a,
           "freeze_batch_norm"_a, "seed"_a, "session"_a);
  nb::class_<Trainer>(module, "Trainer")
      .def_static("from_file", &open_file)
      .def_static("from_bytes", &open_bytes)
      .def("step", &on_batch<&Trainer::step>, "feeds"_a, "labels"_a.none())
      .def("evaluate", &on_batch<&Trainer::evaluate>, "feeds"_a, "labels"_a.none())
      .def("gradients", &gradients, "feeds"_a, "labels"_a.none())
      .def("predict", &predict)
      .def("weights", [](const Trainer& self) { return to_dict(unlocked([&] { return self.weights(); })); })
      .def("steps", &Trainer::steps)
      .def("learning_rate", &Trainer::learning_rate)
      .def("set_learning_rate", &Trainer::set_learning_rate)
      .def("save", &on_file<&Trainer::save>)
      .def("load", &on_file<&Trainer::load>)
      .def("export", &on_file<&Trainer::export_model>);
}

}  // namespace sardonyx::python

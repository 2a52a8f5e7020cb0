#include "base/check.h"
#include "commands.h"
#include "display.h"
#include "npy.h"
#include "npz.h"
#include "stopwatch.h"

namespace sardonyx::cli {
namespace {

/// An archive holds only arrays, so a sequence becomes NAME/0, NAME/1... and a map NAME/keys and NAME/values.
void add_arrays(const std::string& name, const Value& value, Archive& arrays) {
  if (value.is_tensor()) {
    require(arrays.emplace(name, serialize_npy(value.tensor())).second, "two outputs would be saved as '{}'",
            name);
  } else if (value.kind() == Value::Kind::kMap) {
    add_arrays(name + "/keys", value.map_keys(), arrays);
    add_arrays(name + "/values", value.map_values(), arrays);
  } else if (value.kind() == Value::Kind::kSequence) {
    for (size_t i = 0; i < value.items().size(); ++i)
      add_arrays(text("{}/{}", name, i), value.items()[i], arrays);
  }
}

}  // namespace

int execute(const RunCommand& command, const SessionOptions& options) {
  const Stopwatch loading;
  const Session session(command.model, options);
  const double load_seconds = loading.seconds();
  const Signature& signature = session.signature();

  std::vector<Value> inputs = load_inputs(session, command.inputs.files);
  // With some inputs given, a missing one is more likely a slip than a wish for random data.
  if (command.inputs.files.empty()) {
    generate_missing_inputs(signature, command.inputs.dimensions, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      fmt::print("generated input {}: {}\n", signature.inputs[i].name, format_value(inputs[i]));
    }
  }

  std::vector<Value> outputs(signature.outputs.size());
  const Stopwatch running;
  session.run(inputs, outputs);
  const double run_seconds = running.seconds();

  Archive arrays;
  for (size_t i = 0; i < outputs.size(); ++i) {
    fmt::print("{}: {}\n", signature.outputs[i].name, format_value(outputs[i]));
    if (!command.output.empty()) add_arrays(signature.outputs[i].name, outputs[i], arrays);
  }
  if (!command.output.empty()) write_npz(command.output, arrays);
  fmt::print("loaded in {}, first run took {}\n", format_duration(load_seconds),
             format_duration(run_seconds));
  return 0;
}

}  // namespace sardonyx::cli

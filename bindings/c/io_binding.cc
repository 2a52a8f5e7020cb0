// `OrtIoBinding`: inputs and outputs that stay attached to their memory from run to run.

#include <algorithm>

#include "abi.h"
#include "allocator.h"
#include "sessions.h"
#include "values.h"

namespace sardonyx::c {
namespace {

struct Bound {
  std::string name;
  Value value;
  /// For an output: the client gave the tensor, and runs fill it. Otherwise each run allocates one.
  bool is_given = false;
};

struct Binding {
  Session session;
  std::vector<Bound> inputs;
  std::vector<Bound> outputs;
};

void put(std::vector<Bound>& list, Bound bound) {
  const auto found = std::ranges::find(list, bound.name, &Bound::name);
  (found != list.end() ? *found : list.emplace_back()) = std::move(bound);
}

void create(const Session& session, Binding*& binding) { binding = new Binding{session, {}, {}}; }

void bind_input(Binding& binding, std::string_view name, const Value& value) {
  binding.session.input_index(name);
  put(binding.inputs, {std::string(name), value});
}

void bind_output(Binding& binding, std::string_view name, const Value& value) {
  binding.session.output_index(name);
  put(binding.outputs, {std::string(name), value, value.is_tensor()});
}

void bind_output_to_memory(Binding& binding, std::string_view name, const MemoryInfo& memory) {
  memory.expect_host();
  bind_output(binding, name, {});
}

template <std::vector<Bound> Binding::* kList>
void clear(Binding* binding) noexcept {
  if (binding != nullptr) (binding->*kList).clear();
}

void run(const Session& session, const RunOptionsHandle* options, Binding& binding) {
  require(!binding.outputs.empty(), "no output is bound");
  SmallVector<const char*> names;
  SmallVector<const Value*> values;
  for (const Bound& input : binding.inputs) {
    names.push_back(input.name.c_str());
    values.push_back(&input.value);
  }
  const std::vector<Value> results = run_named(session, options, names, values);
  for (Bound& output : binding.outputs) {
    const Value& result = results[session.output_index(output.name)];
    if (output.is_given) {
      copy_output(result, output.value, output.name);
    } else {
      output.value = for_client(result);
    }
  }
}

/// The names lie end to end in one buffer, with no terminators.
void get_output_names(const Binding& binding, Allocator& allocator, char*& buffer, size_t*& sizes,
                      size_t& count) {
  count = binding.outputs.size();
  sizes = allocate_array<size_t>(count, allocator);
  std::string joined;
  for (size_t i = 0; i < count; ++i) {
    joined += binding.outputs[i].name;
    sizes[i] = binding.outputs[i].name.size();
  }
  buffer = count > 0 ? copy_string(joined, allocator) : nullptr;
}

void get_output_values(const Binding& binding, Allocator& allocator, Value**& values, size_t& count) {
  count = binding.outputs.size();
  values = allocate_array<Value*>(count, allocator);
  for (size_t i = 0; i < count; ++i) values[i] = new Value(binding.outputs[i].value);
}

}  // namespace

Entries binding_entries() {
  return {
      {"CreateIoBinding", checked<create>()},
      {"ReleaseIoBinding", releaser<Binding>()},
      {"BindInput", checked<bind_input>()},
      {"BindOutput", checked<bind_output>()},
      {"BindOutputToDevice", checked<bind_output_to_memory>()},
      {"ClearBoundInputs", plain(clear<&Binding::inputs>)},
      {"ClearBoundOutputs", plain(clear<&Binding::outputs>)},
      {"SynchronizeBoundInputs", accepted()},
      {"SynchronizeBoundOutputs", accepted()},
      {"RunWithBinding", checked<run>()},
      {"GetBoundOutputNames", checked<get_output_names>()},
      {"GetBoundOutputValues", checked<get_output_values>()},
  };
}

}  // namespace sardonyx::c

#include "sessions.h"

#include <stdexcept>
#include <thread>

#include "abi.h"
#include "allocator.h"
#include "types.h"
#include "values.h"

namespace sardonyx::c {
namespace {

using Pointer = const void*;
using Names = const char* const*;
using List = std::vector<ValueInfo> Signature::*;

/// In the C API, the CPU is always the last provider.
SessionOptions engine_options(const OptionsHandle* options) {
  SessionOptions result = options != nullptr ? options->session : SessionOptions();
  result.providers.push_back({"CPUExecutionProvider", {}});
  return result;
}

// `Shared` is the container of packed weights, in the calls that take one.
template <class... Shared>
void open_file(Pointer /*environment*/, std::string_view path, const OptionsHandle* options,
               Shared... /*shared*/, Session*& session) {
  session = new Session(std::string(path), engine_options(options));
}

template <class... Shared>
void open_bytes(Pointer /*environment*/, const char* bytes, size_t size, const OptionsHandle* options,
                Shared... /*shared*/, Session*& session) {
  session = new Session(Session::from_bytes({array_of(bytes, size).data(), size}, engine_options(options)));
}

/// A null output is allocated for the client, and any other is filled. A failure allocates none.
void run(const Session& session, const RunOptionsHandle* options, Names input_names,
         const Value* const* inputs, size_t input_count, Names output_names, size_t output_count,
         Value** outputs) {
  require(output_count > 0, "no output is asked for");
  const std::span<Value*> targets = array_of(outputs, output_count);
  SmallVector<size_t> indices;
  for (const char* name : array_of(output_names, output_count))
    indices.push_back(session.output_index(&non_null(name)));
  std::vector<Value> results =
      run_named(session, options, array_of(input_names, input_count), array_of(inputs, input_count));
  for (size_t i = 0; i < output_count; ++i) {
    Value& result = results[indices[i]];
    result = for_client(std::move(result));
    if (targets[i] != nullptr) copy_output(result, *targets[i], output_names[i]);
  }
  for (size_t i = 0; i < output_count; ++i) {
    if (targets[i] == nullptr) targets[i] = new Value(results[indices[i]]);
  }
}

using Callback = void(void* context, Value** outputs, size_t count, Status* status);

/// The client keeps the names, values and options alive until the callback. The session may go at once.
void run_async(const Session& session, const RunOptionsHandle* options, Names input_names,
               const Value* const* inputs, size_t input_count, Names output_names, size_t output_count,
               Value** outputs, Callback& callback, void* context) {
  std::thread([=, done = &callback] {
    Status* status = detail::wrap<run>(run)(&session, options, input_names, inputs, input_count, output_names,
                                            output_count, outputs);
    done(context, outputs, status == nullptr ? output_count : 0, status);
  }).detach();
}

template <List kList>
const ValueInfo& declaration(const Session& session, size_t index) {
  const std::vector<ValueInfo>& list = session.signature().*kList;
  // Not an Error, because ONNX Runtime reports this as a plain failure.
  if (index >= list.size()) throw std::out_of_range(text("the index {} is not below {}", index, list.size()));
  return list[index];
}

template <List kList>
void get_count(const Session& session, size_t& count) {
  count = (session.signature().*kList).size();
}

template <List kList>
void get_name(const Session& session, size_t index, Allocator& allocator, char*& name) {
  name = copy_string(declaration<kList>(session, index).name, allocator);
}

template <List kList>
void get_type(const Session& session, size_t index, TypeInfo*& info) {
  info = new TypeInfo(describe(declaration<kList>(session, index)));
}

void get_memory_infos(const Session& /*session*/, const MemoryInfo** infos, size_t count) {
  for (const MemoryInfo*& info : array_of(infos, count)) info = &host_memory();
}

void end_profiling(const Session& session, Allocator& allocator, char*& path) {
  path = copy_string(session.end_profiling(), allocator);
}

void get_profiling_start(const Session& session, int64_t& time) { time = session.profiling_start_ns(); }

}  // namespace

std::vector<Value> run_named(const Session& session, const RunOptionsHandle* options,
                             std::span<const char* const> names, std::span<const Value* const> values) {
  std::vector<Value> inputs(session.signature().inputs.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const size_t index = session.input_index(&non_null(names[i]));
    if (index >= inputs.size()) inputs.resize(index + 1);
    inputs[index] = non_null(values[i]);
  }
  std::vector<Value> outputs(session.signature().outputs.size());
  session.run(inputs, outputs, {.cancel = options != nullptr ? &options->terminate : nullptr});
  return outputs;
}

Entries session_entries() {
  constexpr List kInputs = &Signature::inputs;
  constexpr List kOutputs = &Signature::outputs;
  constexpr List kDefaults = &Signature::overridable_initializers;
  return {
      {"CreateSession", checked<open_file<>>()},
      {"CreateSessionFromArray", checked<open_bytes<>>()},
      {"CreateSessionWithPrepackedWeightsContainer", checked<open_file<Pointer>>()},
      {"CreateSessionFromArrayWithPrepackedWeightsContainer", checked<open_bytes<Pointer>>()},
      {"ReleaseSession", releaser<Session>()},
      {"Run", checked<run>()},
      {"RunAsync", checked<run_async>()},
      {"SessionGetInputCount", checked<get_count<kInputs>>()},
      {"SessionGetInputName", checked<get_name<kInputs>>()},
      {"SessionGetInputTypeInfo", checked<get_type<kInputs>>()},
      {"SessionGetOutputCount", checked<get_count<kOutputs>>()},
      {"SessionGetOutputName", checked<get_name<kOutputs>>()},
      {"SessionGetOutputTypeInfo", checked<get_type<kOutputs>>()},
      {"SessionGetOverridableInitializerCount", checked<get_count<kDefaults>>()},
      {"SessionGetOverridableInitializerName", checked<get_name<kDefaults>>()},
      {"SessionGetOverridableInitializerTypeInfo", checked<get_type<kDefaults>>()},
      {"SessionGetMemoryInfoForInputs", checked<get_memory_infos>()},
      {"SessionGetMemoryInfoForOutputs", checked<get_memory_infos>()},
      {"SessionEndProfiling", checked<end_profiling>()},
      {"SessionGetProfilingStartTimeNs", checked<get_profiling_start>()},
  };
}

}  // namespace sardonyx::c

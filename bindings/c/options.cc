#include "options.h"

#include <algorithm>
#include <utility>

#include "abi.h"

namespace sardonyx::c {
namespace {

void clone(const OptionsHandle& options, OptionsHandle*& copy) { copy = new OptionsHandle(options); }
void set_threads(OptionsHandle& options, int threads) { options.session.threads = std::max(threads, 0); }
void set_level(OptionsHandle& options, int level) { options.session.optimize = level != 0; }
void set_saved_path(OptionsHandle& options, std::string_view path) {
  options.session.saved_model_path = path;
}
void enable_profiling(OptionsHandle& options, std::string_view prefix) {
  options.session.profile_prefix = prefix;
}
void disable_profiling(OptionsHandle& options) { options.session.profile_prefix.reset(); }

void override_dimension(OptionsHandle& options, std::string_view name, int64_t size) {
  options.session.dimension_overrides[std::string(name)] = size;
}

void add_initializer(OptionsHandle& options, std::string_view name, const Value& value) {
  options.session.initializers[std::string(name)] = value.tensor();
}

void add_initializers(OptionsHandle& options, const char* const* names, const Value* const* values,
                      size_t count) {
  for (size_t i = 0; i < count; ++i) {
    add_initializer(options, &non_null(array_of(names, count)[i]), non_null(array_of(values, count)[i]));
  }
}

void add_entry(OptionsHandle& options, std::string_view key, std::string_view value) {
  options.session.configure(key, value);
  options.entries[std::string(key)] = value;
}

void has_entry(const OptionsHandle& options, std::string_view key, int& found) {
  found = options.entries.contains(key) ? 1 : 0;
}

/// With no buffer, only tells the size.
void get_entry(const OptionsHandle& options, std::string_view key, char* buffer, size_t& size) {
  const auto entry = options.entries.find(key);
  require(entry != options.entries.end(), "no configuration entry has the key '{}'", key);
  const size_t room = std::exchange(size, entry->second.size() + 1);
  if (buffer == nullptr) return;
  require(room >= size, "the entry '{}' needs {} bytes, but the buffer has {}", key, size, room);
  std::copy_n(entry->second.c_str(), size, buffer);
}

void update_provider(Provider& provider, const char* const* keys, const char* const* values, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    provider.options[&non_null(array_of(keys, count)[i])] = &non_null(array_of(values, count)[i]);
  }
}

void append_named(OptionsHandle& options, std::string_view name, const char* const* keys,
                  const char* const* values, size_t count) {
  constexpr std::string_view kSuffix = "ExecutionProvider";
  Provider provider{text("{}{}", name, name.ends_with(kSuffix) ? "" : kSuffix), {}};
  update_provider(provider, keys, values, count);
  options.require_provider(std::move(provider));
}

// `OrtCUDAProviderOptionsV2` is opaque, and is a Provider here. The older struct starts with the device's
// number.
void create_cuda(Provider*& provider) { provider = new Provider{"CUDAExecutionProvider", {}}; }
void append_cuda(OptionsHandle& options, const Provider& provider) { options.require_provider(provider); }
void append_older_cuda(OptionsHandle& options, const int& device) {
  options.require_provider({"CUDAExecutionProvider", {{"device_id", std::to_string(device)}}});
}

template <bool kValue>
void set_terminate(RunOptionsHandle& options) {
  options.terminate = kValue;
}
void set_tag(RunOptionsHandle& options, std::string_view tag) { options.tag = tag; }
void get_tag(const RunOptionsHandle& options, const char*& tag) { tag = options.tag.c_str(); }

template <int RunOptionsHandle::* kField>
void set_field(RunOptionsHandle& options, int value) {
  options.*kField = value;
}
template <int RunOptionsHandle::* kField>
void get_field(const RunOptionsHandle& options, int& value) {
  value = options.*kField;
}

}  // namespace

void OptionsHandle::require_provider(Provider provider) {
  if (std::ranges::count(available_providers(), provider.name) == 0) {
    fail(ErrorCode::kNotImplemented, "the provider {} is not available", provider.name);
  }
  session.providers.push_back(std::move(provider));
}

Entries option_entries() {
  Entries entries = {
      {"CreateSessionOptions", creator<OptionsHandle>()},
      {"CloneSessionOptions", checked<clone>()},
      {"ReleaseSessionOptions", releaser<OptionsHandle>()},
      {"SetIntraOpNumThreads", checked<set_threads>()},
      {"SetSessionGraphOptimizationLevel", checked<set_level>()},
      {"SetOptimizedModelFilePath", checked<set_saved_path>()},
      {"EnableProfiling", checked<enable_profiling>()},
      {"DisableProfiling", checked<disable_profiling>()},
      {"AddFreeDimensionOverrideByName", checked<override_dimension>()},
      {"AddInitializer", checked<add_initializer>()},
      {"AddExternalInitializers", checked<add_initializers>()},
      {"AddSessionConfigEntry", checked<add_entry>()},
      {"HasSessionConfigEntry", checked<has_entry>()},
      {"GetSessionConfigEntry", checked<get_entry>()},
      {"SessionOptionsAppendExecutionProvider", checked<append_named>()},
      {"SessionOptionsAppendExecutionProvider_CUDA", checked<append_older_cuda>()},
      {"SessionOptionsAppendExecutionProvider_CUDA_V2", checked<append_cuda>()},
      {"CreateCUDAProviderOptions", checked<create_cuda>()},
      {"UpdateCUDAProviderOptions", checked<update_provider>()},
      {"ReleaseCUDAProviderOptions", releaser<Provider>()},

      {"CreateRunOptions", creator<RunOptionsHandle>()},
      {"ReleaseRunOptions", releaser<RunOptionsHandle>()},
      {"RunOptionsSetTerminate", checked<set_terminate<true>>()},
      {"RunOptionsUnsetTerminate", checked<set_terminate<false>>()},
      {"RunOptionsSetRunTag", checked<set_tag>()},
      {"RunOptionsGetRunTag", checked<get_tag>()},
      {"RunOptionsSetRunLogSeverityLevel", checked<set_field<&RunOptionsHandle::log_severity>>()},
      {"RunOptionsGetRunLogSeverityLevel", checked<get_field<&RunOptionsHandle::log_severity>>()},
      {"RunOptionsSetRunLogVerbosityLevel", checked<set_field<&RunOptionsHandle::log_verbosity>>()},
      {"RunOptionsGetRunLogVerbosityLevel", checked<get_field<&RunOptionsHandle::log_verbosity>>()},
  };
  for (const char* hint : {"SetSessionExecutionMode", "SetInterOpNumThreads", "DisablePerSessionThreads",
                           "EnableMemPattern", "DisableMemPattern", "EnableCpuMemArena", "DisableCpuMemArena",
                           "SetSessionLogId", "SetSessionLogVerbosityLevel", "SetSessionLogSeverityLevel",
                           "SetUserLoggingFunction", "SetDeterministicCompute", "AddFreeDimensionOverride",
                           "SessionOptionsSetEpSelectionPolicy", "AddRunConfigEntry"}) {
    entries.push_back({hint, accepted()});
  }
  return entries;
}

}  // namespace sardonyx::c

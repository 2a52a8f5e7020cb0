// Statuses, and what is process-wide. The engine has one thread pool and no log, so an environment is empty.

#include <new>

#include "abi.h"
#include "allocator.h"
#include "sardonyx/session.h"

namespace sardonyx::c {
namespace {

constexpr int kFail = 1;
constexpr int kRuntimeException = 6;

int onnxruntime_code(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument: return 2;
    case ErrorCode::kNoSuchFile: return 3;
    case ErrorCode::kInternal: return 5;
    case ErrorCode::kOutOfMemory: return kRuntimeException;
    case ErrorCode::kInvalidFile: return 7;
    case ErrorCode::kNotImplemented: return 9;
    case ErrorCode::kInvalidModel: return 10;
    case ErrorCode::kDevice: return 11;
    default: return kFail;
  }
}

/// For when not even a status can be allocated. It is never freed.
Status out_of_memory{kRuntimeException, "out of memory"};

Status* create_status(int code, const char* message) noexcept {
  try {
    return new Status{code, message != nullptr ? message : ""};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

void release_status(Status* status) noexcept {
  if (status != &out_of_memory) delete status;
}

int error_code(const Status* status) noexcept { return status != nullptr ? status->code : 0; }
const char* error_message(const Status* status) noexcept {
  return status != nullptr ? status->message.c_str() : "";
}

/// A handle with nothing behind it.
struct Token {};

/// Makes a Token, whatever comes before it in the call.
template <class... Ignored>
void create_token(Ignored... /*ignored*/, Token*& token) {
  token = new Token();
}

using Pointer = const void*;

void get_providers(char**& names, int& count) {
  const std::vector<std::string> providers = available_providers();
  names = copy_strings(providers, default_allocator());
  count = static_cast<int>(providers.size());
}

void release_providers(char** names, int count) {
  Allocator& allocator = default_allocator();
  for (char* name : array_of(names, static_cast<size_t>(count))) allocator.free(&allocator, name);
  allocator.free(&allocator, static_cast<void*>(names));
}

const char* build_info() noexcept {
  static const std::string info = text("Sardonyx {}, CPU kernels: {}", version(), cpu_isa());
  return info.c_str();
}

/// There are no plug-in providers, so there are none of their devices.
void get_provider_devices(Pointer /*environment*/, Pointer& devices, size_t& count) {
  devices = nullptr;
  count = 0;
}

}  // namespace

Status* status_of_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return create_status(onnxruntime_code(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return create_status(kFail, error.what());
  }
}

Entries environment_entries() {
  Entries entries = {
      {"CreateStatus", plain(create_status)},
      {"GetErrorCode", plain(error_code)},
      {"GetErrorMessage", plain(error_message)},
      {"ReleaseStatus", plain(release_status)},
      {"CreateEnv", checked<create_token<int, Pointer>>()},
      {"CreateEnvWithOptions", checked<create_token<Pointer>>()},
      {"CreateEnvWithCustomLogger", checked<create_token<Pointer, Pointer, int, Pointer>>()},
      {"CreateEnvWithGlobalThreadPools", checked<create_token<int, Pointer, Pointer>>()},
      {"CreateEnvWithCustomLoggerAndGlobalThreadPools",
       checked<create_token<Pointer, Pointer, int, Pointer, Pointer>>()},
      {"ReleaseEnv", releaser<Token>()},
      {"CreateThreadingOptions", creator<Token>()},
      {"ReleaseThreadingOptions", releaser<Token>()},
      {"CreateArenaCfg", checked<create_token<size_t, int, int, int>>()},
      {"CreateArenaCfgV2", checked<create_token<Pointer, Pointer, size_t>>()},
      {"ReleaseArenaCfg", releaser<Token>()},
      {"CreatePrepackedWeightsContainer", creator<Token>()},
      {"ReleasePrepackedWeightsContainer", releaser<Token>()},
      {"GetAvailableProviders", checked<get_providers>()},
      {"ReleaseAvailableProviders", checked<release_providers>()},
      {"GetBuildInfoString", plain(build_info)},
      {"GetEpDevices", checked<get_provider_devices>()},
  };
  for (const char* hint :
       {"EnableTelemetryEvents", "DisableTelemetryEvents", "SetLanguageProjection",
        "UpdateEnvWithCustomLogLevel", "SetGlobalIntraOpNumThreads", "SetGlobalInterOpNumThreads",
        "SetGlobalSpinControl", "SetGlobalDenormalAsZero", "SetGlobalIntraOpThreadAffinity",
        "CreateAndRegisterAllocator", "CreateAndRegisterAllocatorV2"}) {
    entries.push_back({hint, accepted()});
  }
  return entries;
}

}  // namespace sardonyx::c

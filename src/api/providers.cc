#include "api/providers.h"

#include <dlfcn.h>

#include "cpu/backend.h"

namespace sardonyx {
namespace {

std::shared_ptr<const Backend> cpu_backend(const Provider& provider) {
  const auto precision = provider.options.find("precision");
  if (precision == provider.options.end() || precision->second == "exact") return cpu::backend();
  require(precision->second == "fast", "the option precision must be 'exact' or 'fast', not '{}'",
          precision->second);
  return cpu::fast_backend();
}

// One back end serves both.
constexpr const char* kTensorRt = "TensorrtExecutionProvider";
constexpr const char* kCuda = "CUDAExecutionProvider";

/// A function of src/cuda/backend.cc, whose library lies beside this one.
template <class Signature>
Signature* cuda_function(const char* name) {
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(&cuda_function<Signature>), &self);
  const std::string own = self.dli_fname;
  const std::string path = own.substr(0, own.rfind('/') + 1) + "libsardonyx_cuda.so";
  void* library = dlopen(path.c_str(), RTLD_NOW);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) fail(ErrorCode::kDevice, "this build has no CUDA back end ({})", dlerror());
  return reinterpret_cast<Signature*>(function);
}

}  // namespace

std::vector<std::string> available_providers() {
  const std::string cpu(cpu::backend()->name());
  try {
    cuda_function<void()>("sardonyx_cuda_probe")();
    return {kTensorRt, kCuda, cpu};
  } catch (const Error&) {
    return {cpu};
  }
}

std::vector<std::shared_ptr<const Backend>> make_backends(const std::vector<Provider>& providers) {
  // Clients list every provider that might exist, so it is enough that one does.
  std::string problems;
  ErrorCode code = ErrorCode::kInvalidArgument;
  for (const Provider& provider : providers) {
    std::shared_ptr<const Backend> gpu;
    std::string problem = "there is no such provider here";
    if (provider.name == kCuda || provider.name == kTensorRt) {
      try {
        cuda_function<void(const Provider&, std::shared_ptr<const Backend>&)>("sardonyx_cuda_backend")(
            provider, gpu);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kDevice) throw;
        code = error.code();
        problem = error.what();
      }
    }
    if (gpu != nullptr || provider.name == cpu::backend()->name()) {
      if (!problems.empty()) warn(text("{}; using {}", problems, provider.name));
      if (gpu != nullptr) return {gpu, cpu::backend()};
      return {cpu_backend(provider)};
    }
    problems += text("{}{} is not available: {}", problems.empty() ? "" : "; ", provider.name, problem);
  }
  if (!problems.empty()) fail(code, "{}; {} is available", problems, cpu::backend()->name());
  return {cpu::backend()};
}

Target make_target(const SessionOptions& options) {
  require(options.threads >= 0, "the number of threads cannot be {}", options.threads);
  return {.backends = make_backends(options.providers),
          .threads = options.threads == 0 ? max_threads() : std::min(options.threads, max_threads()),
          .optimize = options.optimize};
}

}  // namespace sardonyx

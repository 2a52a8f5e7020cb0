#include "cuda/driver/libraries.h"

#include <dlfcn.h>

#include "base/check.h"

namespace sardonyx::cuda {
namespace {

constexpr int kOldestDriver = 13000;

int driver_version(const Library& library) {
  int version = 0;
  reinterpret_cast<decltype(&cuDriverGetVersion)>(library.symbol("cuDriverGetVersion"))(&version);
  return version;
}

// The version comes first, as an old driver also lacks some of the functions.
Library open_driver() {
  Library library("libcuda.so.1", "it comes with NVIDIA's GPU driver, version 580 or newer");
  if (const int version = driver_version(library); version < kOldestDriver) {
    fail(ErrorCode::kDevice,
         "the NVIDIA driver supports CUDA {}.{}, but CUDA 13.0 is needed: install driver 580 or newer",
         version / 1000, version % 1000 / 10);
  }
  return library;
}

std::string nvrtc_version(const Library& library) {
  int major = 0;
  int minor = 0;
  reinterpret_cast<decltype(&nvrtcVersion)>(library.symbol("nvrtcVersion"))(&major, &minor);
  return text("{}.{}", major, minor);
}

// NVRTC asks for its built-ins by name alone, and so finds those of a wheel only if they are loaded already.
Library open_nvrtc() {
  Library library("libnvrtc.so.13", kWheelsRemedy);
  const Library builtins(("libnvrtc-builtins.so." + nvrtc_version(library)).c_str(), kWheelsRemedy);
  return library;
}

}  // namespace

Library::Library(const char* file, const char* remedy) : file_(file), handle_(dlopen(file, RTLD_LAZY)) {
  if (handle_ == nullptr) fail(ErrorCode::kDevice, "cannot load {} ({}); {}", file, dlerror(), remedy);
}

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail(ErrorCode::kDevice, "{} is of the wrong version: it lacks {}", file_, name);
  return address;
}

const Driver& driver() {
  static const Driver table{open_driver()};
  return table;
}

const Nvrtc& nvrtc() {
  static const Nvrtc table{open_nvrtc()};
  return table;
}

std::string toolchain_versions() {
  const int version = driver_version(driver().library);
  return text("driver {} nvrtc {}", version, nvrtc_version(nvrtc().library));
}

void check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  driver().cuGetErrorString(result, &reason);
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::kOutOfMemory : ErrorCode::kDevice,
       "CUDA could not {}: {} (error {})", action, reason != nullptr ? reason : "unknown error",
       static_cast<int>(result));
}

}  // namespace sardonyx::cuda

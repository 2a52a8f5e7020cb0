#pragma once

// NVIDIA's libraries are opened when they are first needed, so that this back end loads on any machine and a
// model that needs no cuDNN never pays for it. Each table throws an error that names what is missing.

#include <cuda.h>
#include <nvrtc.h>

#include <string>

namespace sardonyx::cuda {

/// A shared library that stays open for the life of the process.
class Library {
 public:
  /// `remedy` tells the user how to get it.
  Library(const char* file, const char* remedy);
  void* symbol(const char* name) const;

 private:
  const char* file_;
  void* handle_;
};

inline constexpr const char* kWheelsRemedy = "install it with: pip install 'sardonyx[cuda]'";

// NVIDIA's headers rename functions with macros, so the name is expanded before it is quoted.
#define SARDONYX_QUOTE(name) #name
#define SARDONYX_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.symbol(SARDONYX_QUOTE(name)))

struct Driver {
  Library library;
  SARDONYX_IMPORT(cuInit);
  SARDONYX_IMPORT(cuGetErrorString);
  SARDONYX_IMPORT(cuDeviceGet);
  SARDONYX_IMPORT(cuDeviceGetCount);
  SARDONYX_IMPORT(cuDeviceGetName);
  SARDONYX_IMPORT(cuDeviceGetAttribute);
  SARDONYX_IMPORT(cuDevicePrimaryCtxRetain);
  SARDONYX_IMPORT(cuCtxPushCurrent);
  SARDONYX_IMPORT(cuCtxPopCurrent);
  SARDONYX_IMPORT(cuMemAlloc);
  SARDONYX_IMPORT(cuMemFree);
  SARDONYX_IMPORT(cuMemHostAlloc);
  SARDONYX_IMPORT(cuMemFreeHost);
  SARDONYX_IMPORT(cuMemcpyAsync);
  SARDONYX_IMPORT(cuStreamCreate);
  SARDONYX_IMPORT(cuStreamDestroy);
  SARDONYX_IMPORT(cuStreamSynchronize);
  SARDONYX_IMPORT(cuStreamWaitEvent);
  SARDONYX_IMPORT(cuStreamBeginCapture);
  SARDONYX_IMPORT(cuStreamEndCapture);
  SARDONYX_IMPORT(cuEventCreate);
  SARDONYX_IMPORT(cuEventDestroy);
  SARDONYX_IMPORT(cuEventRecord);
  SARDONYX_IMPORT(cuEventElapsedTime);
  SARDONYX_IMPORT(cuGraphInstantiateWithFlags);
  SARDONYX_IMPORT(cuGraphLaunch);
  SARDONYX_IMPORT(cuGraphDestroy);
  SARDONYX_IMPORT(cuGraphExecDestroy);
  SARDONYX_IMPORT(cuModuleLoadData);
  SARDONYX_IMPORT(cuModuleUnload);
  SARDONYX_IMPORT(cuModuleGetFunction);
  SARDONYX_IMPORT(cuFuncSetAttribute);
  SARDONYX_IMPORT(cuLaunchKernelEx);
  SARDONYX_IMPORT(cuTensorMapEncodeTiled);
  SARDONYX_IMPORT(cuTensorMapEncodeIm2col);
};

struct Nvrtc {
  Library library;
  SARDONYX_IMPORT(nvrtcVersion);
  SARDONYX_IMPORT(nvrtcGetErrorString);
  SARDONYX_IMPORT(nvrtcCreateProgram);
  SARDONYX_IMPORT(nvrtcDestroyProgram);
  SARDONYX_IMPORT(nvrtcCompileProgram);
  SARDONYX_IMPORT(nvrtcGetProgramLogSize);
  SARDONYX_IMPORT(nvrtcGetProgramLog);
  SARDONYX_IMPORT(nvrtcGetCUBINSize);
  SARDONYX_IMPORT(nvrtcGetCUBIN);
};

const Driver& driver();
const Nvrtc& nvrtc();
/// The versions of the driver and of NVRTC, as text.
std::string toolchain_versions();

/// Throws unless `result` is success. `action` completes "CUDA could not ...".
void check(CUresult result, const char* action);

}  // namespace sardonyx::cuda

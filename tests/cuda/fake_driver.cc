// Stands in for libcuda, cuBLASLt and cuDNN, so that a machine with no GPU can run the back end's host side
// and NVRTC. Device memory is host memory, kernels do nothing, and the libraries decline every job. The
// variables FAKE_VERSION, FAKE_GPUS, FAKE_CAPABILITY and FAKE_MEMORY describe the machine.

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace {

long setting(const char* name, long otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::strtol(value, nullptr, 10) : otherwise;
}

std::atomic<int> live_objects, launches, replays;
thread_local std::vector<CUcontext> contexts;

CUresult in_context() { return contexts.empty() ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS; }

template <class Handle>
CUresult create(Handle* handle, size_t bytes = 1) {
  ++live_objects;
  *handle = reinterpret_cast<Handle>(std::calloc(bytes, 1));
  return in_context();
}

template <class Handle>
CUresult destroy(Handle handle) {
  if (!contexts.empty()) --live_objects;
  std::free(reinterpret_cast<void*>(handle));
  return in_context();
}

}  // namespace

extern "C" {

int fake_live_objects() { return live_objects; }
int fake_launches() { return launches; }
int fake_replays() { return replays; }
int fake_current_contexts() { return static_cast<int>(contexts.size()); }

CUresult cuInit(unsigned /*flags*/) {
  return setting("FAKE_GPUS", 1) > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuDriverGetVersion(int* version) {
  return *version = static_cast<int>(setting("FAKE_VERSION", 13000)), CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "a fake error";
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) {
  return *count = static_cast<int>(setting("FAKE_GPUS", 1)), CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  return std::strncpy(name, "Fake GPU", length), CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const auto capability = static_cast<int>(setting("FAKE_CAPABILITY", 90));
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 132; break;
    default: *value = 227 << 10;
  }
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return *context = reinterpret_cast<CUcontext>(intptr_t{device} + 1), CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context) { return contexts.push_back(context), CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext* /*context*/) { return contexts.pop_back(), CUDA_SUCCESS; }

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return bytes > static_cast<size_t>(setting("FAKE_MEMORY", 1L << 32)) ? CUDA_ERROR_OUT_OF_MEMORY
                                                                       : create(address, bytes);
}
CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) { return create(address, bytes); }
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream /*stream*/) {
  return std::memmove(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), bytes), in_context();
}
CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) { return create(stream); }
CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) { return create(event); }
CUresult cuStreamEndCapture(CUstream /*stream*/, CUgraph* graph) { return create(graph); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* recording, CUgraph /*graph*/,
                                     unsigned long long /*flags*/) {
  return create(recording);
}
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return std::memcmp(image, "\177ELF", 4) == 0 ? create(module) : CUDA_ERROR_INVALID_IMAGE;
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* /*name*/) {
  return *function = reinterpret_cast<CUfunction>(module), in_context();
}
CUresult cuMemFree(CUdeviceptr address) { return destroy(address); }
CUresult cuMemFreeHost(void* address) { return destroy(address); }
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }
CUresult cuEventDestroy(CUevent event) { return destroy(event); }
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec recording) { return destroy(recording); }
CUresult cuModuleUnload(CUmodule module) { return destroy(module); }
CUresult cuGraphLaunch(CUgraphExec /*recording*/, CUstream /*stream*/) { return ++replays, in_context(); }
CUresult cuLaunchKernelEx(const CUlaunchConfig* /*config*/, CUfunction /*function*/, void** /*arguments*/,
                          void** /*extra*/) {
  return ++launches, in_context();
}

}  // extern "C"

// These ignore their arguments, so each is defined under another name and given only the symbol.
#define RETURNS(name, value) RETURNS_AS(name, value)
#define RETURNS_AS(name, value)      \
  long fake_##name() __asm__(#name); \
  long fake_##name() { return value; }

RETURNS(cuStreamSynchronize, in_context())
RETURNS(cuStreamWaitEvent, in_context())
RETURNS(cuStreamBeginCapture, in_context())
RETURNS(cuEventRecord, in_context())
RETURNS(cuEventElapsedTime, in_context())
RETURNS(cuFuncSetAttribute, in_context())
RETURNS(cuTensorMapEncodeTiled, 0)
RETURNS(cuTensorMapEncodeIm2col, 0)
RETURNS(cublasLtCreate, 0)
RETURNS(cublasLtDestroy, 0)
RETURNS(cublasLtGetStatusString, 0)
RETURNS(cublasLtMatmulDescInit_internal, 0)
RETURNS(cublasLtMatmulDescSetAttribute, 0)
RETURNS(cublasLtMatrixLayoutInit_internal, 0)
RETURNS(cublasLtMatrixLayoutSetAttribute, 0)
RETURNS(cublasLtMatmulPreferenceInit_internal, 0)
RETURNS(cublasLtMatmulPreferenceSetAttribute, 0)
RETURNS(cublasLtMatmulAlgoGetHeuristic, 0)
RETURNS(cublasLtMatmul, 0)
RETURNS(cudnnCreate, 0)
RETURNS(cudnnDestroy, 0)
RETURNS(cudnnSetStream, 0)
RETURNS(cudnnGetCudartVersion, setting("FAKE_CUDNN_CUDA", 13000))
RETURNS(cudnnGetErrorString, 0)
RETURNS(cudnnBackendCreateDescriptor, 0)
RETURNS(cudnnBackendDestroyDescriptor, 0)
RETURNS(cudnnBackendSetAttribute, 0)
RETURNS(cudnnBackendGetAttribute, 0)
RETURNS(cudnnBackendFinalize, 3000)  // CUDNN_STATUS_NOT_SUPPORTED
RETURNS(cudnnBackendExecute, 0)

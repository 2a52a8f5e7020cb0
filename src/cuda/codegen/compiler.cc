#include "cuda/codegen/compiler.h"

#include <array>
#include <semaphore>
#include <vector>

#include "base/check.h"
#include "base/thread_pool.h"

namespace sardonyx::cuda {
namespace {

void check_nvrtc(nvrtcResult result) {
  if (result != NVRTC_SUCCESS)
    fail(ErrorCode::kDevice, "NVRTC failed: {}", nvrtc().nvrtcGetErrorString(result));
}

std::string run_nvrtc(const Gpu& gpu, const char* name, const std::string& source) {
  const Nvrtc& rtc = nvrtc();
  std::vector<const char*> names;
  std::vector<const char*> contents;
  for (const KernelFile& file : kernel_files()) {
    names.push_back(file.name);
    contents.push_back(file.contents);
  }
  nvrtcProgram program = nullptr;
  check_nvrtc(rtc.nvrtcCreateProgram(&program, source.c_str(), name, static_cast<int>(names.size()),
                                     contents.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(rtc.nvrtcDestroyProgram)> guard(&program,
                                                                               rtc.nvrtcDestroyProgram);
  const std::string target = text("-arch=sm_{}{}", gpu.capability, gpu.is_hopper() ? "a" : "");
  // As on the CPU, a multiply and an add are fused only where a kernel asks for that.
  const std::array flags = {target.c_str(), "-std=c++17", "-default-device",
                            "-fmad=false",  "-minimal",   "--no-cache"};
  size_t size = 0;
  if (const nvrtcResult result = rtc.nvrtcCompileProgram(program, flags.size(), flags.data());
      result != NVRTC_SUCCESS) {
    check_nvrtc(rtc.nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    check_nvrtc(rtc.nvrtcGetProgramLog(program, log.data()));
    fail(ErrorCode::kDevice, "NVRTC cannot compile the kernel {} for the {}: {}\n{}", name, gpu.name,
         rtc.nvrtcGetErrorString(result), log.c_str());
  }
  check_nvrtc(rtc.nvrtcGetCUBINSize(program, &size));
  std::string cubin(size, '\0');
  check_nvrtc(rtc.nvrtcGetCUBIN(program, cubin.data()));
  return cubin;
}

}  // namespace

std::string Function::compile() const {
  if (std::optional<std::string> cubin = cache_.find(source_)) return *std::move(cubin);
  static std::counting_semaphore<> cores(max_threads());
  cores.acquire();
  const std::unique_ptr<decltype(cores), void (*)(decltype(cores)*)> core(
      &cores, [](auto* held) { held->release(); });
  std::string cubin = run_nvrtc(gpu_, name_, source_);
  cache_.store(source_, cubin);
  return cubin;
}

void Function::start() {
  const std::scoped_lock lock(mutex_);
  if (function_ == nullptr && !cubin_.valid())
    cubin_ = std::async(std::launch::async, [this] { return compile(); });
}

CUfunction Function::get() {
  const std::scoped_lock lock(mutex_);
  if (function_ != nullptr) return function_;
  const Driver& cu = driver();
  const std::string cubin = cubin_.valid() ? cubin_.get() : compile();
  CUmodule module = nullptr;
  check(cu.cuModuleLoadData(&module, cubin.data()), "load a kernel");
  module_ = owned(gpu_, module, cu.cuModuleUnload);
  CUfunction function = nullptr;
  check(cu.cuModuleGetFunction(&function, module, name_), "find a kernel");
  check(cu.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, gpu_.shared_bytes),
        "give a kernel its shared memory");

  return function_ = function;
}

Function& Compiler::function(const char* name, const std::string& source) {
  const std::scoped_lock lock(mutex_);
  return functions_.try_emplace(source, gpu_, cache_, name, source).first->second;
}

}  // namespace sardonyx::cuda

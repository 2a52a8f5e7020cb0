#pragma once

#include <future>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>

#include "cuda/cache.h"
#include "cuda/driver/gpu.h"

namespace sardonyx::cuda {

/// A file of src/cuda/kernels, which the build puts into this library.
struct KernelFile {
  const char* name;
  const char* contents;
};
std::span<const KernelFile> kernel_files();

/// One kernel, from its source to its loaded code. Thread-safe.
class Function {
 public:
  Function(const Gpu& gpu, const Cache& cache, const char* name, std::string source)
      : gpu_(gpu), cache_(cache), name_(name), source_(std::move(source)) {}

  /// Begins to compile in the background. A plan is bound whole before it runs, so its kernels compile side
  /// by side.
  void start();
  /// Waits for the compiler. The context must be current.
  CUfunction get();

 private:
  std::string compile() const;

  const Gpu& gpu_;
  const Cache& cache_;
  const char* name_;
  std::string source_;
  std::mutex mutex_;
  std::shared_ptr<CUmod_st> module_;
  CUfunction function_ = nullptr;
  std::future<std::string> cubin_;  // Last, so that its destructor waits while the rest is still there.
};

/// A session's kernels. Sizes are arguments, not source text, so a new shape mostly finds its kernels here.
class Compiler {
 public:
  Compiler(const Gpu& gpu, const Cache& cache) : gpu_(gpu), cache_(cache) {}
  Function& function(const char* name, const std::string& source);

 private:
  const Gpu& gpu_;
  const Cache& cache_;
  std::mutex mutex_;
  std::unordered_map<std::string, Function> functions_;
};

}  // namespace sardonyx::cuda

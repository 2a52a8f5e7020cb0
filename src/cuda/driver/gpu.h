#pragma once

#include <memory>
#include <string>

#include "cuda/driver/libraries.h"

namespace sardonyx::cuda {

/// One device, used through its primary context, which PyTorch and CuPy share. That context takes a good part
/// of a second to make, so it is kept until the process ends.
struct Gpu {
  /// Throws if there is no such device, or if it is too old.
  explicit Gpu(int device_id);

  /// Hopper's warpgroup matrix instructions exist on no other generation.
  bool is_hopper() const { return capability == 90; }

  int index;
  CUcontext context = nullptr;
  std::string name;
  int capability = 0;  ///< 90 for 9.0.
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most that one block may ask for.
};

/// Makes a context current for a scope. No thread is left with a current device, so sessions on different
/// GPUs can share threads.
class Current {
 public:
  explicit Current(CUcontext context) : pushed_(driver().cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    if (CUcontext popped = nullptr; pushed_) driver().cuCtxPopCurrent(&popped);
  }

 private:
  bool pushed_;  // If not, the calls in the scope report why.
};

/// Shares a handle, which `destroy` gets in the end with the context current.
template <class T, class Destroy>
std::shared_ptr<T> owned(const Gpu& gpu, T* handle, Destroy destroy) {
  return {handle, [context = gpu.context, destroy](T* dying) {
            const Current current(context);
            destroy(dying);
          }};
}

}  // namespace sardonyx::cuda

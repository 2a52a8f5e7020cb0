#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "cuda/driver/gpu.h"

namespace sardonyx::cuda {

/// One session's device memory, counted against its limit. Blocks may outlive the session. Thread-safe.
class DeviceMemory : public std::enable_shared_from_this<DeviceMemory> {
 public:
  DeviceMemory(Gpu gpu, size_t limit) : gpu_(std::move(gpu)), limit_(limit) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory();

  /// The block goes back to the driver when it is released.
  std::shared_ptr<void> allocate(size_t bytes);
  /// Once released, the block waits for `user` to ask for that size again. So a model's outputs come back to
  /// the same addresses, which graph replay needs. `user` names a stream: work that is still in flight on the
  /// block is then ahead of its next use.
  std::shared_ptr<void> borrow(const void* user, size_t bytes);
  /// Frees the blocks that wait for `user`, and from now on those that it still has out.
  void retire(const void* user);

 private:
  /// A block's size, and how many were made before it.
  using Label = std::pair<size_t, uint64_t>;
  using Idle = std::map<Label, void*>;

  // These need the lock.
  void* obtain(size_t bytes);
  void release(void* block, size_t bytes);
  void release_all(Idle& idle);

  Gpu gpu_;
  size_t limit_;
  std::mutex mutex_;
  size_t used_ = 0;
  uint64_t made_ = 0;
  std::map<const void*, std::shared_ptr<Idle>> idle_;
};

}  // namespace sardonyx::cuda

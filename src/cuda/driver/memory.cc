#include "cuda/driver/memory.h"

#include <algorithm>
#include <bit>

#include "base/check.h"
#include "base/integer.h"

namespace sardonyx::cuda {
namespace {

constexpr size_t kSmallestBlock = 512;
constexpr size_t kMostIdleBlocks = 256;

/// Eight sizes for each power of two, so that shapes that differ a little share blocks.
size_t size_class(size_t bytes) {
  return round_up(std::max<size_t>(bytes, 1), std::max(std::bit_floor(bytes) / 8, kSmallestBlock));
}

}  // namespace

DeviceMemory::~DeviceMemory() {
  for (auto& [user, idle] : idle_) release_all(*idle);
}

std::shared_ptr<void> DeviceMemory::allocate(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  void* block = (std::scoped_lock(mutex_), obtain(bytes));
  return {block, [self = shared_from_this(), bytes](void* dying) {
            const std::scoped_lock lock(self->mutex_);
            self->release(dying, bytes);
          }};
}

std::shared_ptr<void> DeviceMemory::borrow(const void* user, size_t bytes) {
  bytes = size_class(bytes);
  std::unique_lock lock(mutex_);
  std::shared_ptr<Idle>& idle = idle_[user];
  if (idle == nullptr) idle = std::make_shared<Idle>();
  void* block = nullptr;
  Label label(bytes, 0);
  // The oldest, so that each run repeats the first one's choices, whatever the order of release.
  if (const auto oldest = idle->lower_bound(label); oldest != idle->end() && oldest->first.first == bytes) {
    label = oldest->first;
    block = idle->extract(oldest).mapped();
  } else {
    if (idle->size() >= kMostIdleBlocks) release_all(*idle);
    block = obtain(bytes);
    label.second = made_++;
  }
  const std::weak_ptr<Idle> home = idle;
  lock.unlock();
  return {block, [self = shared_from_this(), home, label](void* dying) {
            const std::scoped_lock held(self->mutex_);
            if (const std::shared_ptr<Idle> waiting = home.lock()) {
              waiting->emplace(label, dying);
            } else {
              self->release(dying, label.first);
            }
          }};
}

void DeviceMemory::retire(const void* user) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = idle_.extract(user)) release_all(*entry.mapped());
}

void* DeviceMemory::obtain(size_t bytes) {
  const Current current(gpu_.context);
  CUdeviceptr address = 0;
  const auto attempt = [&] {
    return bytes > limit_ - used_ ? CUDA_ERROR_OUT_OF_MEMORY : driver().cuMemAlloc(&address, bytes);
  };
  CUresult result = attempt();
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    for (auto& [user, idle] : idle_) release_all(*idle);
    result = attempt();
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(ErrorCode::kOutOfMemory, "out of memory on GPU {}: {} more bytes are needed beside the {} in use{}",
         gpu_.index, bytes, used_, bytes > limit_ - used_ ? text(", and gpu_mem_limit is {}", limit_) : "");
  }
  check(result, "allocate memory");
  used_ += bytes;
  return std::bit_cast<void*>(address);
}

void DeviceMemory::release(void* block, size_t bytes) {
  const Current current(gpu_.context);
  driver().cuMemFree(std::bit_cast<CUdeviceptr>(block));
  used_ -= bytes;
}

void DeviceMemory::release_all(Idle& idle) {
  for (const auto& [label, block] : idle) release(block, label.first);
  idle.clear();
}

}  // namespace sardonyx::cuda

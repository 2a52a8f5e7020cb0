#include "base/memory.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

#include "base/check.h"
#include "base/integer.h"
#include "base/sanitizer.h"

namespace sardonyx {
namespace {

constexpr size_t kPage = size_t{4} << 10;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kSlab = 16 * kHugePage;
constexpr size_t kLargestAllocation = size_t{1} << 46;

[[noreturn]] void refuse(size_t bytes) {
  fail(ErrorCode::kOutOfMemory, "out of memory: cannot allocate {} bytes", bytes);
}

std::byte* align(void* address, size_t alignment) {
  const auto value = reinterpret_cast<uintptr_t>(address);
  return static_cast<std::byte*>(address) + (round_up(value, alignment) - value);
}

/// With no slack on either side, where an overrun would go unseen.
std::shared_ptr<void> allocate_exactly(size_t bytes) {
  void* block = nullptr;
  if (posix_memalign(&block, kAlignment, bytes) != 0) refuse(bytes);
  return {block, [](void* start) { std::free(start); }};
}

}  // namespace

std::shared_ptr<void> allocate(size_t bytes) {
  if constexpr (kChecksAddresses) return allocate_exactly(bytes);
  // Aligning by hand keeps malloc on its per-thread fast path, which aligned_alloc leaves.
  void* block = bytes <= kLargestAllocation ? std::malloc(bytes + kAlignment) : nullptr;
  if (block == nullptr) refuse(bytes);
  if (bytes >= 2 * kHugePage) madvise(align(block, kPage), bytes - kPage, MADV_HUGEPAGE);
  return {align(block, kAlignment), [block](void*) { std::free(block); }};
}

std::shared_ptr<void> allocate_lasting(size_t bytes) {
  if (kChecksAddresses || bytes < kHugePage / 8) return allocate(bytes);
  if (bytes > kLargestAllocation) refuse(bytes);
  const size_t length = round_up(bytes, kHugePage) + kHugePage;
  void* block = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) refuse(bytes);
  std::byte* start = align(block, kHugePage);
  madvise(start, length - kHugePage, MADV_HUGEPAGE);
  return {start, [block, length](void*) { munmap(block, length); }};
}

std::shared_ptr<void> WeightMemory::allocate(size_t bytes) {
  if (kChecksAddresses || bytes > kSlab / 2) return allocate_lasting(bytes);
  bytes = round_up(bytes, kAlignment);
  const std::lock_guard lock(mutex_);
  total_ += bytes;
  if (total_ < kHugePage / 8) return sardonyx::allocate(bytes);  // a tiny model must not cost a huge page
  if (slab_ == nullptr || slab_used_ + bytes > kSlab) {
    slab_ = allocate_lasting(kSlab);
    slab_used_ = 0;
  }
  slab_used_ += bytes;
  return {slab_, static_cast<std::byte*>(slab_.get()) + slab_used_ - bytes};
}

}  // namespace sardonyx

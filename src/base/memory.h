#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

namespace sardonyx {

/// Every allocation here starts on a cache line.
inline constexpr size_t kAlignment = 64;

/// For memory that comes and goes, such as outputs. Throws ErrorCode::kOutOfMemory.
std::shared_ptr<void> allocate(size_t bytes);

/// For memory that is kept and reused, such as an arena: a large block lies in huge pages of its own,
/// which go back to the system when it is freed.
std::shared_ptr<void> allocate_lasting(size_t bytes);

/// Memory for one model's weights. It packs them into shared huge pages, which are several times cheaper to
/// fault in and to read than small ones. A page is freed with its last block. Thread-safe.
class WeightMemory {
 public:
  std::shared_ptr<void> allocate(size_t bytes);

 private:
  std::mutex mutex_;
  std::shared_ptr<void> slab_;
  size_t slab_used_ = 0;
  size_t total_ = 0;
};

}  // namespace sardonyx

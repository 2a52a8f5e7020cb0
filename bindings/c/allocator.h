#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace sardonyx::c {

/// Where memory lies. Values are only ever in host memory, but clients describe other places too.
struct MemoryInfo {
  std::string name = "Cpu";
  int allocator_type = 0;
  int device_id = 0;
  int memory_type = 0;

  bool is_host() const { return name == "Cpu" || name.ends_with("Pinned"); }
  /// Throws if it is not host memory.
  void expect_host() const;
  bool operator==(const MemoryInfo&) const = default;
};
const MemoryInfo& host_memory();

/// `OrtAllocator`. Clients call through its members and pass in their own, so its layout is part of the ABI.
struct Allocator {
  uint32_t version;
  void* (*allocate)(Allocator* self, size_t bytes);
  void (*free)(Allocator* self, void* block);
  const MemoryInfo* (*info)(const Allocator* self);
  void* (*reserve)(Allocator* self, size_t bytes);
  /// Statistics, streams and shrinking, which an allocator may leave null.
  void (*optional[3])();
};
Allocator& default_allocator();

/// Throws if the allocator fails. No items give null.
void* allocate_items(size_t count, size_t item_size, Allocator& allocator);
template <class T>
T* allocate_array(size_t count, Allocator& allocator) {
  return static_cast<T*>(allocate_items(count, sizeof(T), allocator));
}

/// Copies for the client, who frees each string and the list with the same allocator.
char* copy_string(std::string_view text, Allocator& allocator);
char** copy_strings(std::span<const std::string> texts, Allocator& allocator);

}  // namespace sardonyx::c

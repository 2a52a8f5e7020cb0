#include "allocator.h"

#include <algorithm>
#include <cstdlib>

#include "abi.h"
#include "base/memory.h"
#include "slots.h"

namespace sardonyx::c {
namespace {

void* allocate_aligned(Allocator* /*self*/, size_t bytes) {
  void* block = nullptr;
  return posix_memalign(&block, kAlignment, bytes) == 0 ? block : nullptr;
}

void create_info(std::string_view name, int allocator_type, int device_id, int memory_type,
                 MemoryInfo*& info) {
  info = new MemoryInfo{std::string(name), allocator_type, device_id, memory_type};
}

void create_host_info(int allocator_type, int memory_type, MemoryInfo*& info) {
  create_info(host_memory().name, allocator_type, 0, memory_type, info);
}

void compare(const MemoryInfo& a, const MemoryInfo& b, int& order) { order = a == b ? 0 : -1; }
void get_name(const MemoryInfo& info, const char*& name) { name = info.name.c_str(); }

template <int MemoryInfo::* kField>
void get_field(const MemoryInfo& info, int& value) {
  value = info.*kField;
}

void get_device_type(const MemoryInfo* info, int* type) noexcept {
  if (info != nullptr && type != nullptr) *type = info->is_host() ? 0 : 1;
}

void get_default(Allocator*& allocator) { allocator = &default_allocator(); }

void get_for_memory(const void* /*session*/, const MemoryInfo& info, Allocator*& allocator) {
  info.expect_host();
  allocator = &default_allocator();
}

void call_allocate(Allocator& allocator, size_t bytes, void*& block) {
  block = allocate_items(bytes, 1, allocator);
}
void call_free(Allocator& allocator, void* block) { allocator.free(&allocator, block); }
void call_info(const Allocator& allocator, const MemoryInfo*& info) { info = allocator.info(&allocator); }

}  // namespace

void MemoryInfo::expect_host() const {
  if (!is_host())
    fail(ErrorCode::kNotImplemented, "values in '{}' memory are not supported; use 'Cpu'", name);
}

const MemoryInfo& host_memory() {
  static const MemoryInfo info;
  return info;
}

Allocator& default_allocator() {
  static Allocator allocator = {
      .version = kApiVersion,
      .allocate = allocate_aligned,
      .free = [](Allocator*, void* block) { std::free(block); },
      .info = [](const Allocator*) { return &host_memory(); },
      .reserve = allocate_aligned,
  };
  return allocator;
}

void* allocate_items(size_t count, size_t item_size, Allocator& allocator) {
  if (count == 0) return nullptr;
  void* block = allocator.allocate(&allocator, count * item_size);
  if (block == nullptr)
    fail(ErrorCode::kOutOfMemory, "the allocator cannot give {} bytes", count * item_size);
  return block;
}

char* copy_string(std::string_view text, Allocator& allocator) {
  char* copy = allocate_array<char>(text.size() + 1, allocator);
  *std::ranges::copy(text, copy).out = '\0';
  return copy;
}

char** copy_strings(std::span<const std::string> texts, Allocator& allocator) {
  char** copies = allocate_array<char*>(texts.size(), allocator);
  std::ranges::transform(texts, copies,
                         [&](const std::string& text) { return copy_string(text, allocator); });
  return copies;
}

Entries memory_entries() {
  return {
      {"CreateMemoryInfo", checked<create_info>()},
      {"CreateCpuMemoryInfo", checked<create_host_info>()},
      {"ReleaseMemoryInfo", releaser<MemoryInfo>()},
      {"CompareMemoryInfo", checked<compare>()},
      {"MemoryInfoGetName", checked<get_name>()},
      {"MemoryInfoGetId", checked<get_field<&MemoryInfo::device_id>>()},
      {"MemoryInfoGetMemType", checked<get_field<&MemoryInfo::memory_type>>()},
      {"MemoryInfoGetType", checked<get_field<&MemoryInfo::allocator_type>>()},
      {"MemoryInfoGetDeviceType", plain(get_device_type)},
      {"GetAllocatorWithDefaultOptions", checked<get_default>()},
      {"CreateAllocator", checked<get_for_memory>()},
      {"GetSharedAllocator", checked<get_for_memory>()},
      {"ReleaseAllocator", accepted()},
      {"AllocatorAlloc", checked<call_allocate>()},
      {"AllocatorFree", checked<call_free>()},
      {"AllocatorGetInfo", checked<call_info>()},
  };
}

}  // namespace sardonyx::c

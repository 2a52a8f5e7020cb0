#include "cpu/key_index.h"

#include <bit>
#include <cmath>

#include "base/scalar.h"

namespace sardonyx::cpu {
namespace {

template <class T>
uint64_t code_of(T key) {
  if constexpr (std::is_same_v<T, StringRef>) {
    return std::hash<std::string_view>()(view(key));
  } else if constexpr (std::is_floating_point_v<T>) {
    // Round numbers differ only in their top bits, which a multiplicative hash makes little of.
    return std::isnan(key) ? UINT64_MAX : std::rotl(std::bit_cast<uint64_t>(key + 0.0), 32);
  } else {
    return static_cast<uint64_t>(key);
  }
}

template <class T>
auto same_as(const T* keys, T key) {
  if constexpr (std::is_same_v<T, StringRef>) {
    return [=](int64_t position) { return view(keys[position]) == view(key); };
  } else {
    return CodeTable::kAny;
  }
}

template <class Fn>
void visit_keys(const Tensor& keys, Fn fn) {
  visit_dtype<StringRef, float, double, int16_t, int32_t, int64_t>(
      keys.dtype(), [&]<class T>(std::type_identity<T>) { fn(static_cast<const T*>(keys.data())); });
}

}  // namespace

// At most a quarter full, so that most searches end at their first entry.
CodeTable::CodeTable(int64_t capacity)
    : entries_(std::bit_ceil(4 * static_cast<size_t>(capacity) + 16)),
      shift_(64 - std::countr_zero(entries_.size())) {}

KeyIndex::KeyIndex(Tensor keys) : keys_(std::move(keys)), table_(keys_.size()) {
  visit_keys(keys_, [&](const auto* all) {
    for (int64_t i = 0; i < size(); ++i) table_.place(code_of(all[i]), same_as(all, all[i])) = i;
  });
}

void KeyIndex::find(const void* elements, int64_t count, int64_t* positions) const {
  visit_keys(keys_, [&]<class T>(const T* all) {
    for (int64_t i = 0; i < count; ++i) {
      const T key = static_cast<const T*>(elements)[i];
      const int64_t position = table_.find(code_of(key), same_as(all, key));
      positions[i] = position == CodeTable::kAbsent ? size() : position;
    }
  });
}

}  // namespace sardonyx::cpu

#pragma once

#include <cstdint>
#include <vector>

#include "sardonyx/tensor.h"

namespace sardonyx::cpu {

/// A flat hash table from 64-bit codes to positions, with a fixed capacity.
class CodeTable {
 public:
  static constexpr int64_t kAbsent = -1;

  explicit CodeTable(int64_t capacity);

  /// The position stored for `code` that `same` accepts, or kAbsent.
  template <class Same>
  int64_t find(uint64_t code, Same same) const {
    return entries_[probe(code, same)].position;
  }
  /// The same, as a place to store one.
  template <class Same>
  int64_t& place(uint64_t code, Same same) {
    Entry& entry = entries_[probe(code, same)];
    entry.code = code;
    return entry.position;
  }
  /// For codes that are the keys themselves.
  static constexpr auto kAny = [](int64_t /*position*/) { return true; };

 private:
  struct Entry {
    uint64_t code = 0;
    int64_t position = kAbsent;
  };

  template <class Same>
  size_t probe(uint64_t code, Same same) const {
    for (size_t at = (code * 0x9E3779B97F4A7C15) >> shift_;; at = (at + 1) & (entries_.size() - 1)) {
      const Entry& entry = entries_[at];
      if (entry.position == kAbsent || (entry.code == code && same(entry.position))) return at;
    }
  }

  std::vector<Entry> entries_;
  int shift_;
};

/// Finds elements among strings or numbers. The last of equal keys counts, and NaN equals NaN.
class KeyIndex {
 public:
  explicit KeyIndex(Tensor keys);

  int64_t size() const { return keys_.size(); }
  /// For `count` elements of the keys' dtype. One that is not there gets `size()`.
  void find(const void* elements, int64_t count, int64_t* positions) const;

 private:
  Tensor keys_;
  CodeTable table_;
};

}  // namespace sardonyx::cpu

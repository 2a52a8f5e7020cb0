// Finding elements by their values. To be ranked, an element becomes an Entry: one unsigned integer with a
// key that sorts as the element does in its upper half, and the element's position in its lower half. Ties
// then need no care, and every dtype shares the sorting.

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "base/narrow_float.h"
#include "base/scalar.h"
#include "cpu/kernels/scalar_math.h"
#include "cpu/kernels/select.h"
#include "ops/indexing.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

using WideEntry = unsigned __int128;
template <class Entry>
constexpr int kHalfBits = 4 * sizeof(Entry);

/// Both zeros get one key, and all NaNs the highest.
template <class T>
auto sort_key(T value) {
  using Key = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Key>(value + T{0});
    return is_nan(value) ? ~Key{0} : bits ^ (bits >= kSign ? ~Key{0} : kSign);
  } else {
    return static_cast<Key>(value) ^ (std::is_signed_v<T> ? kSign : Key{0});
  }
}

template <class Entry>
Entry make_entry(uint64_t key, int64_t position) {
  return Entry{key} << kHalfBits<Entry> | static_cast<Entry>(position);
}

template <class Entry>
int64_t position_of(Entry entry) {
  return static_cast<int64_t>(entry & ~Entry{0} >> kHalfBits<Entry>);
}

/// Sorts entries that are in the order of their positions, and returns the buffer that they end up in.
template <class Entry>
Entry* sort_entries(Entry* entries, Entry* spare, int64_t count) {
  if (count < 96) {
    std::sort(entries, entries + count);
    return entries;
  }
  Entry differing = 0;
  for (int64_t i = 0; i < count; ++i) differing |= entries[i] ^ entries[0];
  for (size_t byte = sizeof(Entry) / 2; byte < sizeof(Entry); ++byte) {
    const auto digit = [byte](const Entry& entry) { return reinterpret_cast<const uint8_t*>(&entry)[byte]; };
    if (digit(differing) == 0) continue;
    std::array<int64_t, 256> next{};
    for (int64_t i = 0; i < count; ++i) ++next[digit(entries[i])];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
    for (int64_t i = 0; i < count; ++i) spare[next[digit(entries[i])]++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}
static_assert(std::endian::native == std::endian::little);

/// Keeps the k lowest entries in their order, and returns the highest of them.
template <class Entry>
Entry keep_lowest(Entry* entries, Entry* spare, int64_t count, int64_t k) {
  std::copy_n(entries, count, spare);
  std::nth_element(spare, spare + k - 1, spare + count);
  const Entry highest = spare[k - 1];
  for (int64_t i = 0, kept = 0; i < count; ++i) {
    entries[kept] = entries[i];
    kept += entries[i] <= highest ? 1 : 0;
  }
  return highest;
}

/// Once k elements are in hand, few later ones beat the worst of them, and a vector scan skips the others.
template <class T, class Entry>
struct Ranking {
  int64_t length;
  int64_t k;
  bool largest;

  int64_t capacity() const { return std::min(length, 2 * k); }

  Entry entry(const T* row, int64_t i) const {
    const auto key = sort_key(row[i]);
    return make_entry<Entry>(largest ? ~key : key, i);
  }

  /// The next position from `i` on that may beat `worst`.
  int64_t skip(const T* row, int64_t i, Entry worst) const {
    const T bound = row[position_of(worst)];
    if constexpr (std::is_same_v<T, float>) return find_beyond(row, i, length, bound, !largest);
    while (i < length && (largest ? row[i] <= bound : row[i] >= bound)) ++i;
    return i;
  }

  /// For a small k: each candidate sinks through the sorted list, with no branch.
  const Entry* by_insertion(const T* row, Entry* best) const {
    std::fill_n(best, k, ~Entry{0});
    for (int64_t i = 0; i < length; ++i) {
      if (i >= 8 + 2 * k && (i = skip(row, i, best[k - 1])) == length) break;
      Entry carried = entry(row, i);
      for (int64_t j = 0; j < k; ++j) {
        const Entry held = best[j];
        best[j] = carried < held ? carried : held;
        carried = carried < held ? held : carried;
      }
    }
    return best;
  }

  const Entry* by_pruning(const T* row, Entry* entries) const {
    const int64_t full = capacity();
    Entry* spare = entries + full;
    for (int64_t i = 0; i < full; ++i) entries[i] = entry(row, i);
    int64_t count = full;
    for (int64_t i = full; count > k;) {
      const Entry worst = keep_lowest(entries, spare, count, k);
      for (count = k; count < full && (i = skip(row, i, worst)) < length; ++i)
        entries[count++] = entry(row, i);
    }
    return sort_entries(entries, spare, k);
  }

  Step bind(Binding& b) const {
    const size_t scratch = b.worker_scratch(2 * static_cast<size_t>(capacity()) * sizeof(Entry));
    return [*this, scratch, rows = b.out(0).size / k](const Call& call) {
      call.team.for_ranges(rows, 8192 / (length + 32 * k), [&](int64_t begin, int64_t end, int worker) {
        auto* entries = call.worker_scratch<Entry>(worker, scratch);
        for (int64_t r = begin; r < end; ++r) {
          const T* row = call.in<T>(0) + r * length;
          const Entry* best = k <= 24 ? by_insertion(row, entries) : by_pruning(row, entries);
          for (int64_t j = 0; j < k; ++j) {
            call.out<T>(0)[r * k + j] = row[position_of(best[j])];
            call.out<int64_t>(1)[r * k + j] = position_of(best[j]);
          }
        }
      });
    };
  }
};

Step bind_top_k(Binding& b) {
  const int64_t length = b.in(0).dim(-1);
  Step step;
  visit_number(b.in(0).dtype, [&]<class T>(std::type_identity<T>) {
    using Entry = std::conditional_t<sizeof(T) == 8, WideEntry, uint64_t>;
    if (position_of(make_entry<Entry>(0, length)) != length) {
      fail(ErrorCode::kNotImplemented, "an axis of {} elements is too long to rank", length);
    }
    step = Ranking<T, Entry>{length, b.out(0).dim(-1), b.attrs<TopK>().largest}.bind(b);
  });
  return step;
}

/// Splits ascending flat positions into their quotients, in place, and their remainders.
void split_off_axis(int64_t* positions, int64_t count, int64_t size, int64_t* coordinates) {
  int64_t quotient = 0;
  for (int64_t i = 0, start = 0; i < count; ++i) {
    if (positions[i] - start >= size) {
      quotient = positions[i] / size;
      start = quotient * size;
    }
    coordinates[i] = positions[i] - start;
    positions[i] = quotient;
  }
}

/// The real and imaginary parts of complex elements, in turn.
Tensor parts_of(const Tensor& x) {
  return {x.dtype() == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64, {x.size(), 2}, x.data()};
}

Tensor as_flags(const Tensor& x) {
  if (x.dtype() == DType::kBool) return x;
  const Tensor parts = parts_of(x);
  Tensor flags(DType::kBool, x.shape());
  for (int64_t i = 0; i < x.size(); ++i) {
    flags.elements<bool>()[i] = load_double(parts, 2 * i) != 0 || load_double(parts, 2 * i + 1) != 0;
  }
  return flags;
}

void run_non_zero(const Op& /*op*/, Run& run, std::span<Value> inputs, std::span<Value> outputs) {
  constexpr int64_t kChunk = 4096;
  const Tensor x = as_flags(inputs[0].tensor());
  const auto* flags = static_cast<const uint8_t*>(x.data());
  const int64_t chunks = ceil_div(x.size(), kChunk);
  const auto length = [&](int64_t chunk) { return std::min(kChunk, x.size() - chunk * kChunk); };
  std::vector<int64_t> starts(static_cast<size_t>(chunks) + 1);
  run.team.for_ranges(chunks, 32, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t c = begin; c < end; ++c) starts[c + 1] = count_true(flags + c * kChunk, length(c));
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const int64_t total = starts.back();
  Tensor result(DType::kInt64, {x.rank(), total});
  run.team.for_ranges(result.size() > 0 ? chunks : 0, 2, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t c = begin; c < end; ++c) {
      int64_t* positions = static_cast<int64_t*>(result.data()) + starts[c];
      const int64_t count = find_true(flags + c * kChunk, length(c), positions);
      for (int64_t i = 0; i < count; ++i) positions[i] += c * kChunk;
      for (int axis = x.rank() - 1; axis > 0; --axis) {
        split_off_axis(positions, count, x.shape()[axis], positions + axis * total);
      }
    }
  });
  outputs[0] = std::move(result);
}

/// One key for each element, and two for a complex one.
std::vector<uint64_t> sort_keys(const Tensor& x) {
  std::vector<uint64_t> keys(static_cast<size_t>(x.size()));
  if (x.dtype() == DType::kString) {
    std::vector<int64_t> order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    const std::span<const StringRef> strings = x.elements<const StringRef>();
    std::ranges::sort(order, {}, [&](int64_t i) { return view(strings[i]); });
    for (size_t i = 1; i < order.size(); ++i) {
      keys[order[i]] = keys[order[i - 1]] + (view(strings[order[i]]) != view(strings[order[i - 1]]) ? 1 : 0);
    }
  } else if (x.dtype() == DType::kComplex64 || x.dtype() == DType::kComplex128) {
    return sort_keys(parts_of(x));
  } else if (is_narrow_float(x.dtype()) || x.dtype() == DType::kBool) {
    for (int64_t i = 0; i < x.size(); ++i) keys[i] = sort_key(static_cast<float>(load_double(x, i)));
  } else {
    visit_number(x.dtype(), [&]<class T>(std::type_identity<T>) {
      std::ranges::transform(x.elements<const T>(), keys.begin(), sort_key<T>);
    });
  }
  return keys;
}

void run_group_rows(const Op& op, Run& /*run*/, std::span<Value> inputs, std::span<Value> outputs) {
  const int64_t rows = inputs[0].tensor().shape()[0];
  const std::vector<uint64_t> keys = sort_keys(inputs[0].tensor());
  const int64_t columns = rows > 0 ? std::ssize(keys) / rows : 0;
  const auto keys_of = [&](WideEntry entry) {
    return std::span(keys).subspan(position_of(entry) * columns, columns);
  };

  const Tensor buffers(DType::kUInt64, {2, rows, 2});
  auto* entries = static_cast<WideEntry*>(buffers.data());
  for (int64_t r = 0; r < rows; ++r) entries[r] = make_entry<WideEntry>(columns == 1 ? keys[r] : 0, r);
  if (columns == 1) {
    entries = sort_entries(entries, entries + rows, rows);
  } else {
    std::sort(entries, entries + rows, [&](WideEntry a, WideEntry b) {
      const auto [in_a, in_b] = std::ranges::mismatch(keys_of(a), keys_of(b));
      return in_a == keys_of(a).end() ? a < b : *in_a < *in_b;
    });
  }

  std::vector<int64_t> firsts;
  std::vector<int64_t> counts;
  Tensor inverse(DType::kInt64, {rows});
  const std::span<int64_t> groups = inverse.elements<int64_t>();
  for (int64_t i = 0; i < rows; ++i) {
    const bool continues =
        i > 0 && (columns == 1 ? (entries[i] ^ entries[i - 1]) >> 64 == 0
                               : std::ranges::equal(keys_of(entries[i]), keys_of(entries[i - 1])));
    if (!continues) {
      firsts.push_back(position_of(entries[i]));
      counts.push_back(0);
    }
    ++counts.back();
    groups[position_of(entries[i])] = std::ssize(firsts) - 1;
  }
  if (!op.attrs<GroupRows>().sorted) {
    const std::vector<int64_t> sorted_counts = counts;
    std::vector<int64_t> renamed(firsts.size(), -1);
    for (int64_t r = 0, next = 0; r < rows; ++r) {
      if (renamed[groups[r]] < 0) {
        firsts[next] = r;
        counts[next] = sorted_counts[groups[r]];
        renamed[groups[r]] = next++;
      }
      groups[r] = renamed[groups[r]];
    }
  }
  outputs[0] = Tensor::of({std::ssize(firsts)}, firsts);
  outputs[1] = std::move(inverse);
  outputs[2] = Tensor::of({std::ssize(counts)}, counts);
}

}  // namespace

KernelTable search_kernels() {
  return {{TopK::def, bind_top_k}, {NonZero::def, run_non_zero}, {GroupRows::def, run_group_rows}};
}

}  // namespace sardonyx::cpu

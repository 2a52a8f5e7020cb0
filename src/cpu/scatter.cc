// Writing at indices. The output is the input's own memory wherever nothing else needs that.

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>

#include "base/scalar.h"
#include "cpu/indices.h"
#include "cpu/kernels/scalar_math.h"
#include "cpu/strided_copy.h"
#include "ops/indexing.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// About what a core's own cache holds.
constexpr int64_t kCachedBytes = int64_t{1} << 20;

/// Applies `count` updates of `width` bytes each, in order.
using Update = void (*)(const std::byte* updates, const int64_t* positions, int64_t count, int64_t width,
                        std::byte* out);

template <Reduction kReduction, class T>
T combine(T a, T b) {
  if constexpr (kReduction == Reduction::kMin) {
    return smaller(a, b);
  } else if constexpr (kReduction == Reduction::kMax) {
    return larger(a, b);
  } else {
    using W = std::conditional_t<std::is_integral_v<T>, Wrapping<T>, T>;
    return static_cast<T>(kReduction == Reduction::kAdd ? W(a) + W(b) : W(a) * W(b));
  }
}

template <Reduction kReduction, class T>
void accumulate(const std::byte* updates, const int64_t* positions, int64_t count, int64_t width,
                std::byte* out) {
  const int64_t slice = width / static_cast<int64_t>(sizeof(T));
  const T* __restrict from = reinterpret_cast<const T*>(updates);
  T* __restrict to = reinterpret_cast<T*>(out);
  if (slice == 1) {
    for (int64_t i = 0; i < count; ++i) to[positions[i]] = combine<kReduction>(to[positions[i]], from[i]);
    return;
  }
  for (int64_t i = 0; i < count; ++i, from += slice) {
    T* row = to + positions[i] * slice;
    for (int64_t j = 0; j < slice; ++j) row[j] = combine<kReduction>(row[j], from[j]);
  }
}

template <Reduction kReduction>
Update accumulator(DType dtype) {
  if (dtype == DType::kBool) return accumulate<kReduction, bool>;
  if constexpr (kReduction == Reduction::kAdd || kReduction == Reduction::kMul) {
    if (dtype == DType::kComplex64) return accumulate<kReduction, std::complex<float>>;
    if (dtype == DType::kComplex128) return accumulate<kReduction, std::complex<double>>;
  }
  Update update = nullptr;
  visit_number(dtype, [&]<class T>(std::type_identity<T>) { update = accumulate<kReduction, T>; });
  return update;
}

Update updater(Reduction reduction, DType dtype) {
  switch (reduction) {
    case Reduction::kAdd: return accumulator<Reduction::kAdd>(dtype);
    case Reduction::kMul: return accumulator<Reduction::kMul>(dtype);
    case Reduction::kMin: return accumulator<Reduction::kMin>(dtype);
    case Reduction::kMax: return accumulator<Reduction::kMax>(dtype);
    default: return scatter_elements;
  }
}

using BlockVisitor = FunctionRef<void(int64_t first, const int64_t* positions, int64_t count)>;

void for_blocks(const Addressing& addressing, const Call& call, int64_t begin, int64_t end,
                BlockVisitor visit) {
  int64_t positions[kIndexBlock];
  for (int64_t first = begin; first < end; first += kIndexBlock) {
    const int64_t count = std::min(kIndexBlock, end - first);
    addressing.resolve(call.in(1), first, count, positions);
    visit(first, positions, count);
  }
}

/// The sums are so wide that they cannot overflow where the mean does not.
template <class T>
Step scatter_mean(Binding& b, const Addressing& addressing) {
  struct Tally {
    std::conditional_t<std::is_integral_v<T>, __int128, long double> sum;
    int64_t count;
  };
  const int64_t size = b.out(0).size;
  const size_t scratch = b.scratch(static_cast<size_t>(checked_mul(size, sizeof(Tally))));
  return [=](const Call& call) {
    auto* tallies = call.scratch<Tally>(scratch);
    for (int64_t i = 0; i < size; ++i) tallies[i] = {call.in<T>(0)[i], 1};
    const int64_t slice = addressing.slice();
    for_blocks(addressing, call, 0, addressing.slots(),
               [&](int64_t first, const int64_t* positions, int64_t count) {
                 for (int64_t i = 0; i < count * slice; ++i) {
                   Tally& tally = tallies[positions[i / slice] * slice + i % slice];
                   tally = {tally.sum + call.in<T>(2)[first * slice + i], tally.count + 1};
                 }
               });
    for (int64_t i = 0; i < size; ++i) {
      const auto [sum, count] = tallies[i];
      const bool rounds_down = std::is_integral_v<T> && sum < 0;
      call.out<T>(0)[i] = static_cast<T>((rounds_down ? sum - (count - 1) : sum) / count);
    }
  };
}

/// Whether the input is a constant whose bytes are all zero, which are quicker to write than to copy.
bool starts_blank(const Preparation& p) {
  if (p.constant(0) == nullptr) return false;
  const Tensor x = p.constant(0)->tensor();
  const std::span bytes(static_cast<const std::byte*>(x.data()), x.byte_size());
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
}

/// Gives the output the input's elements, in parts of at least `grain` bytes.
void start_output(const Call& call, bool blank, int64_t bytes, int64_t grain) {
  if (call.in(0) == call.out(0)) return;
  call.team.for_ranges(bytes, grain, [&](int64_t begin, int64_t end, int /*worker*/) {
    const auto size = static_cast<size_t>(end - begin);
    if (blank) {
      std::memset(call.out(0) + begin, 0, size);
    } else {
      std::memcpy(call.out(0) + begin, call.in(0) + begin, size);
    }
  });
}

Step scatter(Binding& b, const Addressing& addressing, Reduction reduction, bool blank) {
  const Operand& x = b.in(0);
  if (b.in(2).size == 0) {
    b.view(0, 0);
    return {};
  }
  b.may_overwrite(0, 0);
  if (reduction == Reduction::kMean) {
    Step step;
    visit_number(x.dtype, [&]<class T>(std::type_identity<T>) { step = scatter_mean<T>(b, addressing); });
    return step;
  }

  // Updates to one slice must stay in order. Threads either take runs of slots that cannot meet, or, where
  // slices are wide, each reads all the indices and writes only its own part of the output.
  const int64_t width = addressing.slice() * static_cast<int64_t>(element_size(x.dtype));
  const int64_t run = addressing.separate_run();
  const bool by_parts = width >= 256 && run * width > 2 * kCopyGrain;
  const int64_t slices = x.size / addressing.slice();
  const int64_t part = ceil_div(slices, b.threads());
  const Update update = updater(reduction, x.dtype);
  // A thread that will update most cache lines by itself would only have to fetch them from the others.
  const auto bytes = static_cast<int64_t>(x.byte_size());
  const bool alone = !by_parts && run == addressing.slots() && run >= bytes / 64 && bytes <= kCachedBytes;
  return [=](const Call& call) {
    start_output(call, blank, bytes, alone ? bytes : 2 * kCopyGrain);
    if (by_parts) {
      call.team.for_ranges(slices, part, [&](int64_t low, int64_t high, int /*worker*/) {
        for_blocks(addressing, call, 0, addressing.slots(),
                   [&](int64_t first, const int64_t* at, int64_t count) {
                     for (int64_t i = 0; i < count; ++i) {
                       if (at[i] >= low && at[i] < high)
                         update(call.in(2) + (first + i) * width, at + i, 1, width, call.out(0));
                     }
                   });
      });
      return;
    }
    const int64_t grain = round_up(ceil_div(kCopyGrain, width + 16), run);
    call.team.for_ranges(addressing.slots(), grain, [&](int64_t begin, int64_t end, int /*worker*/) {
      for_blocks(addressing, call, begin, end, [&](int64_t first, const int64_t* at, int64_t count) {
        update(call.in(2) + first * width, at, count, width, call.out(0));
      });
    });
  };
}

Kernel prepare_scatter_elements(Preparation& p) {
  return {.bind = [blank = starts_blank(p)](Binding& b) {
    const auto& [axis, reduction] = b.attrs<ScatterElements>();
    return scatter(b, Addressing::elements(b.in(0), b.in(1), axis), reduction, blank);
  }};
}

Kernel prepare_scatter_nd(Preparation& p) {
  return {.bind = [blank = starts_blank(p)](Binding& b) {
    return scatter(b, Addressing::tuples(b.in(0), b.in(1), 0), b.attrs<ScatterND>().reduction, blank);
  }};
}

Step bind_write_window(Binding& b) {
  const auto& window = b.attrs<WriteWindow>();
  const Operand& x = b.in(0);
  const int64_t batch = x.dim(0);
  const int64_t rows = x.size_between(0, window.axis);
  const int64_t size = x.dim(window.axis);
  const int64_t length = b.in(1).dim(window.axis);
  const int64_t width = static_cast<int64_t>(x.byte_size()) / rows / size;
  b.may_overwrite(0, 0);
  return [=, has_starts = b.has(2), bytes = x.byte_size()](const Call& call) {
    const auto start_of = [&](int64_t entry) { return has_starts ? call.in<int64_t>(2)[entry] : 0; };
    for (int64_t entry = 0; entry < batch && !window.circular; ++entry) {
      require(start_of(entry) >= 0 && start_of(entry) <= size - length,
              "cannot write {} entries from the index {} on an axis of size {}", length, start_of(entry),
              size);
    }
    copy_bytes(call.in(0), call.out(0), bytes, call.team);
    if (length == 0) return;
    call.team.for_ranges(
        rows, kCopyGrain / (length * width), [&](int64_t begin, int64_t end, int /*worker*/) {
          for (int64_t row = begin; row < end; ++row) {
            const int64_t start = (start_of(row / (rows / batch)) % size + size) % size;
            const int64_t before_wrap = std::min(length, size - start) * width;
            const std::byte* from = call.in(1) + row * length * width;
            std::byte* to = call.out(0) + row * size * width;
            std::memcpy(to + start * width, from, static_cast<size_t>(before_wrap));
            std::memcpy(to, from + before_wrap, static_cast<size_t>(length * width - before_wrap));
          }
        });
  };
}

}  // namespace

KernelTable scatter_kernels() {
  return {{ScatterElements::def, prepare_scatter_elements},
          {ScatterND::def, prepare_scatter_nd},
          {WriteWindow::def, bind_write_window}};
}

}  // namespace sardonyx::cpu

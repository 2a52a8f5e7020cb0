#pragma once

#include <algorithm>

#include "cpu/kernels/training_loops.h"
#include "runtime/step.h"

namespace sardonyx::cpu {

/// Calls `bind(T{})` for an operand of floats or doubles.
template <class Bind>
Step bind_for_floats(const Operand& operand, const Bind& bind) {
  return operand.dtype == DType::kFloat64 ? Step(bind(double{})) : Step(bind(float{}));
}

/// A sum over many items, cut into parts that each have an array of their own and are added up in order. The
/// cut depends on the sizes alone, so the threads change no bit.
template <class T>
class PartialSums {
 public:
  PartialSums(Binding& binding, int64_t items, int64_t parts, int64_t size)
      : items_(items),
        parts_(std::clamp<int64_t>(parts, 1, std::max<int64_t>(items, 1))),
        stride_(round_up(size, kAlignment)),
        offset_(binding.scratch(static_cast<size_t>(checked_mul(parts_, stride_)) * sizeof(T))) {}

  int64_t parts() const { return parts_; }
  int64_t first_item(int64_t part) const { return items_ * part / parts_; }
  T* part(const Call& call, int64_t index) const { return call.scratch<T>(offset_) + index * stride_; }

  /// Adds up `count` elements of each part, from `first` on.
  void add_up(const Call& call, int64_t first, int64_t count, T* total) const {
    constexpr int64_t kWorthSharing = 16 << 10;
    call.team.for_ranges(
        count, round_up(ceil_div(kWorthSharing, parts_), kAlignment), [&](int64_t begin, int64_t end, int) {
          std::copy_n(part(call, 0) + first + begin, end - begin, total + begin);
          for (int64_t index = 1; index < parts_; ++index) {
            training_loops<T>().add_scaled(part(call, index) + first + begin, 1, end - begin, total + begin);
          }
        });
  }

 private:
  int64_t items_;
  int64_t parts_;
  int64_t stride_;
  size_t offset_;
};

/// So many parts that each reads some tens of kilobytes, and that 64 threads have one each.
inline int64_t parts_for(int64_t elements) { return std::min<int64_t>(ceil_div(elements, 16 << 10), 64); }

}  // namespace sardonyx::cpu

#pragma once

// A convolution's float32 weights, in the one form that its kernels read, with its scale multiplied in.
// Constant ones are packed as the model loads, and others at the start of each run.

#include <atomic>
#include <vector>

#include "base/function_ref.h"
#include "cpu/kernels/depthwise.h"
#include "cpu/kernels/gemm.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {

struct FilterLayout {
  enum class Kind : uint8_t {
    kPanels,        ///< For `gemm`: a matrix for each group, whose rows go by tap and then by input.
    kPlanarPanels,  ///< The same, but by input and then by tap, as in ONNX.
    kLanes,         ///< For `depthwise`.
  };

  Kind kind = Kind::kPanels;
  int64_t groups = 1;
  int64_t inputs = 0;  ///< Of one group, as is `outputs`.
  int64_t outputs = 0;
  int64_t taps = 1;
  int64_t taps_across = 1;  ///< On the last axis.
  /// Rows left unused after each tap's, so that a kernel that reads all taps at once does not find them in
  /// one set of the L1 cache.
  int64_t spare_rows = 0;
  /// Set for a transposed convolution, whose source is [inputs, outputs, taps]: where each tap goes.
  std::vector<int64_t> tap_places;

  int64_t depth() const { return inputs * taps; }
  int64_t tap_rows() const { return inputs + spare_rows; }
  int64_t stored_depth() const { return tap_rows() * taps; }
  LaneGroups lane_groups() const { return {groups, inputs, outputs}; }
  /// In floats.
  int64_t size() const;
  Panels panels(const float* packed, int64_t group) const {
    return Panels::packed(packed + group * packed_size(stored_depth(), outputs), stored_depth());
  }
};

/// What is known at compile time. Copies share the weights.
class FilterPlan {
 public:
  /// `describe` gives the layout for weights of some shape. They are input 1, and their scale input 3.
  FilterPlan(Preparation& preparation, std::function<FilterLayout(const Shape&)> describe);

 private:
  friend class Filter;
  struct Packed {
    FilterLayout layout;
    std::shared_ptr<void> memory;
    std::atomic<bool> has_fractions{false};
    std::atomic<bool> is_finite{true};
  };

  std::function<FilterLayout(const Shape&)> describe_;
  std::shared_ptr<Packed> packed_;  // null unless constant
};

/// For one shape. It borrows from its plan.
class Filter {
 public:
  Filter(const FilterPlan& plan, Binding& binding);

  const FilterLayout& layout() const { return constant_ != nullptr ? constant_->layout : layout_; }
  /// Packs weights that are not constant, outside any task. Returns whether any weight is not an integer.
  bool load(const Call& call) const;
  bool is_known_finite() const { return constant_ != nullptr && constant_->is_finite; }
  const float* data(const Call& call) const {
    return constant_ != nullptr ? static_cast<const float*>(constant_->memory.get())
                                : call.scratch<float>(packed_);
  }

 private:
  const FilterPlan::Packed* constant_;
  FilterLayout layout_;
  bool has_scale_;
  size_t packed_ = 0;
  size_t buffer_ = 0;
};

}  // namespace sardonyx::cpu

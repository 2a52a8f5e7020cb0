#pragma once

// A primitive is a struct of attributes with a static OpDef:
//
//   struct Softmax {                              // ops/softmax.h
//     static const OpDef def;
//     int axis = 0;
//     bool operator==(const Softmax&) const = default;
//   };
//   const OpDef Softmax::def = {.name = "Softmax", .infer = infer_softmax};   // ops/softmax.cc
//
// If it has `std::string describe() const`, printed graphs show that.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace sardonyx {

class Infer;
class Grad;

/// A set of input positions.
template <class... Index>
constexpr uint32_t inputs_at(Index... index) {
  return ((uint32_t{1} << index) | ...);
}

struct OpDef {
  std::string_view name;
  /// The shape rule. It checks the inputs too, so that kernels need not. It runs at compile time on symbolic
  /// sizes, and again at bind time on known ones.
  void (*infer)(Infer&) = nullptr;
  /// Adds the nodes that give the inputs' gradients. Null if there are none.
  void (*gradient)(Grad&) = nullptr;
  /// The inputs whose elements decide the output's shape, such as Reshape's second. They are always known at
  /// bind time.
  uint32_t shape_inputs = 0;
  /// It reads only its inputs' shapes, and its shape rule gives its elements.
  bool reads_only_shapes = false;
  /// It runs on whole Values and allocates its own outputs, as it must if their size depends on the data,
  /// or if it takes anything but ranked tensors. Its shape rule runs at compile time only.
  bool dynamic = false;
  /// It is never folded or merged.
  bool random = false;
  /// It only copies elements, and so works on every dtype alike.
  bool moves_only = false;
  /// Its one output is its first input under another shape.
  bool reshapes = false;
  /// It is not folded as the graph is built, so that rules see it applied to constants.
  bool folds_late = false;

  bool shapes_output(size_t input) const { return input < 32 && ((shape_inputs >> input) & 1) != 0; }
};

/// A primitive with its attributes, which never change.
class Op {
 public:
  Op() = default;
  template <class Attrs>
    requires requires { Attrs::def; }
  Op(Attrs attrs) : def_(&Attrs::def), holder_(new Holder<Attrs>(std::move(attrs))) {}

  const OpDef& def() const { return *def_; }
  template <class Attrs>
  bool is() const {
    return def_ == &Attrs::def;
  }
  /// Null if it is another primitive.
  template <class Attrs>
  const Attrs* as() const {
    return is<Attrs>() ? &static_cast<const Holder<Attrs>&>(*holder_).attrs : nullptr;
  }
  template <class Attrs>
  const Attrs& attrs() const {
    if (!is<Attrs>()) refuse(Attrs::def);
    return static_cast<const Holder<Attrs>&>(*holder_).attrs;
  }

  bool operator==(const Op& other) const { return def_ == other.def_ && holder_->equals(*other.holder_); }
  friend std::string to_string(const Op& op);

 private:
  struct AnyHolder {
    virtual ~AnyHolder() = default;
    virtual bool equals(const AnyHolder& other) const = 0;
    virtual std::string describe() const = 0;
  };

  template <class Attrs>
  struct Holder final : AnyHolder {
    explicit Holder(Attrs held) : attrs(std::move(held)) {}
    bool equals(const AnyHolder& other) const override {
      return attrs == static_cast<const Holder&>(other).attrs;
    }
    std::string describe() const override {
      if constexpr (requires { attrs.describe(); }) return attrs.describe();
      return {};
    }
    Attrs attrs;
  };

  [[noreturn]] void refuse(const OpDef& expected) const;

  const OpDef* def_ = nullptr;
  std::shared_ptr<const AnyHolder> holder_;
};

}  // namespace sardonyx

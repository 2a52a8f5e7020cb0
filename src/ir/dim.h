#pragma once

// A Dim is an integer that may not be known until a run: a polynomial over symbols. Shape rules are written
// once on Dims. At compile time they prove facts such as batch * 12 * 64 == batch * 768; at bind time every
// Dim is known, and the same code is plain integer arithmetic.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sardonyx/tensor.h"

namespace sardonyx {

class Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}
  /// A new symbol for a size, which is never negative. Symbols are equal only to themselves, whatever their
  /// names: a model's input axes may share a name and still differ.
  static Dim unknown(std::string name = {});
  /// A new symbol for any integer.
  static Dim unknown_signed();

  bool known() const { return terms_ == nullptr; }
  /// Only if known.
  int64_t value() const { return value_; }
  bool provably_nonnegative() const;

  /// True if provably equal. False proves nothing: see `may_equal`.
  friend bool operator==(const Dim& a, const Dim& b) {
    return a.value_ == b.value_ && (a.terms_ == b.terms_ || (!a.known() && !b.known() && compare(a, b) == 0));
  }
  /// An arbitrary total order, for maps.
  friend int compare(const Dim& a, const Dim& b);

  // All arithmetic throws on overflow.
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  /// Rounds down. Throws if `b` is known to be zero.
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);
  /// The size that two sizes broadcast to. They must not be known to clash.
  friend Dim broadcast(const Dim& a, const Dim& b);
  friend std::string to_string(const Dim& dim);

 private:
  friend struct DimAlgebra;
  struct Terms;

  int64_t value_;                       // the constant term
  std::shared_ptr<const Terms> terms_;  // the others
};

inline Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }
inline bool may_equal(const Dim& a, const Dim& b) { return !a.known() || !b.known() || a == b; }
inline bool provably_at_most(const Dim& a, const Dim& b) {
  return a.known() && b.known() ? a.value() <= b.value() : (b - a).provably_nonnegative();
}
/// The better known of two sizes that must be equal. Throws, naming `what`, if they are known to differ.
Dim unify(const Dim& a, const Dim& b, const char* what);

using Dims = std::vector<Dim>;

Dim product(std::span<const Dim> dims);
bool all_known(std::span<const Dim> dims);
Dims to_dims(std::span<const int64_t> values);
/// All must be known.
Shape to_shape(std::span<const Dim> dims);
/// NumPy's rule. Throws if the shapes are known to clash.
Dims broadcast(const Dims& a, const Dims& b);
std::string to_string(const Dims& dims);

}  // namespace sardonyx

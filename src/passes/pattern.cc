#include "passes/pattern.h"

#include <cmath>

#include "base/check.h"
#include "base/scalar.h"
#include "ops/elementwise.h"
#include "passes/pattern_part.h"

namespace sardonyx {
namespace {

bool is_number(const Var& var) {
  return var.constant != nullptr && var.constant->size() == 1 &&
         (is_float(var.type.dtype) || is_integer(var.type.dtype));
}

/// A whole number must be exact. Any other may be as far off as its dtype rounds, or as a float32 does.
bool holds(const Var& var, double wanted) {
  if (!is_number(var)) return false;
  const double found = load_double(var.constant->tensor(), 0);
  if (found == wanted) return true;
  if (wanted == std::trunc(wanted) || !is_float(var.type.dtype)) return false;
  double rounded = 0;
  store_double(var.type.dtype, &rounded, 0, wanted);
  return found == load_double(var.type.dtype, &rounded, 0) ||
         std::fabs(found - wanted) <= 0x1p-22 * std::fabs(wanted);
}

}  // namespace

Pattern::Pattern(Part part) : part_(std::make_shared<const Part>(std::move(part))) {}
Pattern::Pattern(double number)
    : Pattern(Part{.accepts = [number](const Var& var) { return holds(var, number); }}) {}

Pattern Pattern::shared() const {
  Part part = *part_;
  part.shared = true;
  return Pattern(std::move(part));
}

Pattern Pattern::when(std::function<bool(const Var&)> accepts) const {
  Part part = *part_;
  part.accepts = [first = part_->accepts, second = std::move(accepts)](const Var& var) {
    return (!first || first(var)) && second(var);
  };
  return Pattern(std::move(part));
}

Pattern any() { return Pattern(Pattern::Part{}); }
Pattern constant() {
  return any().when([](const Var& var) { return var.constant != nullptr; });
}
Pattern number() { return any().when(is_number); }

Pattern op(const OpDef& def, std::vector<Pattern> operands) {
  return Pattern(Pattern::Part{.def = &def, .operands = std::move(operands)});
}

Pattern math(Math fn, std::vector<Pattern> operands) {
  return Pattern(Pattern::Part{.def = &Elementwise::def, .fn = fn, .operands = std::move(operands)});
}

Pattern one_of(std::vector<Pattern> alternatives) {
  return Pattern(Pattern::Part{.alternatives = std::move(alternatives)});
}

Val Match::operator[](const Pattern& pattern) const {
  for (const auto& [part, var] : bound_) {
    if (part == &pattern.part()) return builder_.val(var);
  }
  return {};
}

double Match::number(const Pattern& pattern) const {
  const std::optional<double> value = (*this)[pattern].number();
  ensure(value.has_value(), "a rule reads only numbers as numbers");
  return value.value_or(0);
}

}  // namespace sardonyx

#include "ir/dim.h"

#include <algorithm>
#include <atomic>
#include <optional>

#include "base/check.h"

namespace sardonyx {
namespace {

/// A factor that the polynomial cannot open: a symbol, or a function of other Dims.
struct Atom {
  enum class Kind : uint8_t { kSymbol, kFloorDiv, kMin, kMax, kBroadcast };
  Kind kind = Kind::kSymbol;
  bool nonnegative = true;
  uint64_t id = 0;  // of a symbol
  std::string name;
  Dims operands;
  int weight = 1;  // the atoms in it, counted as a tree
};
using AtomPtr = std::shared_ptr<const Atom>;

struct Term {
  int64_t coefficient;
  std::vector<AtomPtr> factors;  // sorted, and not empty once in a Dim
};

// A heavier expression becomes a new symbol, so that no model can make the algebra slow.
constexpr int kHeaviest = 96;

template <class T>
int three_way(const T& a, const T& b) {
  return static_cast<int>(b < a) - static_cast<int>(a < b);
}

template <class List, class Compare>
int compare_lists(const List& a, const List& b, Compare compare_items) {
  if (a.size() != b.size()) return three_way(a.size(), b.size());
  for (size_t i = 0; i < a.size(); ++i) {
    if (const int order = compare_items(a[i], b[i]); order != 0) return order;
  }
  return 0;
}

int compare_dims(const Dim& a, const Dim& b) { return compare(a, b); }

int compare_atoms(const AtomPtr& a, const AtomPtr& b) {
  if (a == b) return 0;
  if (a->kind != b->kind) return three_way(a->kind, b->kind);
  if (a->id != b->id) return three_way(a->id, b->id);
  return compare_lists(a->operands, b->operands, compare_dims);
}

bool atom_before(const AtomPtr& a, const AtomPtr& b) { return compare_atoms(a, b) < 0; }
int compare_factors(const Term& a, const Term& b) {
  return compare_lists(a.factors, b.factors, compare_atoms);
}

std::string describe(const Atom& atom) {
  if (atom.kind == Atom::Kind::kSymbol) return atom.name.empty() ? "?" : atom.name;
  static constexpr std::string_view kNames[] = {"", "div", "min", "max", "broadcast"};
  const std::string operands = to_string(atom.operands);
  return text("{}({})", kNames[static_cast<int>(atom.kind)], operands.substr(1, operands.size() - 2));
}

}  // namespace

struct Dim::Terms {
  std::vector<Term> list;  // sorted by factors
  int weight = 0;
  bool nonnegative = true;
};

struct DimAlgebra {
  /// With the constant as a term of no factors.
  static std::vector<Term> terms(const Dim& dim) {
    std::vector<Term> list = dim.known() ? std::vector<Term>() : dim.terms_->list;
    if (dim.value_ != 0) list.push_back({dim.value_, {}});
    return list;
  }

  static Dim sum(std::vector<Term> list) {
    std::ranges::sort(list, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
    Dim result;
    Dim::Terms merged;
    for (size_t i = 0; i < list.size(); ++i) {
      Term& term = list[i];
      if (i + 1 < list.size() && compare_factors(term, list[i + 1]) == 0) {
        list[i + 1].coefficient = checked_add(list[i + 1].coefficient, term.coefficient);
      } else if (term.factors.empty()) {
        result.value_ = term.coefficient;
      } else if (term.coefficient != 0) {
        merged.nonnegative &= term.coefficient > 0;
        for (const AtomPtr& factor : term.factors) {
          merged.weight += factor->weight;
          merged.nonnegative &= factor->nonnegative;
        }
        merged.list.push_back(std::move(term));
      }
    }
    if (merged.weight > kHeaviest) return symbol({}, merged.nonnegative && result.value_ >= 0);
    if (!merged.list.empty()) result.terms_ = std::make_shared<const Dim::Terms>(std::move(merged));
    return result;
  }

  static Dim of(Atom atom) {
    for (const Dim& operand : atom.operands) atom.weight += operand.known() ? 0 : operand.terms_->weight;
    return sum({{1, {std::make_shared<const Atom>(std::move(atom))}}});
  }

  static Dim symbol(std::string name, bool nonnegative) {
    static std::atomic<uint64_t> next_id{1};
    return of({.nonnegative = nonnegative, .id = next_id++, .name = std::move(name)});
  }

  /// The atom that `dim` consists of, or null.
  static const Atom* as_atom(const Dim& dim) {
    if (dim.known() || dim.value_ != 0 || dim.terms_->list.size() != 1) return nullptr;
    const Term& term = dim.terms_->list.front();
    return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
  }

  /// Min, max and broadcast are associative, commutative and idempotent, so each is a function of a set.
  static Dim of_set(Atom::Kind kind, const Dim& a, const Dim& b, bool nonnegative) {
    Dims members;
    for (const Dim* operand : {&a, &b}) {
      const Atom* atom = as_atom(*operand);
      const Dims inner = atom != nullptr && atom->kind == kind ? atom->operands : Dims{*operand};
      members.insert(members.end(), inner.begin(), inner.end());
    }
    std::ranges::sort(members, [](const Dim& x, const Dim& y) { return compare(x, y) < 0; });
    members.erase(std::unique(members.begin(), members.end()), members.end());
    return of({.kind = kind, .nonnegative = nonnegative, .operands = std::move(members)});
  }

  /// Whether `capped` is min(size, c) with c at least 1, as when a table of positions is cut to a length. If
  /// the two broadcast at all, they do so to `size`.
  static bool is_capped(const Dim& capped, const Dim& size) {
    const Atom* atom = as_atom(capped);
    if (atom == nullptr || atom->kind != Atom::Kind::kMin || atom->operands.size() != 2) return false;
    const auto is_cap = [](const Dim& dim) { return dim.known() && dim.value() >= 1; };
    return std::ranges::count(atom->operands, size) == 1 && std::ranges::any_of(atom->operands, is_cap);
  }

  /// a / b, if b is one term that divides each term of a.
  static std::optional<Dim> divide_exactly(const Dim& a, const Dim& b) {
    const std::vector<Term> divisor = terms(b);
    if (divisor.size() != 1 || divisor.front().coefficient <= 0) return std::nullopt;
    const auto& [coefficient, factors] = divisor.front();
    std::vector<Term> quotient;
    for (const Term& term : terms(a)) {
      if (term.coefficient % coefficient != 0 || !std::ranges::includes(term.factors, factors, atom_before)) {
        return std::nullopt;
      }
      quotient.push_back({term.coefficient / coefficient, {}});
      std::ranges::set_difference(term.factors, factors, std::back_inserter(quotient.back().factors),
                                  atom_before);
    }
    return sum(std::move(quotient));
  }
};

Dim Dim::unknown(std::string name) { return DimAlgebra::symbol(std::move(name), true); }
Dim Dim::unknown_signed() { return DimAlgebra::symbol({}, false); }

bool Dim::provably_nonnegative() const { return value_ >= 0 && (known() || terms_->nonnegative); }

int compare(const Dim& a, const Dim& b) {
  if (a.value_ != b.value_) return three_way(a.value_, b.value_);
  if (a.terms_ == b.terms_) return 0;
  if (a.known() || b.known()) return a.known() ? -1 : 1;
  return compare_lists(a.terms_->list, b.terms_->list, [](const Term& x, const Term& y) {
    return x.coefficient != y.coefficient ? three_way(x.coefficient, y.coefficient) : compare_factors(x, y);
  });
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.known() || b.known()) {
    Dim sum = a.known() ? b : a;
    sum.value_ = checked_add(a.value_, b.value_);
    return sum;
  }
  std::vector<Term> list = DimAlgebra::terms(a);
  for (Term& term : DimAlgebra::terms(b)) list.push_back(std::move(term));
  return DimAlgebra::sum(std::move(list));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return checked_mul(a.value_, b.value_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  std::vector<Term> list;
  const std::vector<Term> right = DimAlgebra::terms(b);
  for (const Term& x : DimAlgebra::terms(a)) {
    for (const Term& y : right) {
      list.push_back({checked_mul(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(list.back().factors), atom_before);
    }
  }
  return DimAlgebra::sum(std::move(list));
}

Dim floor_div(const Dim& a, const Dim& b) {
  require(b != 0, "a size is divided by zero");
  if (b == -1) return a * -1;
  if (a.known() && b.known()) {
    const bool rounded_up = a.value_ % b.value_ != 0 && (a.value_ < 0) != (b.value_ < 0);
    return a.value_ / b.value_ - (rounded_up ? 1 : 0);
  }
  if (const auto quotient = DimAlgebra::divide_exactly(a, b)) return *quotient;
  if (b.known()) {
    if (const auto quotient = DimAlgebra::divide_exactly(a - a.value_, b)) {
      return *quotient + floor_div(Dim(a.value_), b);
    }
  }
  const bool nonnegative = a.provably_nonnegative() && b.provably_nonnegative();
  return DimAlgebra::of({.kind = Atom::Kind::kFloorDiv, .nonnegative = nonnegative, .operands = {a, b}});
}

Dim min(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  return DimAlgebra::of_set(Atom::Kind::kMin, a, b, a.provably_nonnegative() && b.provably_nonnegative());
}

Dim max(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) return b;
  if (provably_at_most(b, a)) return a;
  return DimAlgebra::of_set(Atom::Kind::kMax, a, b, a.provably_nonnegative() || b.provably_nonnegative());
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == 1 || a == b) return b;
  if (b == 1 || a.known()) return a;
  if (b.known()) return b;
  if (DimAlgebra::is_capped(b, a)) return a;
  if (DimAlgebra::is_capped(a, b)) return b;
  return DimAlgebra::of_set(Atom::Kind::kBroadcast, a, b, true);
}

std::string to_string(const Dim& dim) {
  if (dim.known()) return std::to_string(dim.value_);
  std::string sum;
  for (const Term& term : DimAlgebra::terms(dim)) {
    std::string product =
        term.coefficient != 1 || term.factors.empty() ? std::to_string(term.coefficient) : "";
    for (const AtomPtr& factor : term.factors) product += (product.empty() ? "" : "*") + describe(*factor);
    sum += (sum.empty() || term.coefficient < 0 ? "" : "+") + product;
  }
  return sum;
}

Dim unify(const Dim& a, const Dim& b, const char* what) {
  require(may_equal(a, b), "{} must agree, but are {} and {}", what, a, b);
  return b.known() ? b : a;
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

bool all_known(std::span<const Dim> dims) { return std::ranges::all_of(dims, &Dim::known); }
Dims to_dims(std::span<const int64_t> values) { return {values.begin(), values.end()}; }

Shape to_shape(std::span<const Dim> dims) {
  Shape shape;
  for (const Dim& dim : dims) {
    ensure(dim.known(), "every size is known");
    shape.push_back(dim.value());
  }
  return shape;
}

Dims broadcast(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  const size_t skipped = result.size() - shorter.size();
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& dim = result[skipped + i];
    require(may_equal(dim, shorter[i]) || dim == 1 || shorter[i] == 1,
            "the shapes {} and {} do not broadcast", a, b);
    dim = broadcast(dim, shorter[i]);
  }
  return result;
}

std::string to_string(const Dims& dims) {
  std::string sizes;
  for (const Dim& dim : dims) sizes += (sizes.empty() ? "" : ",") + to_string(dim);
  return "[" + sizes + "]";
}

}  // namespace sardonyx

// Einsum is composed of transposes, sums and matrix products. "bik,bkj,j->bi" multiplies its first two
// operands over k, keeping b as a batch axis, and then that result and the third over j.

#include <algorithm>

#include "onnx/import.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace sardonyx::onnx {
namespace {

/// One for each axis: a letter or, for the axes of an ellipsis, -1 for the last, -2 for the one before it...
using Labels = Axes;

struct Term {
  Val value;
  Labels labels;
};

constexpr std::string_view kEllipsis = "...";

int letter_count(std::string_view term) {
  return static_cast<int>(term.size() -
                          (term.find(kEllipsis) != std::string_view::npos ? kEllipsis.size() : 0));
}

Labels parse_term(std::string_view term, int ellipsis_rank) {
  const size_t ellipsis = term.find(kEllipsis);
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      labels.append(axis_range(-ellipsis_rank, 0));
      i += kEllipsis.size() - 1;
      continue;
    }
    const char letter = term[i];
    require((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
            "the term '{}' may hold only letters and one ellipsis", term);
    labels.push_back(letter);
  }
  return labels;
}

template <class Predicate>
Labels those(const Labels& labels, Predicate holds) {
  Labels picked;
  for (const int label : labels) {
    if (holds(label)) picked.push_back(label);
  }
  return picked;
}

Labels joined(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels& part : parts) all.append(part);
  return all;
}

Axes axes_of(const Term& term, const Labels& labels) {
  Axes axes;
  for (const int label : labels)
    axes.push_back(static_cast<int>(std::ranges::find(term.labels, label) - term.labels.begin()));
  return axes;
}

Val arranged(const Term& term, const Labels& order) { return transpose(term.value, axes_of(term, order)); }

/// Takes the diagonal wherever a label comes twice.
Term without_repeats(Term term) {
  for (int second = 1; second < term.value.rank(); ++second) {
    const int label = term.labels[second];
    const int first = axes_of(term, {label})[0];
    if (first == second) continue;
    unify(term.value.dim(first), term.value.dim(second), "the axes of a diagonal");
    const Val x = move_axis(term.value, second, first + 1);
    const Val size = size_of(x, first);
    const Val square = reshape(
        x, {shape_of(x, axis_range(0, first)), size * size, shape_of(x, axis_range(first + 2, x.rank()))});
    term.value = gather(square, iota(size) * (size + 1), first);
    std::rotate(term.labels.begin() + second, term.labels.begin() + second + 1, term.labels.end());
    term.labels.pop_back();
    --second;
  }
  return term;
}

Term keeping_only(const Term& term, const Labels& needed) {
  const Axes summed = axes_of(term, those(term.labels, [&](int label) { return !contains(needed, label); }));
  return {squeeze(sum_keep(term.value, summed), summed),
          those(term.labels, [&](int label) { return contains(needed, label); })};
}

/// The product, summed over the labels that are not `needed` later.
Term contract(Term a, Term b, const Labels& needed) {
  a = keeping_only(a, joined({needed, b.labels}));
  b = keeping_only(b, joined({needed, a.labels}));
  const Labels batch = those(a.labels, [&](int l) { return contains(b.labels, l) && contains(needed, l); });
  const Labels inner = those(a.labels, [&](int l) { return !contains(needed, l); });
  const Labels rows = those(a.labels, [&](int l) { return !contains(b.labels, l); });
  const Labels columns = those(b.labels, [&](int l) { return !contains(a.labels, l); });
  const auto count = [](const Labels& labels) { return static_cast<int>(labels.size()); };
  const int first = count(batch);

  Val left = arranged(a, joined({batch, rows, inner}));
  Val right = arranged(b, joined({batch, inner, columns}));
  const Labels labels = joined({batch, rows, columns});
  if (inner.empty()) {
    return {unsqueeze(left, axis_range(left.rank(), count(labels))) *
                unsqueeze(right, axis_range(first, first + count(rows))),
            labels};
  }

  const Axes left_inner = axis_range(first + count(rows), left.rank());
  const Axes right_inner = axis_range(first, first + count(inner));
  if (!std::ranges::equal(left_inner, right_inner,
                          [&](int i, int j) { return left.dim(i) == right.dim(j); })) {
    // A summed axis of size 1 broadcasts too.
    left = expand(left, {shape_of(right, right_inner)});
    right = expand(right, {shape_of(left, left_inner), left.builder().ints(Shape(columns.size(), 1))});
  }
  const auto as_matrices = [&](Val x, int split) {
    return flatten(flatten(x, split, x.rank()), first, split);
  };
  const Val product =
      matmul(as_matrices(left, first + count(rows)), as_matrices(right, first + count(inner)));
  if (count(rows) == 1 && count(columns) == 1) return {product, labels};
  return {reshape(product, {shape_of(product, axis_range(0, first)), shape_of(a.value, axes_of(a, rows)),
                            shape_of(b.value, axes_of(b, columns))}),
          labels};
}

std::vector<Term> parse_operands(std::string_view terms, const Vals& operands) {
  require(std::ranges::count(terms, ',') + 1 == std::ssize(operands), "'{}' does not name {} operands", terms,
          operands.size());
  std::vector<Term> parsed;
  for (const Val& operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(terms.size(), term.size() + 1));
    const Labels labels = parse_term(term, std::max(0, operand.rank() - letter_count(term)));
    require(std::ssize(labels) == operand.rank(), "the term '{}' does not fit {}", term, operand.type());
    parsed.push_back({operand, labels});
  }
  return parsed;
}

Labels parse_result(std::optional<std::string_view> term, const std::vector<Term>& operands) {
  Labels all;
  for (const Term& operand : operands) all.append(operand.labels);
  const int ellipsis_rank = all.empty() ? 0 : std::max(0, -std::ranges::min(all));
  if (!term) {
    return joined({axis_range(-ellipsis_rank, 0), sorted(those(all, [&](int label) {
                     return label > 0 && std::ranges::count(all, label) == 1;
                   }))});
  }
  const Labels result = parse_term(*term, ellipsis_rank);
  for (const int label : result) {
    require(contains(all, label) && std::ranges::count(result, label) == 1,
            "the result '{}' must name different axes of the operands", *term);
  }
  return result;
}

Val import_einsum(Import& n) {
  std::string written = n.string_attr("equation");
  std::erase(written, ' ');
  const std::string_view equation = written;
  const size_t arrow = equation.find("->");
  std::vector<Term> terms = parse_operands(equation.substr(0, arrow), n.inputs());
  const Labels result = parse_result(
      arrow != std::string_view::npos ? std::optional(equation.substr(arrow + 2)) : std::nullopt, terms);
  for (Term& term : terms) term = without_repeats(term);

  Term product = terms.front();
  terms.erase(terms.begin());
  while (!terms.empty()) {
    // An operand with no label in common would make an outer product, so it waits.
    auto next = std::ranges::find_if(terms, [&](const Term& term) {
      return std::ranges::any_of(term.labels, [&](int label) { return contains(product.labels, label); });
    });
    if (next == terms.end()) next = terms.begin();
    const Term factor = *next;
    terms.erase(next);
    Labels needed = result;
    for (const Term& term : terms) needed.append(term.labels);
    product = contract(product, factor, needed);
  }
  return arranged(keeping_only(product, result), result);
}

}  // namespace

Family einsum_family() { return {kOnnxDomain, {{"Einsum", import_einsum}}}; }

}  // namespace sardonyx::onnx

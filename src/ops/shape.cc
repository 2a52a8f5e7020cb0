#include "ops/shape.h"

#include <algorithm>
#include <cmath>

#include "base/scalar.h"
#include "ir/infer.h"
#include "ops/elementwise.h"
#include "ops/gradients/rules.h"
#include "ops/movement.h"

namespace sardonyx {
namespace {

/// A size that was computed from integers of unknown sign.
Dim as_size(const Dim& dim) { return dim.known() || dim.provably_nonnegative() ? dim : Dim::unknown(); }

void forward_contents(Infer& s) {
  if (const Dims* contents = s.contents(0)) s.set_contents(*contents);
}

void infer_sizes(Infer& s) {
  const auto& sizes = s.attrs<Sizes>();
  Dims contents;
  for (const auto& [input, number] : sizes.picks) {
    contents.push_back(input < 0 ? Dim(number) : s.in(input).dim(static_cast<int>(number)));
  }
  require(std::ssize(contents) <= kMostContents, "a rank of {} is past the limit of {}", contents.size(),
          kMostContents);
  s.add(sizes.dtype, sizes.scalar ? Dims{} : Dims{std::ssize(contents)});
  s.set_contents(std::move(contents));
}

void infer_reshape(Infer& s) {
  const Type& x = s.in(0);
  const std::optional<Dims> target = s.ints(1);
  if (!target) return s.add(Type::unranked(x.dtype));

  Dims dims = *target;
  Dim* open = nullptr;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] == -1) {
      require(open == nullptr, "the shape {} has more than one -1", *target);
      open = &dims[i];
      *open = 1;
    } else if (dims[i] == 0 && s.attrs<Reshape>().zero_copies) {
      require(i < x.dims.size(), "the shape {} copies an axis that {} lacks", *target, x.dims);
      dims[i] = x.dims[i];
    } else {
      dims[i] = as_size(dims[i]);
    }
  }
  const Dim count = product(x.dims);
  if (open != nullptr) {
    const Dim rest = product(dims);
    require(rest != 0, "cannot reshape {} to {}: the -1 could be any size", x.dims, *target);
    *open = floor_div(count, rest);
  }
  require(may_equal(product(dims), count), "cannot reshape {} to {}", x.dims, *target);
  s.add(x.dtype, std::move(dims));
  forward_contents(s);
}

void infer_regroup(Infer& s) {
  const Dims& from = s.in(0).dims;
  int next = 0;
  const auto drop_until = [&](int axis) {
    for (; next < axis; ++next) {
      require(may_equal(from[next], 1), "cannot squeeze axis {} of {}: its size is not 1", next, from);
    }
  };
  Dims dims;
  for (const auto& [first, count] : s.attrs<Regroup>().runs) {
    ensure(count == 0 || (first >= next && first + count <= std::ssize(from)), "runs of axes are in order");
    if (count > 0) drop_until(first);
    dims.push_back(product(std::span(from).subspan(next, count)));
    next += count;
  }
  drop_until(static_cast<int>(from.size()));
  s.add(s.in(0).dtype, std::move(dims));
  forward_contents(s);
}

void infer_expand(Infer& s) {
  std::optional<Dims> target = s.ints(1);
  if (!target) return s.add(Type::unranked(s.in(0).dtype));
  std::ranges::transform(*target, target->begin(), as_size);
  const Type type = Type::tensor(s.in(0).dtype, broadcast(s.in(0).dims, *target));
  s.add(type);
  const Dims* contents = s.contents(0);
  if (contents == nullptr || contents->size() != 1) return;
  if (const int64_t count = type.known_size().value_or(-1); count >= 0 && count <= kMostContents) {
    s.set_contents(Dims(static_cast<size_t>(count), contents->front()));
  }
}

Dim range_length(const Infer& s) {
  if (is_integer(s.in(0).dtype)) {
    const auto number = [&](size_t input) { return s.ints(input).value_or(Dims{Dim::unknown_signed()})[0]; };
    const Dim step = number(2);
    require(step != 0, "the step must not be zero");
    if (!step.known()) return Dim::unknown();
    const Dim sign = step.value() > 0 ? 1 : -1;
    return max(ceil_div((number(1) - number(0)) * sign, step * sign), 0);
  }
  if (s.value(0) == nullptr || s.value(1) == nullptr || s.value(2) == nullptr) return Dim::unknown();
  const auto number = [&](size_t input) { return load_double(*s.value(input), 0); };
  const double length = std::ceil((number(1) - number(0)) / number(2));
  require(std::isfinite(length) && length < 0x1p62, "there is no range from {} to {} in steps of {}",
          number(0), number(1), number(2));
  return static_cast<int64_t>(std::max(length, 0.0));
}

void infer_range(Infer& s) {
  const DType dtype = s.in(0).dtype;
  require(is_float(dtype) || is_integer(dtype), "there is no range of {}", dtype);
  for (size_t i = 0; i < 3; ++i) {
    require(s.in(i).dtype == dtype && s.in(i).known_size().value_or(1) == 1,
            "start, limit and step must each be one {}, but one is {}", dtype, s.in(i));
  }
  s.add(dtype, {range_length(s)});
}

void infer_check(Infer& s) {
  for (const Dim& amount : s.ints(1).value_or(Dims())) {
    require(!amount.known() || amount.value() >= 0, "{}: the input is {}", s.attrs<Check>().message, s.in(0));
  }
  s.add(s.in(0));
  forward_contents(s);
}

Val regroup(Val x, SmallVector<Regroup::Run> runs) { return x.builder().add(Regroup{std::move(runs)}, {x}); }

}  // namespace

const OpDef Sizes::def = {.name = "Sizes", .infer = infer_sizes, .reads_only_shapes = true};
const OpDef Reshape::def = {.name = "Reshape",
                            .infer = infer_reshape,
                            .gradient = reshape_gradient,
                            .shape_inputs = inputs_at(1),
                            .moves_only = true,
                            .reshapes = true};
const OpDef Regroup::def = {.name = "Regroup",
                            .infer = infer_regroup,
                            .gradient = reshape_gradient,
                            .moves_only = true,
                            .reshapes = true};
const OpDef Expand::def = {.name = "Expand",
                           .infer = infer_expand,
                           .gradient = expand_gradient,
                           .shape_inputs = inputs_at(1),
                           .moves_only = true};
const OpDef Range::def = {.name = "Range", .infer = infer_range, .shape_inputs = inputs_at(0, 1, 2)};
const OpDef Check::def = {.name = "Check",
                          .infer = infer_check,
                          .gradient = reshape_gradient,
                          .shape_inputs = inputs_at(1),
                          .moves_only = true};

std::string Sizes::describe() const {
  std::string list;
  for (const auto& [input, number] : picks) {
    list += (list.empty() ? "" : ",") + (input < 0 ? text("{}", number) : text("in{}[{}]", input, number));
  }
  return list;
}

Val checked(Val x, const Vals& amounts, std::string message) {
  std::vector<Extent> doubtful;
  for (const Val amount : amounts) {
    const std::optional<Dims>& contents = amount.var()->contents;
    if (!contents || !std::ranges::all_of(*contents, &Dim::provably_nonnegative))
      doubtful.emplace_back(amount);
  }
  if (doubtful.empty()) return x;
  return x.builder().add(Check{std::move(message)}, {x, make_shape(x.builder(), doubtful)});
}

Val shape_of(Val x, const Axes& axes) {
  Sizes sizes;
  for (const int axis : axes) sizes.picks.push_back({0, normalize_axis(axis, x.rank())});
  return x.builder().add(std::move(sizes), {x});
}

Val size_of(Val x, int axis) {
  return x.builder().add(Sizes{.picks = {{0, normalize_axis(axis, x.rank())}}, .scalar = true}, {x});
}

Val make_shape(Builder& builder, const std::vector<Extent>& parts) {
  Vals pieces;
  for (const Extent& part : parts) {
    pieces.push_back(part.value ? with_rank(cast(part.value, DType::kInt64), 1)
                                : builder.ints({part.number}));
  }
  return pieces.empty() ? builder.ints({}) : concat(pieces, 0);
}

Val reshape(Val x, const std::vector<Extent>& shape) {
  return x.builder().add(Reshape{}, {x, make_shape(x.builder(), shape)});
}

Val squeeze(Val x, const Axes& axes) {
  SmallVector<Regroup::Run> runs;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!contains(axes, axis)) runs.push_back({axis, 1});
  }
  ensure(runs.size() + axes.size() == x.dims().size(), "squeezed axes are normalized");
  return axes.empty() ? x : regroup(x, runs);
}

Val unsqueeze(Val x, const Axes& axes) {
  SmallVector<Regroup::Run> runs;
  int next = 0;
  for (int axis = 0; axis < x.rank() + std::ssize(axes); ++axis) {
    runs.push_back({next, contains(axes, axis) ? 0 : 1});
    next += runs.back().count;
  }
  return axes.empty() ? x : regroup(x, runs);
}

Val with_rank(Val x, int rank) { return unsqueeze(x, axis_range(0, rank - x.rank())); }

Val flatten(Val x, int first, int last) {
  require(first >= 0 && first <= last && last <= x.rank(), "cannot merge the axes {} to {} of {}", first,
          last, x.dims());
  if (last == first + 1) return x;
  SmallVector<Regroup::Run> runs;
  for (int axis = 0; axis < first; ++axis) runs.push_back({axis, 1});
  runs.push_back({first, last - first});
  for (int axis = last; axis < x.rank(); ++axis) runs.push_back({axis, 1});
  return regroup(x, runs);
}

Val expand(Val x, const std::vector<Extent>& shape) {
  return x.builder().add(Expand{}, {x, make_shape(x.builder(), shape)});
}

Val full_like(Val x, double value) { return expand(x.builder().scalar(x.dtype(), value), {shape_of(x)}); }

Val range(Val start, Val limit, Val step) { return start.builder().add(Range{}, {start, limit, step}); }

Val iota(Val count) {
  Builder& builder = count.builder();
  return range(builder.scalar(count.dtype(), 0), count, builder.scalar(count.dtype(), 1));
}

}  // namespace sardonyx

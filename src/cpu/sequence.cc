#include "cpu/sequence.h"

#include <cstring>

#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

using Values = std::span<Value>;

/// A tensor as rows that each begin at `axis`.
struct Rows {
  Rows(const Tensor& tensor, int axis)
      : start(static_cast<std::byte*>(tensor.data())),
        count(tensor.size() > 0 ? static_cast<size_t>(element_count(std::span(tensor.shape()).first(axis)))
                                : 0),
        bytes(count > 0 ? tensor.byte_size() / count : 0) {}

  std::byte* start;
  size_t count;
  size_t bytes;
};

/// Copied strings would still point into their source.
Tensor with_own_strings(Tensor tensor) {
  return tensor.dtype() == DType::kString ? tensor.clone() : std::move(tensor);
}

Shape with_axis(const Shape& shape, int axis, std::optional<int64_t> size, int replaced) {
  const auto sizes = std::span(shape);
  Shape result(sizes.first(axis));
  if (size) result.push_back(*size);
  result.append(sizes.subspan(axis + replaced));
  return result;
}

void check_item(const std::vector<Value>& items, DType dtype, const Value& item) {
  if (!items.empty()) dtype = items.front().tensor().dtype();
  require(dtype == DType::kUndefined || item.tensor().dtype() == dtype,
          "a sequence of {} cannot hold a tensor of {}", dtype, item.tensor().dtype());
}

void make(const Op& /*op*/, Run& /*run*/, Values in, Values out) {
  std::vector<Value> items;
  for (Value& item : in) {
    check_item(items, DType::kUndefined, item);
    items.push_back(std::move(item));
  }
  out[0] = Value::sequence(std::move(items));
}

Kernel prepare_insert(Preparation& p) {
  return {.run = [dtype = p.in(0).dtype](Run& /*run*/, Values in, Values out) {
    std::vector<Value>& items = in[0].own_items();
    check_item(items, dtype, in[1]);
    const size_t position =
        in[2].is_none() ? items.size() : sequence_position(in[2].tensor(), items.size(), true);
    items.insert(items.begin() + static_cast<ptrdiff_t>(position), std::move(in[1]));
    out[0] = std::move(in[0]);
  }};
}

void erase(const Op& /*op*/, Run& /*run*/, Values in, Values out) {
  std::vector<Value>& items = in[0].own_items();
  require(!items.empty(), "the sequence is empty");
  const size_t position =
      in[1].is_none() ? items.size() - 1 : sequence_position(in[1].tensor(), items.size());
  items.erase(items.begin() + static_cast<ptrdiff_t>(position));
  out[0] = std::move(in[0]);
}

void at(const Op& /*op*/, Run& /*run*/, Values in, Values out) {
  out[0] = in[0].items()[sequence_position(in[1].tensor(), in[0].items().size())];
}

template <class T>
Tensor scalar(T value) {
  return Tensor::of<T>({}, std::span(&value, 1));
}

void length(const Op& /*op*/, Run& /*run*/, Values in, Values out) {
  out[0] = scalar<int64_t>(std::ssize(in[0].items()));
}

void split(const Op& op, Run& /*run*/, Values in, Values out) {
  const auto [axis, drops_axis] = op.attrs<SplitToSequence>();
  const Tensor& x = in[0].tensor();
  const std::vector<int64_t> lengths =
      split_lengths(x.shape()[axis], in[1].is_none() ? nullptr : &in[1].tensor());
  const Rows from(x, axis);
  std::vector<Value> items;
  items.reserve(lengths.size());
  size_t offset = 0;
  for (const int64_t length : lengths) {
    Tensor part(x.dtype(), with_axis(x.shape(), axis, drops_axis ? std::nullopt : std::optional(length), 1));
    const Rows to(part, axis);
    for (size_t row = 0; row < to.count; ++row) {
      std::memcpy(to.start + row * to.bytes, from.start + row * from.bytes + offset, to.bytes);
    }
    offset += to.bytes;
    items.emplace_back(with_own_strings(std::move(part)));
  }
  out[0] = Value::sequence(std::move(items));
}

void join(const Op& op, Run& /*run*/, Values in, Values out) {
  out[0] = join_tensors(in[0].items(), op.attrs<JoinSequence>());
}
void make_none(const Op& /*op*/, Run& /*run*/, Values /*in*/, Values out) { out[0] = Value(); }
void has_value(const Op& /*op*/, Run& /*run*/, Values in, Values out) { out[0] = scalar(!in[0].is_none()); }

void expect_value(const Op& /*op*/, Run& /*run*/, Values in, Values out) {
  require(!in[0].is_none(), "the optional is empty");
  out[0] = std::move(in[0]);
}

}  // namespace

Tensor join_tensors(std::span<const Value> items, JoinSequence how) {
  require(!items.empty(), "an empty sequence cannot be joined");
  const Tensor& first = items.front().tensor();
  const int axis = normalize_axis(how.axis, first.rank() + (how.stacks ? 1 : 0));
  const int replaced = how.stacks ? 0 : 1;
  const Shape common = with_axis(first.shape(), axis, std::nullopt, replaced);
  int64_t total = 0;
  for (const Value& value : items) {
    const Tensor& item = value.tensor();
    require(item.dtype() == first.dtype() && item.rank() == first.rank() &&
                with_axis(item.shape(), axis, std::nullopt, replaced) == common,
            "cannot join tensors of {}{} and {}{} on axis {}", first.dtype(), first.shape(), item.dtype(),
            item.shape(), axis);
    total = checked_add(total, how.stacks ? 1 : item.shape()[axis]);
  }

  Tensor joined(first.dtype(), with_axis(first.shape(), axis, total, replaced));
  const Rows to(joined, axis);
  size_t offset = 0;
  for (const Value& item : items) {
    const Rows from(item.tensor(), axis);
    for (size_t row = 0; row < from.count; ++row) {
      std::memcpy(to.start + row * to.bytes + offset, from.start + row * from.bytes, from.bytes);
    }
    offset += from.bytes;
  }
  return with_own_strings(std::move(joined));
}

KernelTable sequence_kernels() {
  return {
      {MakeSequence::def, make},     {SequenceInsert::def, prepare_insert},
      {SequenceErase::def, erase},   {SequenceAt::def, at},
      {SequenceLength::def, length}, {SplitToSequence::def, split},
      {JoinSequence::def, join},     {MakeNone::def, make_none},
      {HasValue::def, has_value},    {ExpectValue::def, expect_value},
  };
}

}  // namespace sardonyx::cpu

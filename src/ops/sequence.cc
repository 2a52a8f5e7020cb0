#include "ops/sequence.h"

#include <algorithm>

#include "base/scalar.h"
#include "ir/infer.h"
#include "ops/control.h"
#include "ops/movement.h"

namespace sardonyx {
namespace {

// Each use of a sequence that is known at compile time looks at all its items, so long ones are left to the
// run.
constexpr int64_t kMostKnownItems = 256;

bool is_unknown(const Type& type) { return type == Type(); }

Type sequence_of(Type item) {
  require(item.kind == Type::Kind::kTensor || is_unknown(item), "expected a tensor, got {}", item);
  item.kind = Type::Kind::kSequence;
  item.optional = false;
  return item;
}

Type item_of(Type sequence) {
  require(sequence.kind == Type::Kind::kSequence || is_unknown(sequence), "expected a sequence, got {}",
          sequence);
  if (sequence.dtype == DType::kUndefined) return {};
  sequence.kind = Type::Kind::kTensor;
  sequence.optional = false;
  return with_new_symbols(std::move(sequence));
}

Type with_item(const Type& sequence, const Type& item) {
  const Type others = item_of(sequence);
  require(is_unknown(others) || is_unknown(item) || others.dtype == item.dtype,
          "a sequence of {} cannot hold {}", others.dtype, item);
  if (is_unknown(item) && !is_unknown(others)) return sequence_of(Type::unranked(others.dtype));
  return sequence_of(either(others, item_of(sequence_of(item))));
}

void infer_make(Infer& s) {
  Type type = sequence_of(s.input_count() > 0 ? s.in(0) : Type::unranked(s.attrs<MakeSequence>().dtype));
  for (size_t i = 1; i < s.input_count(); ++i) type = with_item(type, s.in(i));
  s.add(type);
}

void infer_length(Infer& s) {
  item_of(s.in(0));
  s.add(DType::kInt64, {});
}

void infer_split(Infer& s) {
  const auto [axis, drops_axis] = s.attrs<SplitToSequence>();
  Type item = s.in(0);
  require(item.is_ranked_tensor(), "expected a tensor, got {}", item);
  item.dims[axis] = s.has(1) ? Dim::unknown() : 1;
  if (drops_axis) item.dims.erase(item.dims.begin() + axis);
  s.add(sequence_of(item));
}

void infer_join(Infer& s) {
  const auto [axis, stacks] = s.attrs<JoinSequence>();
  Type type = item_of(s.in(0));
  if (type.ranked && stacks) {
    type.dims.insert(type.dims.begin() + normalize_axis(axis, type.rank() + 1), Dim::unknown());
  } else if (type.ranked) {
    type.dims[normalize_axis(axis, type.rank())] = Dim::unknown();
  }
  s.add(type);
}

void infer_expect(Infer& s) {
  Type type = s.in(0);
  type.optional = false;
  s.add(type);
}

/// Empty unless the sequence is a short list of ranked tensors.
std::optional<Vals> listed_items(Val sequence) {
  if (produced_by<MakeSequence>(sequence.var()) == nullptr) return std::nullopt;
  const Vals items = sequence.builder().vals(sequence.var()->producer()->inputs());
  const bool ranked = std::ranges::all_of(items, [](Val item) { return item.type().is_ranked_tensor(); });
  return ranked && std::ssize(items) <= kMostKnownItems ? std::optional(items) : std::nullopt;
}

/// Empty unless the sequence is a split into a few parts of known lengths.
std::vector<int64_t> known_lengths(Val sequence) {
  const auto* split = produced_by<SplitToSequence>(sequence.var());
  if (split == nullptr) return {};
  const Dim& size = sequence.var()->producer()->input(0)->type.dim(split->axis);
  const Var* lengths = sequence.var()->producer()->input(1);
  if (!size.known() || (lengths != nullptr && !(lengths->constant && lengths->contents))) return {};
  const Tensor* given = lengths != nullptr ? &lengths->constant->tensor() : nullptr;
  const int64_t each = given == nullptr ? 1 : given->rank() == 0 ? load_int(*given, 0) : INT64_MAX;
  return size.value() / kMostKnownItems <= each ? split_lengths(size.value(), given) : std::vector<int64_t>();
}

}  // namespace

const OpDef MakeSequence::def = {.name = "MakeSequence", .infer = infer_make, .dynamic = true};
const OpDef SequenceInsert::def = {
    .name = "SequenceInsert", .infer = [](Infer& s) { s.add(with_item(s.in(0), s.in(1))); }, .dynamic = true};
const OpDef SequenceErase::def = {.name = "SequenceErase",
                                  .infer = [](Infer& s) { s.add(sequence_of(item_of(s.in(0)))); },
                                  .dynamic = true};
const OpDef SequenceAt::def = {
    .name = "SequenceAt", .infer = [](Infer& s) { s.add(item_of(s.in(0))); }, .dynamic = true};
const OpDef SequenceLength::def = {.name = "SequenceLength", .infer = infer_length, .dynamic = true};
const OpDef SplitToSequence::def = {.name = "SplitToSequence", .infer = infer_split, .dynamic = true};
const OpDef JoinSequence::def = {.name = "JoinSequence", .infer = infer_join, .dynamic = true};
const OpDef MakeNone::def = {
    .name = "MakeNone", .infer = [](Infer& s) { s.add(none_type()); }, .dynamic = true};
const OpDef HasValue::def = {
    .name = "HasValue", .infer = [](Infer& s) { s.add(DType::kBool, {}); }, .dynamic = true};
const OpDef ExpectValue::def = {.name = "ExpectValue", .infer = infer_expect, .dynamic = true};

std::vector<int64_t> split_lengths(int64_t size, const Tensor* lengths) {
  require(lengths == nullptr || (is_integer(lengths->dtype()) && lengths->rank() <= 1),
          "the lengths of the parts must be an integer or a list of integers");
  if (lengths == nullptr || lengths->rank() == 0) {
    const int64_t each = lengths != nullptr ? load_int(*lengths, 0) : 1;
    require(each > 0, "the length of the parts must be positive, but is {}", each);
    std::vector<int64_t> parts(static_cast<size_t>(size / each), each);
    if (size % each != 0) parts.push_back(size % each);
    return parts;
  }
  std::vector<int64_t> parts;
  int64_t total = 0;
  for (int64_t i = 0; i < lengths->size(); ++i) {
    const int64_t length = parts.emplace_back(load_int(*lengths, i));
    require(length >= 0, "a part cannot have the length {}", length);
    total = checked_add(total, length);
  }
  require(total == size, "the lengths of the parts add up to {}, but the axis has the size {}", total, size);
  return parts;
}

size_t sequence_position(const Tensor& position, size_t length, bool may_be_end) {
  require(is_integer(position.dtype()) && position.size() == 1, "a position must be one integer, not {}{}",
          position.dtype(), position.shape());
  const int64_t index = load_int(position, 0);
  const auto count = static_cast<int64_t>(length);
  require(index >= -count && index < count + (may_be_end ? 1 : 0),
          "the position {} is out of range for a sequence of length {}", index, length);
  return static_cast<size_t>(index < 0 ? index + count : index);
}

Val sequence_insert(Val sequence, Val item, Val position) {
  Builder& b = sequence.builder();
  std::optional<Vals> items = listed_items(sequence);
  if (!items || (position && !position.is_constant()))
    return b.add(SequenceInsert{}, {sequence, item, position});
  with_item(sequence.type(), item.type());
  const size_t count = items->size();
  const size_t index = position ? sequence_position(position.var()->constant->tensor(), count, true) : count;
  items->insert(items->begin() + static_cast<ptrdiff_t>(index), item);
  return b.add(MakeSequence{}, *items);
}

Val sequence_at(Val sequence, Val position) {
  Builder& b = sequence.builder();
  if (!position.is_constant()) return b.add(SequenceAt{}, {sequence, position});
  const Tensor& where = position.var()->constant->tensor();
  if (const auto items = listed_items(sequence)) return (*items)[sequence_position(where, items->size())];
  const std::vector<int64_t> lengths = known_lengths(sequence);
  if (lengths.empty()) return b.add(SequenceAt{}, {sequence, position});

  const size_t index = sequence_position(where, lengths.size());
  int64_t start = 0;
  for (size_t i = 0; i < index; ++i) start += lengths[i];
  const auto [axis, drops_axis] = *produced_by<SplitToSequence>(sequence.var());
  const Val part = slice(b.val(sequence.var()->producer()->input(0)), axis, start, start + lengths[index]);
  return drops_axis ? squeeze(part, {axis}) : part;
}

Val sequence_length(Val sequence) {
  Builder& b = sequence.builder();
  if (const auto items = listed_items(sequence)) return b.integer(std::ssize(*items));
  const std::vector<int64_t> lengths = known_lengths(sequence);
  return lengths.empty() ? b.add(SequenceLength{}, {sequence}) : b.integer(std::ssize(lengths));
}

Val join_sequence(Val sequence, JoinSequence how) {
  std::optional<Vals> items = listed_items(sequence);
  if (!items || items->empty()) return sequence.builder().add(how, {sequence});
  const int axis = normalize_axis(how.axis, items->front().rank() + (how.stacks ? 1 : 0));
  for (Val& item : *items) {
    if (how.stacks) item = unsqueeze(item, {normalize_axis(axis, item.rank() + 1)});
  }
  return concat(*items, axis);
}

}  // namespace sardonyx

#pragma once

// The primitives on sequences and optionals. In a sequence's type, a size that is a number holds for all its
// items, and a symbol says nothing. A position counts from the end when negative.

#include "ir/builder.h"

namespace sardonyx {

/// (items...)
struct MakeSequence {
  static const OpDef def;
  DType dtype = DType::kUndefined;  ///< Needed only if there is no item.

  bool operator==(const MakeSequence&) const = default;
};

/// (sequence, item, position), at the end if the position is absent.
struct SequenceInsert {
  static const OpDef def;
  bool operator==(const SequenceInsert&) const = default;
};

/// (sequence, position), the last item if the position is absent.
struct SequenceErase {
  static const OpDef def;
  bool operator==(const SequenceErase&) const = default;
};

/// (sequence, position)
struct SequenceAt {
  static const OpDef def;
  bool operator==(const SequenceAt&) const = default;
};

struct SequenceLength {
  static const OpDef def;
  bool operator==(const SequenceLength&) const = default;
};

/// (x, lengths): see `split_lengths`.
struct SplitToSequence {
  static const OpDef def;
  int axis = 0;
  bool drops_axis = false;  ///< Only without `lengths`.

  bool operator==(const SplitToSequence&) const = default;
};

struct JoinSequence {
  static const OpDef def;
  int64_t axis = 0;     ///< Of the output. A negative one counts from the end.
  bool stacks = false;  ///< The axis is a new one.

  bool operator==(const JoinSequence&) const = default;
};

/// An empty optional. One that is not empty is just its content.
struct MakeNone {
  static const OpDef def;
  bool operator==(const MakeNone&) const = default;
};

struct HasValue {
  static const OpDef def;
  bool operator==(const HasValue&) const = default;
};

/// Its input, which must not be an empty optional.
struct ExpectValue {
  static const OpDef def;
  bool operator==(const ExpectValue&) const = default;
};

/// The lengths of the parts of an axis. `lengths` lists them, or is one scalar for all but a shorter last, or
/// is null for 1.
std::vector<int64_t> split_lengths(int64_t size, const Tensor* lengths);
/// In [0, length), or in [0, length] if `may_be_end`. Throws otherwise.
size_t sequence_position(const Tensor& position, size_t length, bool may_be_end = false);

// Exporters spell `split`, `unbind` and `stack` with sequences. Where the items can be told at compile time,
// these functions use them directly, and no sequence is made.
Val sequence_insert(Val sequence, Val item, Val position);
Val sequence_at(Val sequence, Val position);
Val sequence_length(Val sequence);
Val join_sequence(Val sequence, JoinSequence how);

}  // namespace sardonyx

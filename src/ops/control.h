#pragma once

// The primitives that run other graphs. A body reads nothing from outside but its inputs, so it compiles as
// a program of its own.

#include <functional>
#include <optional>

#include "ir/builder.h"

namespace sardonyx {

/// (condition, the first body's inputs..., the second body's inputs...). The first runs if the condition
/// holds.
struct If {
  static const OpDef def;
  std::vector<Type> outputs;

  bool operator==(const If&) const = default;
};

/// (counts, condition, carried..., fixed...) gives (carried..., collected...). Its body takes (iteration,
/// carried..., fixed...) and gives (condition, carried..., an item for each collection...).
/// `counts` has the most iterations, once for each thing that is iterated over, and they must agree. It and
/// the condition may be absent.
struct Loop {
  /// How the items of all iterations become one output.
  struct Collection {
    bool as_sequence = false;
    int64_t axis = 0;  ///< Of the output, if they are stacked. A negative one counts from the end.
    bool reversed = false;
    /// What an item is taken to be if there is none.
    DType dtype = DType::kFloat32;
    Shape shape;

    bool operator==(const Collection&) const = default;
  };

  static const OpDef def;
  std::vector<Collection> collections;
  std::vector<Type> outputs;

  size_t carried_count() const { return outputs.size() - collections.size(); }
  bool operator==(const Loop&) const = default;
};

/// Stands for a graph that can be built only once a run has shown more of its inputs: the kind, dtype and
/// rank of each whose type `is_open`, and the elements of the one at `by_value`. Its outputs are of unknown
/// type.
struct Deferred {
  using Build = std::function<std::shared_ptr<Graph>(std::span<const Facts> inputs)>;

  static const OpDef def;
  std::shared_ptr<const Build> build;
  std::optional<size_t> by_value;
  size_t output_count = 0;

  bool operator==(const Deferred&) const = default;
};

/// Stands for a body that cannot work on the shapes it gets, which is an error only if it runs.
struct Fail {
  static const OpDef def;
  std::string message;

  std::string describe() const { return message; }
  bool operator==(const Fail&) const = default;
};

/// Of an optional that is known to be empty.
inline Type none_type() { return {.optional = true}; }
/// Whether the value may be a tensor, but is not known to be one of a certain rank.
bool is_open(const Type& type);
/// What is certain of a value that has one type or the other.
Type either(const Type& a, const Type& b);
/// With a new symbol for each size that is not a number.
Type with_new_symbols(Type type);

}  // namespace sardonyx

#pragma once

#include <memory>
#include <span>

#include "ir/builder.h"

namespace sardonyx {

/// Repeats the nodes of `source` at the builder's place, on `inputs`, and returns what each Var has become,
/// by its id. Bodies are copied too, since compiling one changes it.
Vals copy_graph(Builder& builder, const Graph& source, const Vals& inputs);

/// The copies of some Vars.
Vals copies_of(std::span<Var* const> vars, const Vals& copies);

std::shared_ptr<Graph> clone(const Graph& source);

}  // namespace sardonyx

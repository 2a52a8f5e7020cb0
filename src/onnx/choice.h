#pragma once

// Attributes that name one of a few options.

#include <algorithm>
#include <initializer_list>

#include "onnx/import.h"

namespace sardonyx::onnx {

/// The place of `value` among `names`. Throws, naming the attribute, if it is none of them.
inline size_t choose(std::string_view attribute, std::string_view value,
                     std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, value);
  require(found != names.end(), "'{}' is not a value that {} can have", value, attribute);
  return static_cast<size_t>(found - names.begin());
}

/// The enumerator at the place of the attribute's value among `names`. The first is the default.
template <class Enum = size_t>
Enum choice_attr(const Import& n, std::string_view attribute, std::initializer_list<std::string_view> names) {
  return static_cast<Enum>(choose(attribute, n.string_attr(attribute, *names.begin()), names));
}

}  // namespace sardonyx::onnx

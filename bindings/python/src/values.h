#pragma once

// Values to and from Python: a tensor is an array, a sequence a list, a map a dict and an empty optional
// None.

#include <vector>

#include "arrays.h"
#include "sardonyx/signature.h"

namespace sardonyx::python {

/// Converts the inputs of one run, and keeps alive the arrays that they borrow from.
class InputReader {
 public:
  /// The declaration says what a list means, and which dtype plain numbers take. The session checks the rest.
  Value read(nb::handle object, const ValueInfo& declared);

 private:
  Tensor read_tensor(nb::handle object, DType declared);
  Value read_map(nb::handle map, const ValueInfo& declared);
  Value read_sequence(nb::handle items, const ValueInfo& declared);

  std::vector<nb::object> arrays_;
};

nb::object to_python(const Value& value);

}  // namespace sardonyx::python

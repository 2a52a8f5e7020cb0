#pragma once

// Values and times, as short text for people.

#include <string>

#include "sardonyx/value.h"

namespace sardonyx::cli {

std::string format_element(const Tensor& tensor, int64_t index);
/// Such as "float[1,1000]".
std::string format_type(const Tensor& tensor);
/// The type and the first few elements or items, on one line.
std::string format_value(const Value& value);
/// In the unit that suits it, such as "1.25 ms".
std::string format_duration(double seconds);

}  // namespace sardonyx::cli

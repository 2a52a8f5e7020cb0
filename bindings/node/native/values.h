#pragma once

// A tensor crosses as [ONNX element type, dims, elements]; see lib/tensors.js.

#include <napi.h>

#include <string>

#include "sardonyx/signature.h"

namespace sardonyx::node {

/// Borrows a typed array's memory, which stays valid only until JavaScript runs again. Strings are copied.
Tensor read_tensor(Napi::Value parts, const std::string& name);
/// Copies the elements. Throws if the value is not a tensor.
Napi::Value write_tensor(Napi::Env env, const Value& value, const std::string& name);
Napi::Value write_declaration(Napi::Env env, const ValueInfo& declared);

/// An array of what `convert` gives for each item.
template <class Items, class Convert>
Napi::Array make_array(Napi::Env env, const Items& items, const Convert& convert) {
  Napi::Array array = Napi::Array::New(env, items.size());
  uint32_t index = 0;
  for (const auto& item : items) array.Set(index++, convert(item));
  return array;
}

/// Calls `visit` with each item of an array.
template <class Visit>
void for_each(Napi::Value list, const Visit& visit) {
  const auto array = list.As<Napi::Array>();
  for (uint32_t index = 0, count = array.Length(); index < count; ++index) visit(array.Get(index));
}

inline std::string read_string(Napi::Value text) { return text.As<Napi::String>().Utf8Value(); }

}  // namespace sardonyx::node

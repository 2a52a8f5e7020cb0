#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sardonyx/value.h"

namespace sardonyx {

/// An axis as the model declares it: a fixed size, a name, or neither.
struct DeclaredDim {
  std::optional<int64_t> size;
  std::string name;
};

/// A model's input or output, as the model declares it.
struct ValueInfo {
  std::string name;
  std::string type;  ///< In ONNX's spelling, such as "tensor(float)" or "seq(map(int64,tensor(float)))".
  Value::Kind kind = Value::Kind::kTensor;  ///< Of the content, if optional.
  bool optional = false;
  DType dtype = DType::kUndefined;      ///< Of the innermost elements.
  DType key_dtype = DType::kUndefined;  ///< Of the keys of a map, or of a sequence's maps.
  std::optional<std::vector<DeclaredDim>> shape;
};

struct Metadata {
  std::string producer_name;
  std::string graph_name;
  std::string graph_description;
  std::string domain;
  std::string description;
  int64_t version = 0;
  std::map<std::string, std::string> custom;
};

/// What a model says about itself.
struct Signature {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> overridable_initializers;
  Metadata metadata;
};

/// How often a model uses an operator, in all its graphs and functions.
struct OperatorUse {
  std::string domain;
  std::string name;
  int64_t opset = 0;
  int64_t count = 0;
  bool supported = false;
};

}  // namespace sardonyx

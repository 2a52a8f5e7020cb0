#pragma once

// An ONNX model in memory, with the fields that the engine uses. Nothing in it points into the file, but its
// large constants read from there until `detach` has loaded them.

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "ir/constant.h"
#include "sardonyx/signature.h"

namespace sardonyx::onnx {

struct GraphProto;

/// Graphs in graphs, calls in calls and types in types may go this deep, which bounds the recursion on them.
inline constexpr int kDeepestNesting = 100;

struct AttributeProto {
  /// Numbered as in ONNX.
  enum class Kind : uint8_t {
    kUndefined,
    kFloat,
    kInt,
    kString,
    kTensor,
    kGraph,
    kFloats,
    kInts,
    kStrings,
    kType = 13,
  };

  std::string name;
  /// In a function, the attribute of the call that this one stands for.
  std::string reference;
  Kind kind = Kind::kUndefined;
  float number = 0;
  int64_t integer = 0;
  std::string string;
  /// A tensor, with a sparse one made dense. For a list, the bytes of the whole AttributeProto: a tree
  /// ensemble's lists have millions of items, which are decoded once, when the importer asks.
  std::shared_ptr<const Constant> data;
  std::shared_ptr<GraphProto> graph;
  std::shared_ptr<const ValueInfo> type;
};

struct NodeProto {
  std::string name;
  std::string op_type;
  std::string domain;  ///< "ai.onnx" where the file has none.
  std::string overload;
  int64_t opset = 0;  ///< Of its domain, in the model or function that holds it.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeProto> attributes;

  const AttributeProto* attribute(std::string_view attribute_name) const;
  /// The names that it reads: its inputs, and what its graphs capture.
  std::vector<std::string_view> reads() const;
  /// As errors name it: "node 'conv1' (Conv)".
  std::string origin() const;
};

struct Initializer {
  std::string name;
  std::shared_ptr<const Constant> value;
};

struct GraphProto {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<Initializer> initializers;
  std::vector<NodeProto> nodes;
  /// The names that it reads from the graphs around it. `link` fills this.
  std::vector<std::string> captures;
};

struct FunctionProto {
  /// Its inputs and outputs have only names.
  GraphProto body;
  std::vector<AttributeProto> defaults;
};

struct Model {
  /// Domain, name and overload.
  using FunctionId = std::tuple<std::string, std::string, std::string>;

  int64_t ir_version = 0;
  Metadata metadata;
  GraphProto graph;
  std::map<FunctionId, FunctionProto> functions;

  /// Null if the node calls none.
  const FunctionProto* function_of(const NodeProto& node) const;
};

Signature signature_of(const Model& model);
/// Replaces each call of a model-local function by its body, and drops the functions.
void inline_functions(Model& model);
/// Puts the nodes of a graph and its subgraphs in an order that they can run in, and finds their captures.
/// Throws on a cycle, or a name that is defined twice.
void link(GraphProto& graph);
/// A Gradient node names a part of the graph around it. `link` gives it that part as this attribute.
inline constexpr std::string_view kDifferentiatedGraph = "differentiated graph";
/// Loads all that the graph and its subgraphs would still read from the model's files.
void detach(const GraphProto& graph);

}  // namespace sardonyx::onnx

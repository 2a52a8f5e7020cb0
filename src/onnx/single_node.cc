#include "onnx/single_node.h"

#include <protozero/pbf_writer.hpp>

#include "onnx/operators.h"
#include "onnx/scope.h"

namespace sardonyx::onnx {
namespace {

using Kind = AttributeProto::Kind;

AttributeProto to_proto(int64_t value) { return {.kind = Kind::kInt, .integer = value}; }
AttributeProto to_proto(double value) { return {.kind = Kind::kFloat, .number = static_cast<float>(value)}; }
AttributeProto to_proto(const std::string& value) { return {.kind = Kind::kString, .string = value}; }

/// Importers read a list from its bytes in the file.
AttributeProto to_proto(const std::vector<int64_t>& values) {
  constexpr protozero::pbf_tag_type kIntsField = 8;
  std::string bytes;
  protozero::pbf_writer(bytes).add_packed_int64(kIntsField, values.begin(), values.end());
  Tensor encoded = Tensor::of({std::ssize(bytes)}, std::vector<uint8_t>(bytes.begin(), bytes.end()));
  return {.kind = Kind::kInts, .data = std::make_shared<const Constant>(std::move(encoded))};
}

}  // namespace

Vals import_call(Builder& builder, int opset, const GraphBuilder::Call& call, const Vals& inputs,
                 size_t output_count) {
  GraphProto graph;
  NodeProto& node = graph.nodes.emplace_back(
      NodeProto{.op_type = call.op_type, .domain = std::string(kOnnxDomain), .opset = opset});
  if (opset < 1 || opset > newest_opset(kOnnxDomain) || find_importer(node) == nullptr)
    fail(ErrorCode::kNotImplemented, "the operator {} of opset {} is not supported", call.op_type, opset);
  for (const auto& [name, value] : call.attributes) {
    node.attributes.push_back(std::visit([](const auto& held) { return to_proto(held); }, value));
    node.attributes.back().name = name;
  }
  for (size_t i = 0; i < inputs.size(); ++i) node.inputs.push_back(inputs[i] ? text("input {}", i) : "");
  for (size_t i = 0; i < output_count; ++i) {
    node.outputs.push_back(text("{}_{}", call.op_type, builder.graph().var_count() + i));
    graph.outputs.push_back({.name = node.outputs.back()});
  }
  Scope scope(builder);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) scope.define(node.inputs[i], inputs[i]);
  }
  return scope.import(graph);
}

}  // namespace sardonyx::onnx

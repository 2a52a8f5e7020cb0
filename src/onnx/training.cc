#include "onnx/training.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/scalar.h"
#include "ir/op.h"
#include "onnx/import.h"

namespace sardonyx::onnx {
namespace {

using Constants = std::unordered_map<std::string, std::shared_ptr<const Constant>>;

Constants initializers_of(const GraphProto& graph) {
  Constants constants;
  for (const auto& [name, value] : graph.initializers) constants.emplace(name, value);
  return constants;
}

bool is(const NodeProto& node, std::string_view op_type) {
  return node.op_type == op_type && node.domain == kOnnxDomain;
}

/// The inputs of an operator where a constant is a weight.
uint32_t weight_inputs(std::string_view op_type) {
  static const std::unordered_map<std::string_view, uint32_t> table = {
      {"Conv", inputs_at(1, 2)},
      {"ConvTranspose", inputs_at(1, 2)},
      {"FusedConv", inputs_at(1, 2)},
      {"Gemm", inputs_at(0, 1, 2)},
      {"FusedGemm", inputs_at(0, 1, 2)},
      {"MatMul", inputs_at(0, 1)},
      {"FusedMatMul", inputs_at(0, 1)},
      {"Einsum", inputs_at(0, 1, 2)},
      {"Gather", inputs_at(0)},
      {"PRelu", inputs_at(1)},
      {"BatchNormalization", inputs_at(1, 2)},
      {"InstanceNormalization", inputs_at(1, 2)},
      {"GroupNormalization", inputs_at(1, 2)},
      {"LayerNormalization", inputs_at(1, 2)},
      {"RMSNormalization", inputs_at(1)},
      {"SimplifiedLayerNormalization", inputs_at(1)},
      {"SkipLayerNormalization", inputs_at(2, 3, 4)},
      {"EmbedLayerNormalization", inputs_at(2, 3, 4, 5, 6)},
      {"Attention", inputs_at(1, 2)},
      {"BiasGelu", inputs_at(1)},
      {"FastGelu", inputs_at(1)},
      {"RNN", inputs_at(1, 2, 3)},
      {"GRU", inputs_at(1, 2, 3)},
      {"LSTM", inputs_at(1, 2, 3, 7)}};
  const auto found = table.find(op_type);
  return found != table.end() ? found->second : 0;
}

bool rearranges(std::string_view op_type) {
  static const std::unordered_set<std::string_view> table = {"Identity", "Transpose", "Reshape", "Flatten",
                                                             "Squeeze",  "Unsqueeze", "Cast",    "Expand",
                                                             "Slice",    "Split",     "Tile"};
  return table.contains(op_type);
}

/// Whether it holds what attention's masks do, and no trained bias does.
bool is_mask(const Constant& constant) {
  const Tensor& values = constant.tensor();
  for (int64_t i = 0; i < values.size(); ++i) {
    if (load_double(values, i) <= -1e4) return true;
  }
  return false;
}

/// Follows the nodes in order, knowing of each name the initializers that it merely rearranges, and whether a
/// weight has had a part in it.
class WeightFinder {
 public:
  explicit WeightFinder(const GraphProto& graph) : constants_(initializers_of(graph)) {
    for (const auto& [name, value] : constants_) {
      if (is_float(value->dtype()) && bit_width(value->dtype()) >= 16 && !value->shape().empty())
        sources_[name] = {name};
    }
    visit(graph);
  }

  std::set<std::string> weights;

 private:
  void visit(const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      if (node.op_type == "Shape" || node.op_type == "Size" || node.inputs.empty()) continue;
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph != nullptr) visit_body(*attribute.graph);
      }
      if (!passes_on(node)) visit(node);
    }
  }

  /// A body's inputs may have come from weights.
  void visit_body(const GraphProto& body) {
    for (const ValueInfo& input : body.inputs) learned_.insert(input.name);
    visit(body);
  }

  bool passes_on(const NodeProto& node) {
    const auto is_source = [&](const std::string& name) { return sources_.contains(name); };
    const bool joins = node.op_type == "Concat" && std::ranges::all_of(node.inputs, is_source);
    if (!joins && !(rearranges(node.op_type) && is_source(node.inputs[0]))) return false;
    std::set<std::string> joined;
    for (const std::string& input : std::span(node.inputs).first(joins ? node.inputs.size() : 1)) {
      joined.insert(sources_[input].begin(), sources_[input].end());
    }
    for (const std::string& output : node.outputs) sources_[output] = joined;
    return true;
  }

  void visit(const NodeProto& node) {
    const auto any_input_in = [&](const std::unordered_set<std::string>& names) {
      return std::ranges::any_of(node.inputs,
                                 [&](const std::string& input) { return names.contains(input); });
    };
    // What is added to a learned value, scales it or joins it is a bias, a gain or a token.
    const bool adjusts = (node.op_type == "Add" || node.op_type == "Mul" || node.op_type == "Concat") &&
                         any_input_in(learned_);
    const bool is_bias = node.op_type == "Add" && any_input_in(products_);
    bool learned =
        any_input_in(learned_) ||
        std::ranges::any_of(node.attributes, [](const AttributeProto& a) { return a.graph != nullptr; });
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const auto found = sources_.find(node.inputs[i]);
      if (found == sources_.end()) continue;
      for (const std::string& name : found->second) {
        const Constant& value = *constants_.at(name);
        const bool by_place = i < 32 && ((weight_inputs(node.op_type) >> i) & 1) != 0;
        if (!by_place && !(adjusts && (value.size() > 1 || is_bias) && !is_mask(value))) continue;
        weights.insert(name);
        learned = true;
      }
    }
    if (learned) learned_.insert(node.outputs.begin(), node.outputs.end());
    if (node.op_type == "MatMul") products_.insert(node.outputs.begin(), node.outputs.end());
  }

  Constants constants_;
  std::unordered_map<std::string, std::set<std::string>> sources_;
  std::unordered_set<std::string> learned_;
  std::unordered_set<std::string> products_;
};

}  // namespace

void untie_initializers(GraphProto& graph) {
  const Constants constants = initializers_of(graph);
  std::erase_if(graph.nodes, [&](const NodeProto& node) {
    const auto source = is(node, "Identity") && node.inputs.size() == 1 && node.outputs.size() == 1
                            ? constants.find(node.inputs[0])
                            : constants.end();
    if (source != constants.end()) graph.initializers.push_back({node.outputs[0], source->second});
    return source != constants.end();
  });
}

std::set<std::string> find_weights(const GraphProto& graph) { return WeightFinder(graph).weights; }

void set_inference_mode(GraphProto& graph) {
  for (NodeProto& node : graph.nodes) {
    if (is(node, "Dropout")) node.inputs.resize(std::min<size_t>(node.inputs.size(), 2));
    if (!is(node, "BatchNormalization")) continue;
    node.outputs.resize(1);
    std::erase_if(node.attributes,
                  [](const AttributeProto& attribute) { return attribute.name == "training_mode"; });
  }
}

std::map<std::string, std::string> set_training_mode(GraphProto& graph,
                                                     const std::set<std::string>& trained) {
  // No model has such names: ONNX's are text.
  const std::string on("\0on", 3);
  const std::string next("\0next", 5);
  const Constants constants = initializers_of(graph);
  const auto add = [&](const std::string& name, DType dtype, double value) {
    Tensor scalar(dtype, {});
    store_double(dtype, scalar.data(), 0, value);
    graph.initializers.push_back({name, std::make_shared<const Constant>(std::move(scalar))});
  };
  add(on, DType::kBool, 1);

  set_inference_mode(graph);
  std::map<std::string, std::string> statistics;
  for (NodeProto& node : graph.nodes) {
    if (is(node, "Dropout") && !node.outputs.empty()) {
      node.inputs.resize(3);
      node.inputs[2] = on;
      if (const AttributeProto* ratio = node.attribute("ratio")) {  // as it was given before opset 12
        node.inputs[1] = node.outputs[0] + on;
        add(node.inputs[1], DType::kFloat32, ratio->number);
      }
    } else if (is(node, "BatchNormalization") && node.inputs.size() == 5 &&
               trained.contains(node.inputs[1]) && constants.contains(node.inputs[3]) &&
               constants.contains(node.inputs[4])) {
      node.opset = std::max<int64_t>(node.opset, 14);
      node.attributes.push_back({.name = "training_mode", .kind = AttributeProto::Kind::kInt, .integer = 1});
      for (const size_t input : {3, 4}) {
        node.outputs.push_back(statistics[node.inputs[input]] =
                                   node.outputs[0] + next + std::to_string(input));
      }
    }
  }
  return statistics;
}

}  // namespace sardonyx::onnx

#include "onnx/operators.h"

#include <cstdlib>
#include <map>
#include <set>
#include <unordered_map>

#include "onnx/families.h"

namespace sardonyx::onnx {
namespace {

using Index = std::map<std::string_view, std::unordered_map<std::string_view, const Importer*>>;

Index make_index() {
  Index index;
  for (const Family& family : all_families()) {
    for (const Importer& importer : family.importers) {
      if (index[family.domain].emplace(importer.name, &importer).second) continue;
      fail(ErrorCode::kInternal, "internal error: {} has two importers", importer.name);
    }
  }
  return index;
}

void check_opset(const std::string& domain, int64_t opset) {
  if (opset < 1) fail(ErrorCode::kInvalidModel, "there is no opset {} of {}", opset, domain);
  const int64_t newest = newest_opset(domain).value_or(opset);
  if (opset <= newest) return;
  const std::string problem =
      text("the model uses opset {} of {}, but the newest supported opset is {}", opset, domain, newest);
  const char* released_only = std::getenv("ALLOW_RELEASED_ONNX_OPSET_ONLY");
  if (released_only == nullptr || std::string_view(released_only) != "0") {
    fail(ErrorCode::kNotImplemented, "{}; set ALLOW_RELEASED_ONNX_OPSET_ONLY=0 to run it anyway", problem);
  }
  warn(text("{}; its operators are taken to mean what they do there", problem));
}

}  // namespace

const Importer* find_importer(const NodeProto& node) {
  static const Index index = make_index();
  const auto domain = index.find(node.domain);
  if (domain == index.end()) return nullptr;
  const auto importer = domain->second.find(node.op_type);
  return importer != domain->second.end() ? importer->second : nullptr;
}

std::optional<int64_t> newest_opset(std::string_view domain) {
  if (domain == kOnnxDomain) return 29;
  if (domain == kMlDomain) return 5;
  if (domain == kPreviewDomain || domain == kTrainingDomain) return 1;
  return std::nullopt;
}

std::vector<OperatorUse> list_operators(const Model& model) {
  std::map<std::tuple<std::string_view, std::string_view, int64_t>, OperatorUse> uses;
  std::set<const FunctionProto*> called;
  std::vector<const GraphProto*> pending = {&model.graph};
  const auto visit_graphs = [&](const std::vector<AttributeProto>& attributes) {
    for (const AttributeProto& attribute : attributes) {
      if (attribute.graph != nullptr) pending.push_back(attribute.graph.get());
    }
  };
  while (!pending.empty()) {
    const GraphProto* graph = pending.back();
    pending.pop_back();
    for (const NodeProto& node : graph->nodes) {
      const FunctionProto* function = model.function_of(node);
      OperatorUse& use = uses[{node.domain, node.op_type, node.opset}];
      if (use.count == 0) use = {node.domain, node.op_type, node.opset, 0, true};
      ++use.count;
      use.supported &= function != nullptr || find_importer(node) != nullptr;
      visit_graphs(node.attributes);
      if (function == nullptr || !called.insert(function).second) continue;
      pending.push_back(&function->body);
      visit_graphs(function->defaults);
    }
  }
  std::vector<OperatorUse> list;
  list.reserve(uses.size());
  for (auto& entry : uses) list.push_back(std::move(entry.second));
  return list;
}

void check_operators(const Model& model) {
  std::set<std::pair<std::string, int64_t>> opsets;
  std::string unsupported;
  for (const OperatorUse& use : list_operators(model)) {
    if (opsets.emplace(use.domain, use.opset).second) check_opset(use.domain, use.opset);
    if (use.supported) continue;
    unsupported += text("{}{} (domain {}, opset {}, {} node{})", unsupported.empty() ? "" : ", ", use.name,
                        use.domain, use.opset, use.count, use.count == 1 ? "" : "s");
  }
  if (!unsupported.empty()) {
    fail(ErrorCode::kNotImplemented, "the model uses unsupported operators: {}", unsupported);
  }
}

}  // namespace sardonyx::onnx

#include "ir/printer.h"

#include "base/check.h"
#include "base/scalar.h"

namespace sardonyx {
namespace {

using Remark = FunctionRef<std::string(const Node&)>;

std::string mention(const Var* var) {
  if (var == nullptr) return "_";
  if (var->constant == nullptr) return text("%{}", var->id());
  if (var->contents && var->contents->size() <= 8) return to_string(*var->contents);
  if (var->constant->size() == 1 && is_float(var->type.dtype)) {
    return text("{:g}", load_double(var->constant->tensor(), 0));
  }
  return text("const {}", var->type);
}

std::string declare(const Var* var) { return text("%{}: {}", var->id(), var->type); }

std::string list(std::span<Var* const> vars, std::string (*spell)(const Var*)) {
  std::string items;
  for (const Var* var : vars) items += (items.empty() ? "" : ", ") + spell(var);
  return items;
}

void print(const Graph& graph, const std::string& indent, Remark remark, std::string& out) {
  out += text("{}graph({}) {{\n", indent, list(graph.inputs(), declare));
  for (const Node* node : graph.nodes()) {
    out += text("{}  {} = {}({})", indent, list(node->outputs(), declare), node->op,
                list(node->inputs(), mention));
    if (!node->epilogue.empty()) out += text(" then {}", node->epilogue);
    if (const std::string note = remark(*node); !note.empty()) out += "  # " + note;
    out += "\n";
    for (const auto& body : node->bodies) print(*body, indent + "    ", remark, out);
  }
  out += text("{0}  return {1}\n{0}}}\n", indent, list(graph.outputs(), mention));
}

}  // namespace

std::string to_string(const Graph& graph, Remark remark) {
  std::string out;
  print(graph, "", remark, out);
  return out;
}

std::string to_string(const Graph& graph) {
  return to_string(graph, [](const Node&) { return std::string(); });
}

}  // namespace sardonyx

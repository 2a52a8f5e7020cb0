#include <algorithm>

#include "base/check.h"
#include "commands.h"

namespace sardonyx::cli {
namespace {

std::string format_shape(const ValueInfo& value) {
  if (!value.shape) return "";
  std::string sizes;
  for (const DeclaredDim& dim : *value.shape) {
    if (!sizes.empty()) sizes += ", ";
    sizes += dim.size ? std::to_string(*dim.size) : dim.name.empty() ? "?" : dim.name;
  }
  return " [" + sizes + "]";
}

void print_values(const char* title, const std::vector<ValueInfo>& values) {
  if (values.empty()) return;
  size_t width = 0;
  for (const ValueInfo& value : values) width = std::max(width, value.name.size());
  fmt::print("{}\n", title);
  for (const ValueInfo& value : values)
    fmt::print("  {:{}}  {}{}\n", value.name, width, value.type, format_shape(value));
}

void print_metadata(const Metadata& metadata) {
  if (!metadata.producer_name.empty()) fmt::print("producer: {}\n", metadata.producer_name);
  if (!metadata.custom.empty()) fmt::print("metadata\n");
  for (const auto& [key, value] : metadata.custom) {
    // Some models keep a whole vocabulary here.
    constexpr size_t kLongest = 80;
    const bool is_short = value.size() <= kLongest && value.find('\n') == std::string::npos;
    fmt::print("  {}: {}\n", key, is_short ? value : text("({} bytes)", value.size()));
  }
}

/// Prints those whose `supported` is as given, and returns whether there were any.
bool print_operators(const char* title, const std::vector<OperatorUse>& operators, bool supported) {
  if (std::ranges::count(operators, supported, &OperatorUse::supported) == 0) return false;
  fmt::print("{}\n", title);
  for (const OperatorUse& use : operators) {
    if (use.supported != supported) continue;
    fmt::print("  {:5} {} ({} {})\n", use.count, use.name, use.domain.empty() ? "ai.onnx" : use.domain,
               use.opset);
  }
  return true;
}

}  // namespace

int execute(const InspectCommand& command, const SessionOptions& options) {
  ModelSummary summary = inspect(command.model);
  print_metadata(summary.signature.metadata);
  print_values("inputs", summary.signature.inputs);
  print_values("inputs with a default", summary.signature.overridable_initializers);
  print_values("outputs", summary.signature.outputs);
  std::ranges::sort(summary.operators, {},
                    [](const OperatorUse& use) { return std::pair(-use.count, use.name); });
  print_operators("operators", summary.operators, true);
  if (print_operators("unsupported operators", summary.operators, false)) return 1;
  if (command.graph) fmt::print("optimized graph\n{}", Session(command.model, options).describe());
  return 0;
}

}  // namespace sardonyx::cli

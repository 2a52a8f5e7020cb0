#pragma once

// An ONNX operator is a row in its family's table, with a function that builds it from primitives:
//
//   {"Softsign", [](Import& n) { return n.input(0) / (1 + abs(n.input(0))); }},
//
// The function handles every opset, and may assume that each tensor input has a known rank. Where a rank, or
// an input that it reads with `constant`, is known only during a run, it is called then: see scope.h.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/check.h"
#include "base/function_ref.h"
#include "ir/builder.h"
#include "sardonyx/signature.h"

namespace sardonyx::onnx {

class Scope;
struct GraphProto;
struct NodeProto;

/// One ONNX node that is being imported. Errors get the node's name put in front by the caller.
class Import {
 public:
  Import(Scope& scope, const NodeProto& node) : scope_(scope), node_(node) {}

  Builder& builder() const;
  std::string_view op_type() const;
  /// The version of the node's own domain.
  int opset() const;

  size_t input_count() const;
  bool has_input(size_t index) const;
  /// Throws if it is absent.
  Val input(size_t index) const;
  Val optional_input(size_t index) const { return has_input(index) ? input(index) : Val(); }
  /// Absent ones included.
  Vals inputs() const;
  size_t output_count() const;
  bool wants_output(size_t index) const;

  /// The elements of an input. If they are not constant, the node is compiled anew for each value that they
  /// take, so use this only for inputs that are attributes in all but name, such as axes.
  const Tensor& constant(size_t index) const;
  Shape constant_ints(size_t index) const;
  /// Of an input with one element.
  double constant_number(size_t index) const;

  // Attributes. One with no default is required, and one of another type is an error.
  bool has(std::string_view name) const;
  int64_t int_attr(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return int_attr(name, fallback) != 0; }
  float float_attr(std::string_view name, std::optional<float> fallback = {}) const;
  std::string string_attr(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  DType dtype_attr(std::string_view name, std::optional<DType> fallback = {}) const;
  /// In [0, rank).
  int axis_attr(std::string_view name, int rank, std::optional<int64_t> fallback = {}) const {
    return normalize_axis(int_attr(name, fallback), rank);
  }
  /// A list that is absent is empty, and a tensor null.
  Shape ints_attr(std::string_view name) const;
  std::vector<float> floats_attr(std::string_view name) const;
  std::vector<std::string> strings_attr(std::string_view name) const;
  std::shared_ptr<const Constant> tensor_attr(std::string_view name) const;
  /// Visits a list of strings without copying them.
  void each_string(std::string_view name, FunctionRef<void(std::string_view)> visit) const;
  const GraphProto& graph_attr(std::string_view name) const;
  const ValueInfo& type_attr(std::string_view name) const;

  /// For the operators that hold graphs.
  Scope& scope() const { return scope_; }
  const NodeProto& proto() const { return node_; }

 private:
  Scope& scope_;
  const NodeProto& node_;
};

/// How one operator is built. An output that is not wanted may be absent, or off the end.
struct Importer {
  Importer(std::string_view op_type, Val (*build)(Import&)) : name(op_type), build_one(build) {}
  Importer(std::string_view op_type, Vals (*build)(Import&)) : name(op_type), build_all(build) {}

  /// For an operator that also takes tensors of unknown rank, such as Identity.
  Importer for_any_rank() const {
    Importer importer = *this;
    importer.any_rank = true;
    return importer;
  }

  std::string_view name;
  Val (*build_one)(Import&) = nullptr;
  Vals (*build_all)(Import&) = nullptr;
  bool any_rank = false;
};

inline constexpr std::string_view kOnnxDomain = "ai.onnx";
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr std::string_view kPreviewDomain = "ai.onnx.preview";
inline constexpr std::string_view kTrainingDomain = "ai.onnx.preview.training";
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

/// The operators of one file in ops/.
struct Family {
  std::string_view domain;
  std::vector<Importer> importers;
};

}  // namespace sardonyx::onnx

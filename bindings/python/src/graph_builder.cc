#include "graph_builder.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "sardonyx/graph_builder.h"

namespace sardonyx::python {
namespace {

using namespace nb::literals;
using Id = GraphBuilder::Id;
using Attributes = std::map<std::string, GraphBuilder::Attribute>;
using DenseArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

Tensor view_dense(const DenseArray& array) {
  const DType dtype = array.dtype() == nb::dtype<float>()     ? DType::kFloat32
                      : array.dtype() == nb::dtype<int64_t>() ? DType::kInt64
                      : array.dtype() == nb::dtype<int32_t>() ? DType::kInt32
                      : array.dtype() == nb::dtype<bool>()    ? DType::kBool
                                                              : DType::kUndefined;
  if (dtype == DType::kUndefined) throw nb::type_error("expected elements of float32, int64, int32 or bool");
  return {dtype, Shape(std::span(array.shape_ptr(), array.ndim())), const_cast<void*>(array.data())};
}

nb::list run_graph(const CompiledGraph& graph, const std::vector<DenseArray>& arrays) {
  std::vector<Value> values;
  values.reserve(arrays.size());
  for (const DenseArray& array : arrays) values.emplace_back(view_dense(array));
  {
    const nb::gil_scoped_release unlocked;
    values = graph.run(values);
  }
  nb::list results;
  for (const Value& value : values) results.append(to_array(value.tensor()));
  return results;
}

Id add_input(GraphBuilder& builder, uint8_t dtype,
             const std::vector<std::variant<int64_t, std::string>>& shape) {
  std::vector<DeclaredDim> dims;
  for (const auto& dim : shape) {
    const auto* size = std::get_if<int64_t>(&dim);
    dims.push_back(size != nullptr ? DeclaredDim{*size} : DeclaredDim{.name = std::get<std::string>(dim)});
  }
  return builder.input(static_cast<DType>(dtype), dims);
}

nb::list shape_of(const GraphBuilder& builder, Id value) {
  nb::list sizes;
  for (const DeclaredDim& dim : builder.shape(value))
    sizes.append(dim.size ? nb::cast(*dim.size) : nb::none());
  return sizes;
}

CompiledGraph compile(const GraphBuilder& builder, const std::vector<std::pair<Id, bool>>& wanted,
                      int threads) {
  std::vector<GraphBuilder::Output> outputs;
  outputs.reserve(wanted.size());
  for (const auto& [value, any_layout] : wanted) outputs.push_back({value, any_layout});
  const nb::gil_scoped_release unlocked;
  return builder.compile(outputs, {.threads = threads});
}

std::vector<std::vector<int64_t>> permutations_of(const CompiledGraph& graph) {
  std::vector<std::vector<int64_t>> lists;
  for (const Shape& axes : graph.permutations()) lists.emplace_back(axes.begin(), axes.end());
  return lists;
}

}  // namespace

void bind_graph_builder(nb::module_& module) {
  nb::class_<CompiledGraph>(module, "CompiledGraph")
      .def("run", &run_graph, "inputs"_a.noconvert())
      .def("permutations", &permutations_of)
      .def("describe", [](const CompiledGraph& self) { return to_text(self.describe()); });
  nb::class_<GraphBuilder>(module, "GraphBuilder")
      .def(nb::init<int>())
      .def("input", &add_input)
      .def("constant",
           [](GraphBuilder& self, const DenseArray& array) { return self.constant(view_dense(array)); })
      .def("add",
           [](GraphBuilder& self, std::string op_type, std::vector<Id> inputs, Attributes attributes,
              size_t count) {
             return self.add({std::move(op_type), std::move(inputs), std::move(attributes)}, count);
           })
      .def("gradients",
           [](GraphBuilder& self, std::string op_type, std::vector<Id> inputs, Attributes attributes,
              Id seed) {
             return self.gradients({std::move(op_type), std::move(inputs), std::move(attributes)}, seed);
           })
      .def("dtype", [](const GraphBuilder& self, Id value) { return static_cast<int>(self.dtype(value)); })
      .def("shape", &shape_of)
      .def("compile", &compile);
}

}  // namespace sardonyx::python

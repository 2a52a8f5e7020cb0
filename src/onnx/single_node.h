#pragma once

#include "ir/builder.h"
#include "sardonyx/graph_builder.h"

namespace sardonyx::onnx {

/// Imports a node that comes from no file. `inputs` stand for those of the call.
Vals import_call(Builder& builder, int opset, const GraphBuilder::Call& call, const Vals& inputs,
                 size_t output_count);

}  // namespace sardonyx::onnx

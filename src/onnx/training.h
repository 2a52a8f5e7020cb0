#pragma once

// What training needs to know of ONNX's operators: which initializers are weights, and which nodes have a
// mode.

#include <map>
#include <set>
#include <string>

#include "onnx/model.h"

namespace sardonyx::onnx {

/// PyTorch's exporter stores equal parameters once, such as the biases of a new model, and names the others
/// with Identity nodes. This makes each an initializer again, so that they can be trained apart.
void untie_initializers(GraphProto& graph);

/// The float initializers that act as weights, judged by the operators that read them: not running
/// statistics, scalars, masks, or the constants that normalize an input.
std::set<std::string> find_weights(const GraphProto& graph);

/// Turns dropout off, and has batch normalization use its running statistics.
void set_inference_mode(GraphProto& graph);

/// Turns dropout on, and has batch normalization use the batch's statistics where its scale is among
/// `trained`. Returns the name of each running statistic that then changes, with that of its next value.
std::map<std::string, std::string> set_training_mode(GraphProto& graph, const std::set<std::string>& trained);

}  // namespace sardonyx::onnx

#pragma once

// The GPU's own passes. Those that add its primitives leave shape arithmetic alone, which the host evaluates.

#include <vector>

#include "cuda/engine.h"
#include "ir/graph.h"

namespace sardonyx::cuda {

/// Runs all of them, in order.
void lower(Graph& graph, const Engine& engine, bool optimize);

/// Tells the nodes that will run on the GPU from the rest, for the graph as it is now.
class Placement {
 public:
  explicit Placement(const Graph& graph);
  bool is_shape_arithmetic(const Node& node) const;
  bool on_gpu(const Node& node) const;

 private:
  std::vector<bool> shape_arithmetic_;
};

/// Whether the node's matrices will be halves.
bool runs_on_halves(const Node& node, const Options& options);

/// Makes each convolution a PackedConv, lays constant matrices out for the tensor cores, and moves biases and
/// scales into elementwise nodes, to become epilogues.
void pack_weights(Graph& graph, const Options& options);

/// Moves projections ahead of transposes that only reorder their rows. Returns whether there were any.
bool project_before_transposing(Graph& graph);

/// Joins the projections that attention's q, k and v make of one tensor into one product.
void join_projections(Graph& graph);

/// Makes each Attention a FusedAttention or, where there is no kernel for that, spells it out.
void lower_attention(Graph& graph, const Engine& engine);

/// For fast precision, on a fused graph: keeps activations and weights in memory as float16.
void narrow_storage(Graph& graph);

}  // namespace sardonyx::cuda

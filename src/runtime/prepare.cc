// The second half of compiling a schedule: kernels and weights.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "runtime/schedule.h"
#include "runtime/transfer.h"

namespace sardonyx {
namespace {

using ConstantSet = std::unordered_set<std::shared_ptr<const Constant>>;

/// Adds to `on_host` the constants that the entry reads from host memory.
void prepare_entry(Stage& stage, Stage::Entry& entry, const Target& target, WeightLoader& weights,
                   ConstantSet& on_host) {
  const Node& node = *entry.node;
  const std::vector<const Facts*> inputs(node.inputs().begin(), node.inputs().end());
  const Backend& backend = *target.backends[stage.backend];
  Preparation preparation(node, inputs, target, weights);
  try {
    if (!entry.at_bind) entry.kernel = backend.prepare(preparation);
  } catch (...) {
    rethrow_from(node);
  }

  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool read = inputs[i] != nullptr && !preparation.consumed(i) && !node.op.def().reads_only_shapes;
    const bool addressed = read && !entry.at_bind && (stage.dynamic || !node.op.def().shapes_output(i));
    entry.addressed.push_back(addressed);
    if (addressed) stage.locals[entry.inputs[i]].addressed = true;
    if (read && inputs[i]->constant != nullptr && (!addressed || backend.device().is_host())) {
      on_host.insert(inputs[i]->constant);
    }
  }
}

void upload_constants(Schedule& schedule, const Target& target, size_t backend_index) {
  const Backend& backend = *target.backends[backend_index];
  const std::unique_ptr<Queue> queue = backend.make_queue();
  std::unordered_map<const Constant*, Tensor> uploaded;
  std::vector<std::byte> staging;
  for (Stage& stage : schedule.stages) {
    for (Stage::Local& local : stage.locals) {
      const Constant* constant = local.var->constant.get();
      if (stage.backend != backend_index || constant == nullptr || !local.addressed) continue;
      Tensor& copy = uploaded[constant];
      if (!copy) {
        staging.resize(std::max(staging.size(), constant->byte_size()));
        constant->read(0, constant->size(), staging.data());
        copy =
            move_to(Tensor(constant->dtype(), constant->shape(), staging.data()), backend.device(), *queue);
        queue->finish();
      }
      local.constant = copy;
    }
  }
}

/// The elements if they are still needed on the host, else only the type. Neither holds on to a file.
std::shared_ptr<const Constant> detached(const std::shared_ptr<const Constant>& constant, bool needed) {
  if (needed || constant->size() <= kMostContents)
    return std::make_shared<const Constant>(constant->tensor());
  return std::make_shared<const Constant>(constant->dtype(), constant->shape(), [](size_t, size_t, void*) {
    fail(ErrorCode::kInternal, "internal error: a constant was read after its kernel had consumed it");
  });
}

void detach_constants(Graph& graph, const ConstantSet& on_host) {
  std::vector<bool> done(graph.var_count());
  const auto detach = [&](std::span<Var* const> vars) {
    for (Var* var : vars) {
      if (var == nullptr || var->constant == nullptr || done[var->id()]) continue;
      var->constant = detached(var->constant, on_host.contains(var->constant));
      done[var->id()] = true;
    }
  };
  for (const Node* node : graph.nodes()) detach(node->inputs());
  detach(graph.outputs());
}

}  // namespace

void prepare(Schedule& schedule, Graph& graph, const Target& target) {
  WeightLoader weights;
  ConstantSet on_host;
  for (Stage& stage : schedule.stages) {
    for (Stage::Entry& entry : stage.entries) prepare_entry(stage, entry, target, weights, on_host);
  }
  for (const Var* output : graph.outputs()) {
    if (output->constant != nullptr) on_host.insert(output->constant);
  }
  for (const auto& constant : on_host) weights.load(constant);
  Team team(target.threads);
  weights.run(team);

  for (size_t backend = 0; backend + 1 < target.backends.size(); ++backend)
    upload_constants(schedule, target, backend);
  detach_constants(graph, on_host);
  for (Stage& stage : schedule.stages) {
    for (Stage::Local& local : stage.locals) {
      const Constant* constant = local.var->constant.get();
      if (constant == nullptr) continue;
      local.operand = Operand::of(local.var->type);
      if (constant->in_memory()) local.operand.value = &constant->tensor();
      if (local.addressed && !local.constant) local.constant = constant->tensor();
    }
  }
}

}  // namespace sardonyx

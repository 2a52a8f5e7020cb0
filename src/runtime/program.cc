#include "runtime/program.h"

#include <mutex>
#include <unordered_map>

#include "base/fork_safe_mutex.h"
#include "ir/printer.h"
#include "ops/batch_norm.h"
#include "passes/grow_caches.h"
#include "passes/passes.h"
#include "runtime/context.h"

namespace sardonyx {

class Program::Impl {
 public:
  Impl(std::shared_ptr<Graph> source, Target wanted, bool for_streams)
      : graph(std::move(source)), target(std::move(wanted)) {
    graph->prune();
    spell_out_batch_norms(*graph);
    if (target.optimize) simplify(*graph);
    if (for_streams && target.optimize && target.backends.size() == 1) caches = grow_caches(*graph);
    target.backends.front()->lower(*graph, target.optimize);
    graph->prune();
    schedule = make_schedule(*graph, target);
    prepare(schedule, *graph, target);
  }

  /// Moves from the inputs unless they are const.
  template <class Input>
  void run(Run& run, std::span<Input> inputs, std::span<Value> outputs, std::span<const Value> buffers = {},
           std::span<const Destination> destinations = {}) const {
    ensure(inputs.size() + caches.size() == graph->inputs().size() &&
               outputs.size() + caches.size() == schedule.results.size() + buffers.size(),
           "a program is given all its inputs and outputs");
    std::unique_ptr<Context> context = borrow_context();
    for (size_t i = 0; i < inputs.size(); ++i) context->input(i) = std::move(inputs[i]);
    for (size_t i = 0; i < caches.size(); ++i) {
      context->input(inputs.size() + i) =
          buffers.empty() || buffers[i].is_none() ? context->input(caches[i].input) : buffers[i];
    }
    try {
      context->run(run, outputs, destinations);
    } catch (...) {
      return_context(std::move(context));
      throw;
    }
    return_context(std::move(context));
  }

  std::shared_ptr<Graph> graph;
  Target target;
  Schedule schedule;
  std::vector<GrowingCache> caches;

 private:
  std::unique_ptr<Context> borrow_context() const {
    {
      const std::lock_guard lock(mutex_);
      if (!idle_.empty()) {
        std::unique_ptr<Context> context = std::move(idle_.back());
        idle_.pop_back();
        return context;
      }
    }
    return std::make_unique<Context>(schedule, target);
  }

  void return_context(std::unique_ptr<Context> context) const {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(context));
  }

  mutable ForkSafeMutex mutex_;
  mutable std::vector<std::unique_ptr<Context>> idle_;
};

Program::Program(std::shared_ptr<Graph> graph, Target target, bool for_streams)
    : impl_(std::make_unique<const Impl>(std::move(graph), std::move(target), for_streams)) {}

Program::~Program() = default;

void Program::run(Run& run, std::span<const Value> inputs, std::span<Value> outputs) const {
  impl_->run(run, inputs, outputs);
}

void Program::run_consuming(Run& run, std::span<Value> inputs, std::span<Value> outputs) const {
  impl_->run(run, inputs, outputs);
}

std::span<const GrowingCache> Program::caches() const { return impl_->caches; }

void Program::run_buffered(Run& run, std::span<const Value> inputs, std::span<const Value> buffers,
                           std::span<Value> outputs, std::span<const Destination> destinations) const {
  impl_->run(run, inputs, outputs, buffers, destinations);
}

const Graph& Program::graph() const { return *impl_->graph; }

std::string Program::describe() const {
  std::unordered_map<const Node*, std::string> places;
  const std::vector<Stage>& stages = impl_->schedule.stages;
  for (size_t index = 0; index < stages.size(); ++index) {
    for (const Stage::Entry& entry : stages[index].entries) {
      std::string& place = places[entry.node];
      place = entry.at_bind ? "at bind" : impl_->target.backends[stages[index].backend]->name();
      if (stages.size() > 1) place += text(", stage {}", index);
    }
  }
  return to_string(graph(), [&](const Node& node) {
    const auto place = places.find(&node);
    return place != places.end() ? place->second : "";
  });
}

}  // namespace sardonyx

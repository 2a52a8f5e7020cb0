#include "runtime/schedule.h"

#include <algorithm>
#include <new>

namespace sardonyx {
namespace {

constexpr size_t kNowhere = SIZE_MAX;

bool is_small(const Var& var) { return var.type.known_size().value_or(INT64_MAX) <= kMostContents; }

/// A value from outside a stage joins its plan's key, which only small integers are worth.
bool may_join_key(const Var& var) {
  return is_small(var) && (var.constant != nullptr || is_integer(var.type.dtype) || var.contents);
}

/// For each Var, whether some shape depends on its elements.
std::vector<bool> find_shape_values(const Graph& graph) {
  const std::vector<Node*> nodes = graph.nodes();
  std::vector<bool> wanted(graph.var_count());
  for (size_t position = nodes.size(); position-- > 0;) {
    const Node& node = *nodes[position];
    const OpDef& def = node.op.def();
    if (def.dynamic || def.reads_only_shapes) continue;
    const bool result_wanted =
        std::ranges::any_of(node.outputs(), [&](const Var* var) { return wanted[var->id()]; });
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.input(i) != nullptr && (result_wanted || def.shapes_output(i)))
        wanted[node.input(i)->id()] = true;
    }
  }
  return wanted;
}

class Scheduler {
 public:
  Scheduler(const Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        nodes_(graph.nodes()),
        shape_values_(find_shape_values(graph)),
        places_(graph.var_count()) {}

  Schedule run() && {
    for (const Var* input : graph_.inputs()) place(input).reg = schedule_.register_count++;
    for (const Node* node : nodes_) add(*node);
    for (const Var* output : graph_.outputs()) {
      schedule_.results.push_back({output, output->constant != nullptr ? 0 : register_of(output)});
    }
    mark_last_uses();
    return std::move(schedule_);
  }

 private:
  struct Place {
    size_t defined_in = kNowhere;  // a stage, unless it is an input or a constant
    int defined_as = 0;            // its local there
    bool at_bind = false;
    size_t seen_in = kNowhere;  // the last stage that has a local for it
    int local = 0;
    size_t port = 0;  // among that stage's inputs
    size_t reg = kNowhere;
  };

  Place& place(const Var* var) { return places_[var->id()]; }
  Stage& stage() { return schedule_.stages.back(); }
  bool is_open() const { return !schedule_.stages.empty() && !schedule_.stages.back().dynamic; }
  bool defined_here(const Var* var) {
    return is_open() && place(var).defined_in == schedule_.stages.size() - 1;
  }
  bool computed_here(const Var* var) { return var != nullptr && defined_here(var) && !place(var).at_bind; }

  bool is_shape_arithmetic(const Node& node) {
    const OpDef& def = node.op.def();
    if (def.reads_only_shapes) return true;
    if (def.dynamic || def.random || (!node.output()->contents && !shape_values_[node.output()->id()]))
      return false;
    return std::ranges::all_of(node.inputs(), [&](const Var* var) {
      if (var == nullptr) return true;
      if (defined_here(var)) return place(var).at_bind;
      return may_join_key(*var);
    });
  }

  size_t backend_for(const Node& node) const {
    const size_t host = target_.backends.size() - 1;
    if (node.op.def().dynamic) return host;
    size_t backend = 0;
    while (backend < host && !target_.backends[backend]->supports(node)) ++backend;
    return backend;
  }

  void open_stage(bool dynamic) {
    schedule_.stages.push_back({.backend = target_.backends.size() - 1, .dynamic = dynamic});
    has_steps_ = false;
  }

  void add(const Node& node) {
    const OpDef& def = node.op.def();
    const bool at_bind = is_shape_arithmetic(node);
    bool cut = def.dynamic || !is_open();
    for (size_t i = 0; i < node.inputs().size(); ++i)
      cut |= def.shapes_output(i) && computed_here(node.input(i));
    if (cut) open_stage(def.dynamic);
    if (!at_bind) {
      const size_t backend = backend_for(node);
      if (has_steps_ && backend != stage().backend) open_stage(false);
      stage().backend = backend;
      has_steps_ = true;
    }

    Stage::Entry entry{.node = &node, .at_bind = at_bind};
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const bool keyed = !def.dynamic && (def.shapes_output(i) || (at_bind && !def.reads_only_shapes));
      entry.inputs.push_back(node.input(i) != nullptr ? read(node.input(i), keyed) : Stage::kAbsent);
    }
    entry.first_output = static_cast<int>(stage().locals.size());
    for (const Var* output : node.outputs()) {
      Place& defined = place(output);
      defined.defined_as = add_local(output);
      defined.defined_in = defined.seen_in;
      defined.at_bind = at_bind;
    }
    stage().entries.push_back(std::move(entry));
  }

  int add_local(const Var* var) {
    place(var).seen_in = schedule_.stages.size() - 1;
    place(var).local = static_cast<int>(stage().locals.size());
    stage().locals.push_back({.var = var});
    return place(var).local;
  }

  int read(const Var* var, bool keyed) {
    const bool is_port = var->constant == nullptr && !defined_here(var);
    if (place(var).seen_in != schedule_.stages.size() - 1) {
      add_local(var);
      place(var).port = stage().inputs.size();
      if (is_port) stage().inputs.push_back({.local = place(var).local, .reg = register_of(var)});
    }
    if (is_port) stage().inputs[place(var).port].keyed |= keyed;
    return place(var).local;
  }

  /// The first call makes the Var an output of the stage that defines it.
  size_t register_of(const Var* var) {
    Place& defined = place(var);
    if (defined.reg == kNowhere) {
      ensure(defined.defined_in != kNowhere, "a value is defined before it is used");
      defined.reg = schedule_.register_count++;
      schedule_.stages[defined.defined_in].outputs.push_back(
          {.local = defined.defined_as, .reg = defined.reg});
    }
    return defined.reg;
  }

  void mark_last_uses() {
    std::vector<bool> needed(schedule_.register_count);
    for (const Schedule::Result& result : schedule_.results) {
      if (result.var->constant == nullptr) needed[result.reg] = true;
    }
    for (size_t index = schedule_.stages.size(); index-- > 0;) {
      for (Stage::Port& port : schedule_.stages[index].inputs) {
        port.last_use = !needed[port.reg];
        needed[port.reg] = true;
      }
    }
  }

  const Graph& graph_;
  const Target& target_;
  std::vector<Node*> nodes_;
  std::vector<bool> shape_values_;
  std::vector<Place> places_;
  Schedule schedule_;
  bool has_steps_ = false;
};

}  // namespace

std::vector<bool> find_shape_arithmetic(const Graph& graph) {
  const std::vector<bool> shape_values = find_shape_values(graph);
  std::vector<bool> found(graph.var_count());
  const auto is_available = [&](const Var* var) {
    return var == nullptr || found[var->id()] || may_join_key(*var);
  };
  for (const Node* node : graph.nodes()) {
    const Var* result = node->output();
    const bool arithmetic =
        result->contents || (shape_values[result->id()] && std::ranges::all_of(node->inputs(), is_available));
    for (const Var* output : node->outputs()) found[output->id()] = arithmetic;
  }
  return found;
}

Schedule make_schedule(const Graph& graph, const Target& target) { return Scheduler(graph, target).run(); }

void rethrow_from(const Operation& operation) {
  const std::string origin = operation.origin.empty() ? "" : operation.origin + ": ";
  try {
    throw;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    fail(error.code(), "{}{}", origin, error.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::kOutOfMemory, "{}out of memory", origin);
  } catch (const std::length_error&) {
    fail(ErrorCode::kOutOfMemory, "{}out of memory", origin);
  }
}

}  // namespace sardonyx

#include "runtime/context.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "runtime/transfer.h"

namespace sardonyx {
namespace {

constexpr size_t kMostPlansOfAStage = 64;

int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

StepProfile profile_since(int64_t start, const Node& node) {
  const int64_t duration = now_ns() - start;
  return {
      .node = node.origin, .op = std::string(node.op.def().name), .start_ns = start, .duration_ns = duration};
}

void* resolve(Plan::Address address, const std::vector<std::byte*>& bases) {
  // As integers, because a constant's address is its offset from null.
  const uintptr_t sum = reinterpret_cast<uintptr_t>(bases[address.base]) + address.offset;
  return reinterpret_cast<void*>(sum);  // NOLINT(performance-no-int-to-ptr)
}

/// Enough for any element, and for a GPU's vector accesses.
bool is_aligned(const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data()) % 16 == 0; }

bool overlaps_any(const Tensor& tensor, std::span<const Tensor> others) {
  const auto start = reinterpret_cast<uintptr_t>(tensor.data());
  return std::ranges::any_of(others, [&](const Tensor& other) {
    const auto other_start = reinterpret_cast<uintptr_t>(other.data());
    return other.device() == tensor.device() && start < other_start + other.byte_size() &&
           other_start < start + tensor.byte_size();
  });
}

void append_elements(std::vector<int64_t>& key, const Tensor& tensor) {
  if (tensor.size() == 0) return;
  const size_t start = key.size();
  key.resize(start + ceil_div(tensor.byte_size(), sizeof(int64_t)));
  std::memcpy(&key[start], tensor.data(), tensor.byte_size());
}

}  // namespace

Context::Context(const Schedule& schedule, const Target& target)
    : schedule_(schedule),
      target_(target),
      plans_(schedule.stages.size()),
      registers_(schedule.register_count) {
  for (const auto& backend : target.backends) lanes_.push_back({backend->device(), backend->make_queue()});
}

void Context::run(Run& run, std::span<Value> outputs, std::span<const Destination> destinations) {
  try {
    if (!destinations.empty()) note_destinations(destinations);
    for (size_t index = 0; index < schedule_.stages.size(); ++index) {
      const Stage& stage = schedule_.stages[index];
      if (stage.dynamic) {
        run_dynamic(stage, run);
      } else {
        run_planned(stage, plans_[index], run);
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto [var, reg] = schedule_.results[i];
      outputs[i] = var->constant != nullptr ? Value(var->constant->tensor()) : registers_[reg];
      if (destinations.empty()) outputs[i] = on_host(std::move(outputs[i]));
    }
    if (!destinations.empty()) deliver(outputs, destinations);
  } catch (...) {
    end_run();
    throw;
  }
  end_run();
}

void Context::end_run() {
  for (Value& value : registers_) {
    if (!value.is_none()) value = Value();
  }
  owners_.clear();
  arguments_.clear();
  strings_.clear();
  borrowed_.clear();
  direct_.clear();
  // Last, as this is where a device reports what went wrong.
  for (Lane& lane : lanes_) {
    lane.queue->finish();
    lane.arena.end_run();
  }
}

void Context::note_destinations(std::span<const Destination> destinations) {
  for (const Value& value : registers_) {
    if (value.is_tensor()) borrowed_.push_back(value.tensor());
  }
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Tensor& memory = destinations[i].memory;
    const auto [var, reg] = schedule_.results[i];
    if (memory && memory.dtype() != DType::kString && var->constant == nullptr && is_aligned(memory) &&
        !overlaps_any(memory, borrowed_)) {
      direct_.emplace_back(reg, &memory);
    }
  }
}

/// The caller's memory that can serve as one of a plan's allocations, or null.
const Tensor* Context::destination_of(const Stage& stage, const Plan& plan, size_t base) const {
  for (const auto& [reg, memory] : direct_) {
    const auto port = std::ranges::find(stage.outputs, reg, &Stage::Port::reg);
    if (port == stage.outputs.end() || memory->device() != lanes_[stage.backend].device) continue;
    const Plan::Export& value = plan.exports[port - stage.outputs.begin()];
    if (value.address.base == base && !value.copied && value.dtype == memory->dtype() &&
        value.shape == memory->shape())
      return memory;
  }
  return nullptr;
}

void Context::deliver(std::span<Value> outputs, std::span<const Destination> destinations) {
  // First each output comes loose from the inputs, which a destination may overwrite, and from the others.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [device, memory] = destinations[i];
    if (!outputs[i].is_tensor() || outputs[i].tensor().dtype() == DType::kString) {
      require(!memory, "output {} is no tensor of numbers, so it cannot be written to bound memory", i);
      continue;
    }
    const Tensor tensor = outputs[i].tensor();
    require(!memory || (memory.dtype() == tensor.dtype() && memory.shape() == tensor.shape()),
            "output {} is {}{}, but the memory bound to it is {}{}", i, tensor.dtype(), tensor.shape(),
            memory.dtype(), memory.shape());
    const Device wanted = memory ? tensor.device() : device;
    const bool in_place = memory && memory.data() == tensor.data();
    if (wanted != tensor.device() || (!in_place && overlaps_any(tensor, borrowed_)))
      outputs[i] = copy_to(tensor, wanted, queue_between(tensor.device(), wanted));
    borrowed_.push_back(memory ? memory : outputs[i].tensor());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& memory = destinations[i].memory;
    if (!memory) continue;
    const Tensor& tensor = outputs[i].tensor();
    if (tensor.size() > 0 && tensor.data() != memory.data()) {
      queue_between(tensor.device(), memory.device())
          .copy(memory.data(), memory.device(), tensor.data(), tensor.device(), tensor.byte_size());
    }
    outputs[i] = memory;
  }
}

void Context::run_dynamic(const Stage& stage, Run& run) {
  run.check_cancelled();
  const Stage::Entry& entry = stage.entries.front();
  const size_t input_count = entry.inputs.size();
  arguments_.resize(input_count + entry.node->outputs().size());
  auto port = stage.inputs.begin();  // they are in order of first mention
  for (size_t i = 0; i < input_count; ++i) {
    const int local = entry.inputs[i];
    if (local == Stage::kAbsent) continue;
    if (stage.locals[local].var->constant != nullptr) {
      if (entry.addressed[i]) arguments_[i] = stage.locals[local].constant;
    } else if (port != stage.inputs.end() && port->local == local) {
      // Handing over the only reference is what lets a sequence grow in place.
      Value& value = registers_[port->reg];
      arguments_[i] = on_host(port->last_use ? std::exchange(value, Value()) : value);
      ++port;
    } else {
      arguments_[i] = arguments_[std::ranges::find(entry.inputs, local) - entry.inputs.begin()];
    }
  }

  const auto results = std::span(arguments_).subspan(input_count);
  const int64_t start = run.options.profile != nullptr ? now_ns() : 0;
  try {
    entry.kernel.run(run, std::span(arguments_).first(input_count), results);
  } catch (...) {
    rethrow_from(*entry.node);
  }
  // The steps of a body are in the profile themselves.
  if (run.options.profile != nullptr &&
      (run.options.profile->empty() || run.options.profile->back().start_ns < start)) {
    run.options.profile->push_back(profile_since(start, *entry.node));
  }
  for (const Stage::Port& output : stage.outputs) {
    registers_[output.reg] = std::move(results[output.local - entry.first_output]);
  }
  arguments_.clear();
}

void Context::run_planned(const Stage& stage, Plans& plans, Run& run) {
  Plan& plan = find_plan(stage, plans, run.options.profile != nullptr);
  Lane& lane = lanes_[stage.backend];

  bases_.assign({nullptr, lane.arena.reserve(plan.arena_bytes, *lane.queue)});
  owners_.resize(bases_.size());
  const auto add_base = [&](void* address, std::shared_ptr<void> owner) {
    bases_.push_back(static_cast<std::byte*>(address));
    owners_.push_back(std::move(owner));
  };
  for (const Stage::Port& port : stage.inputs) {
    const Tensor& tensor = registers_[port.reg].tensor();
    const bool usable = tensor.device() == lane.device && (lane.device.is_host() || is_aligned(tensor));
    if (usable || !stage.locals[port.local].addressed) {
      add_base(tensor.data(), tensor.owner());
    } else {
      const Tensor moved = copy_to(tensor, lane.device, queue_between(tensor.device(), lane.device));
      add_base(moved.data(), moved.owner());
    }
  }
  for (const size_t bytes : plan.allocations) {
    if (const Tensor* bound = direct_.empty() ? nullptr : destination_of(stage, plan, bases_.size())) {
      add_base(bound->data(), bound->owner());
    } else {
      const std::shared_ptr<void> memory = lane.queue->allocate(bytes);
      add_base(memory.get(), memory);
    }
  }
  addresses_.resize(plan.operands.size());
  std::ranges::transform(plan.operands, addresses_.begin(),
                         [&](Plan::Address address) { return resolve(address, bases_); });

  if (!lane.device.is_host()) {
    // A replay has no steps to check between, and it remembers where the steps' scratch was.
    run.check_cancelled();
    addresses_.push_back(bases_[Plan::kArenaBase]);
  }
  lane.queue->execute(plan, addresses_, [&] { run_steps(plan, *lane.queue, run); });

  for (size_t i = 0; i < stage.outputs.size(); ++i)
    registers_[stage.outputs[i].reg] = export_value(plan.exports[i], lane);
  for (const Stage::Port& port : stage.inputs) {
    if (port.last_use) registers_[port.reg] = Value();
  }
  owners_.clear();
  strings_.clear();
}

Plan& Context::find_plan(const Stage& stage, Plans& plans, bool profiling) {
  key_.assign(1, profiling ? 1 : 0);
  for (const Stage::Port& port : stage.inputs) {
    Value& value = registers_[port.reg];
    if (port.keyed && !value.tensor().device().is_host()) value = on_host(value);
    const Tensor& tensor = value.tensor();
    key_.push_back(int64_t{tensor.rank()} * kDTypeCount + static_cast<int>(tensor.dtype()));
    for (const int64_t size : tensor.shape()) key_.push_back(size);
    if (port.keyed) append_elements(key_, tensor);
  }

  auto found = std::ranges::find(plans, key_, [](const auto& plan) -> const auto& { return plan->key; });
  if (found == plans.end()) {
    SmallVector<const Tensor*> inputs;
    for (const Stage::Port& port : stage.inputs) inputs.push_back(&registers_[port.reg].tensor());
    std::unique_ptr<Plan> plan = bind_stage(stage, inputs, target_, *lanes_[stage.backend].queue, profiling);
    plan->key = key_;
    if (plans.size() == kMostPlansOfAStage) plans.pop_back();
    found = plans.insert(plans.end(), std::move(plan));
  }
  std::rotate(plans.begin(), found, std::next(found));
  return *plans.front();
}

void Context::run_steps(const Plan& plan, Queue& queue, Run& run) {
  std::byte* arena = bases_[Plan::kArenaBase];
  std::vector<StepProfile>* profile = run.options.profile;
  Call call{nullptr, nullptr, nullptr, arena, plan.worker_stride, run.team, queue, strings_};
  size_t steps_begun = 0;
  const auto mark_arena = [&] {
    if (kChecksAddresses) plan.marks.enter_step(steps_begun++, arena, plan.arena_bytes);
  };
  for (const Plan::Item& item : plan.items) {
    run.check_cancelled();
    mark_arena();
    call.inputs = addresses_.data() + item.first_operand;
    call.outputs = call.inputs + item.node->inputs().size();
    call.shared_scratch = arena + item.scratch_offset;
    const int64_t start = profile != nullptr ? now_ns() : 0;
    try {
      item.step(call);
    } catch (...) {
      rethrow_from(*item.node);
    }
    if (profile != nullptr) {
      queue.finish();
      StepProfile& step = profile->emplace_back(profile_since(start, *item.node));
      step.algorithm = item.algorithm;
      step.shapes = item.shapes;
      step.flops = item.flops;
    }
  }
  mark_arena();
}

Tensor Context::export_value(const Plan::Export& value, Lane& lane) const {
  if (value.known) return value.known;
  Tensor tensor(value.dtype, value.shape, resolve(value.address, bases_), owners_[value.address.base],
                lane.device);
  if (!value.copied) return tensor;
  return lane.device.is_host() ? tensor.clone() : copy_to(tensor, lane.device, *lane.queue);
}

Queue& Context::queue_between(Device from, Device to) {
  const auto lane_of = [&](Device device) {
    const auto lane = std::ranges::find(lanes_, device, &Lane::device);
    require(lane != lanes_.end(), "a tensor lies on GPU {}, which this session does not use", device.index);
    return lane;
  };
  return *std::min(lane_of(from), lane_of(to))->queue;  // the host's lane is the last
}

Value Context::on_host(Value value) {
  if (value.is_tensor() && !value.tensor().device().is_host())
    return copy_to(value.tensor(), Device(), queue_between(value.tensor().device(), Device()));
  return value;
}

}  // namespace sardonyx

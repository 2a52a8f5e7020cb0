#include "runtime/plan.h"

#include <algorithm>

#include "ir/infer.h"
#include "ir/verify.h"
#include "runtime/evaluate.h"
#include "runtime/memory_planner.h"
#include "runtime/transfer.h"

namespace sardonyx {
namespace {

constexpr size_t kNone = SIZE_MAX;

/// Memory that steps write. A view lies in the buffer of the value that it looks at.
struct Buffer {
  Block block;
  size_t merged_into = kNone;  // the buffer that it overwrites
  bool leaves = false;
  size_t base = Plan::kArenaBase;
};

/// In a buffer, or else at a final address.
struct Location {
  size_t buffer = kNone;
  Plan::Address address;
};

/// What the bind knows of one of the stage's locals.
struct Slot {
  Facts own_facts;
  Operand own_operand;
  const Facts* facts = nullptr;
  const Operand* operand = nullptr;
  Location location;
  bool located = false;
};

Location at(const Tensor& tensor) { return {.address = {0, reinterpret_cast<uintptr_t>(tensor.data())}}; }

std::string describe_shapes(std::span<const Operand* const> operands) {
  std::string shapes;
  for (const Operand* operand : operands) {
    if (operand->dtype != DType::kUndefined)
      shapes += (shapes.empty() ? "" : " ") + to_string(operand->shape);
  }
  return shapes;
}

class Binder {
 public:
  Binder(const Stage& stage, const Target& target, Queue& queue, bool profiling)
      : stage_(stage), target_(target), queue_(queue), profiling_(profiling), slots_(stage.locals.size()) {
    plan_->items.reserve(stage.entries.size());
    buffers_.reserve(stage.entries.size() + 1);
    locations_.reserve(2 * stage.locals.size());
  }

  std::unique_ptr<Plan> bind(std::span<const Tensor* const> inputs) && {
    define_constants();
    for (size_t port = 0; port < inputs.size(); ++port) define_input(port, *inputs[port]);
    for (const Stage::Entry& entry : stage_.entries) {
      try {
        bind_entry(entry);
      } catch (...) {
        rethrow_from(*entry.node);
      }
    }
    mark_exports();
    for (const Overwrite& overwrite : overwrites_) merge_if_safe(overwrite);
    lay_out();
    return std::move(plan_);
  }

 private:
  struct Overwrite {
    size_t step;
    size_t buffer;  // of the output
    size_t input;
  };

  void define(int local, Facts facts) {
    Slot& slot = slots_[local];
    slot.own_operand = Operand::of(facts.type);
    slot.own_operand.used = !stage_.locals[local].var->uses().empty();
    if (facts.constant != nullptr) slot.own_operand.value = &facts.constant->tensor();
    slot.own_facts = std::move(facts);
    slot.facts = &slot.own_facts;
    slot.operand = &slot.own_operand;
  }

  void define_constants() {
    for (size_t i = 0; i < slots_.size(); ++i) {
      const Stage::Local& local = stage_.locals[i];
      if (local.var->constant == nullptr) continue;
      slots_[i].facts = local.var;
      slots_[i].operand = &local.operand;
      slots_[i].location = at(local.constant);
      slots_[i].located = true;
    }
  }

  void define_input(size_t port, const Tensor& tensor) {
    const auto [local, reg, keyed, last_use] = stage_.inputs[port];
    define(local,
           keyed ? Facts::of(std::make_shared<const Constant>(tensor.clone())) : Facts{Type::of(tensor)});
    const Var& var = *stage_.locals[local].var;
    require(may_match(var.type, slots_[local].facts->type), "the value '{}' must be {}, but is {}", var.name,
            var.type, slots_[local].facts->type);
    slots_[local].location.address = {Plan::kFirstInputBase + port, 0};
    slots_[local].located = true;
  }

  void bind_entry(const Stage::Entry& entry) {
    SmallVector<const Facts*, 8> facts;
    for (const int local : entry.inputs)
      facts.push_back(local != Stage::kAbsent ? slots_[local].facts : nullptr);
    Type bare;
    const bool fused = !entry.node->epilogue.empty();
    std::vector<Facts> outputs = infer(*entry.node, facts, fused ? &bare : nullptr);
    if (entry.at_bind) compute(*entry.node, facts, outputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      define(entry.first_output + static_cast<int>(i), std::move(outputs[i]));
    if (!entry.at_bind) add_step(entry, fused ? Operand::of(bare) : *slots_[entry.first_output].operand);
  }

  void compute(const Node& node, std::span<const Facts* const> inputs, std::vector<Facts>& outputs) const {
    outputs.front().settle();
    if (outputs.size() == 1 && outputs.front().constant != nullptr) return;
    std::vector<Tensor> tensors;
    for (const Facts* input : inputs)
      tensors.push_back(input != nullptr ? input->constant->tensor() : Tensor());
    outputs.clear();
    for (Tensor& result : evaluate(target_, node, tensors)) {
      outputs.push_back(Facts::of(std::make_shared<const Constant>(std::move(result))));
    }
  }

  void add_step(const Stage::Entry& entry, const Operand& bare) {
    static const Operand absent;
    SmallVector<const Operand*, 8> operands;
    for (const int local : entry.inputs)
      operands.push_back(local != Stage::kAbsent ? slots_[local].operand : &absent);
    const std::span<Slot> results =
        std::span(slots_).subspan(entry.first_output, entry.node->outputs().size());
    for (const Slot& result : results) operands.push_back(result.operand);
    const auto inputs = std::span(operands).first(entry.inputs.size());
    const auto outputs = std::span(operands).last(results.size());

    Binding binding(*entry.node, inputs, outputs, bare, target_.threads);
    const bool has_work =
        std::ranges::any_of(outputs, [](const Operand* output) { return output->size > 0; });
    Step step = has_work ? entry.kernel.bind(binding) : Step();

    for (const Binding::Alias& alias : binding.aliases()) {
      if (alias.overwrites) continue;
      Slot& view = results[alias.output];
      view.location = read(entry.inputs[alias.input]);
      view.location.address.offset += alias.byte_offset;
      view.located = true;
    }
    for (Slot& result : results) {
      if (!result.located) result.location.buffer = add_buffer(result.operand->byte_size());
      result.located = true;
    }
    if (!step) return;

    for (const Binding::Alias& alias : binding.aliases()) {
      if (alias.overwrites && inputs[alias.input]->byte_size() == outputs[alias.output]->byte_size()) {
        overwrites_.push_back({plan_->items.size(), results[alias.output].location.buffer, alias.input});
      }
    }
    Plan::Item item{std::move(step), entry.node, locations_.size(), 0, binding.algorithm(), binding.flops()};
    if (profiling_) item.shapes = describe_shapes(inputs) + " -> " + describe_shapes(outputs);
    for (size_t i = 0; i < inputs.size(); ++i)
      locations_.push_back(entry.addressed[i] ? read(entry.inputs[i]) : Location());
    for (const Slot& result : results) locations_.push_back(result.location);
    scratch_.push_back(binding.scratch_bytes() > 0 ? add_buffer(binding.scratch_bytes()) : kNone);
    plan_->worker_stride = std::max(plan_->worker_stride, binding.worker_scratch_bytes() + ArenaMarks::kGap);
    if (kChecksAddresses) worker_scratch_.push_back(binding.worker_scratch_bytes());
    plan_->items.push_back(std::move(item));
  }

  size_t add_buffer(size_t bytes) {
    check_plannable(bytes);
    buffers_.push_back({.block = {bytes, plan_->items.size(), plan_->items.size()}});
    return buffers_.size() - 1;
  }

  /// Where the next step finds a value.
  Location read(int local) {
    Slot& slot = slots_[local];
    if (!slot.located) {
      const Device device = target_.backends[stage_.backend]->device();
      slot.location = at(plan_->held.emplace_back(move_to(*slot.operand->value, device, queue_)));
      slot.located = true;
    }
    if (slot.location.buffer != kNone) buffers_[slot.location.buffer].block.last = plan_->items.size();
    return slot.location;
  }

  size_t whole_bytes(const Location& location) const {
    if (location.buffer != kNone) return buffers_[location.buffer].block.bytes;
    if (location.address.base < Plan::kFirstInputBase) return kNone;
    return slots_[stage_.inputs[location.address.base - Plan::kFirstInputBase].local].operand->byte_size();
  }

  void mark_exports() {
    for (const Stage::Port& port : stage_.outputs) {
      const Slot& slot = slots_[port.local];
      const Operand& operand = *slot.operand;
      const bool copied =
          operand.dtype == DType::kString || whole_bytes(slot.location) != operand.byte_size();
      plan_->exports.push_back(
          {operand.dtype, operand.shape, {}, copied, operand.value ? *operand.value : Tensor()});
      if (slot.location.buffer == kNone) continue;
      buffers_[slot.location.buffer].block.last = kNone;
      buffers_[slot.location.buffer].leaves |= !copied;
    }
  }

  size_t root(size_t buffer) const {
    return buffer != kNone && buffers_[buffer].merged_into != kNone ? buffers_[buffer].merged_into : buffer;
  }

  /// Lets an output take its input's buffer if that ends with this step and no other operand looks into it.
  void merge_if_safe(const Overwrite& overwrite) {
    const Plan::Item& item = plan_->items[overwrite.step];
    const auto operands =
        std::span(locations_)
            .subspan(item.first_operand, item.node->inputs().size() + item.node->outputs().size());
    const size_t source = root(operands[overwrite.input].buffer);
    Buffer& output = buffers_[overwrite.buffer];
    if (source == kNone || output.merged_into != kNone) return;
    Buffer& input = buffers_[source];
    const auto sharers =
        std::ranges::count(operands, source, [&](const Location& l) { return root(l.buffer); });
    if (input.block.last != overwrite.step || input.block.bytes != output.block.bytes || sharers != 1) return;
    input.block.last = output.block.last;
    input.leaves = output.leaves;
    output.merged_into = source;
  }

  void lay_out() {
    std::vector<Block*> blocks;
    blocks.reserve(buffers_.size());
    for (Buffer& buffer : buffers_) {
      if (buffer.merged_into != kNone) continue;
      if (buffer.leaves) {
        buffer.base = Plan::kFirstInputBase + stage_.inputs.size() + plan_->allocations.size();
        plan_->allocations.push_back(buffer.block.bytes);
      } else {
        buffer.block.bytes += ArenaMarks::kGap;
        blocks.push_back(&buffer.block);
      }
    }
    const size_t workers_bytes = plan_->worker_stride * static_cast<size_t>(target_.threads);
    plan_->arena_bytes = workers_bytes + place_blocks(blocks);
    for (Block* block : blocks) block->offset += workers_bytes;
    if (kChecksAddresses && target_.backends[stage_.backend]->device().is_host()) mark(blocks);

    plan_->operands.reserve(locations_.size());
    for (const Location& location : locations_) plan_->operands.push_back(address_of(location));
    for (size_t i = 0; i < scratch_.size(); ++i)
      plan_->items[i].scratch_offset = address_of({scratch_[i]}).offset;
    for (size_t i = 0; i < stage_.outputs.size(); ++i) {
      plan_->exports[i].address = address_of(slots_[stage_.outputs[i].local].location);
    }
  }

  void mark(std::span<Block* const> blocks) {
    for (const Block* block : blocks)
      plan_->marks.add({block->bytes - ArenaMarks::kGap, block->first, block->last, block->offset});
    for (size_t step = 0; step < worker_scratch_.size(); ++step) {
      for (size_t worker = 0; worker < static_cast<size_t>(target_.threads); ++worker)
        plan_->marks.add({worker_scratch_[step], step, step, worker * plan_->worker_stride});
    }
  }

  Plan::Address address_of(const Location& location) const {
    if (location.buffer == kNone) return location.address;
    const Buffer& buffer = buffers_[root(location.buffer)];
    return {buffer.base, buffer.block.offset + location.address.offset};
  }

  const Stage& stage_;
  const Target& target_;
  Queue& queue_;
  bool profiling_;
  std::unique_ptr<Plan> plan_ = std::make_unique<Plan>();
  std::vector<Slot> slots_;
  std::vector<Buffer> buffers_;
  std::vector<Location> locations_;     // of the plan's operands
  std::vector<size_t> scratch_;         // each item's buffer
  std::vector<size_t> worker_scratch_;  // each item's bytes, for the marks
  std::vector<Overwrite> overwrites_;
};

}  // namespace

std::unique_ptr<Plan> bind_stage(const Stage& stage, std::span<const Tensor* const> inputs,
                                 const Target& target, Queue& queue, bool profiling) {
  return Binder(stage, target, queue, profiling).bind(inputs);
}

}  // namespace sardonyx

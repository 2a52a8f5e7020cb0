// Control flow runs on the host, and its bodies are programs for the whole target.

#include "ops/control.h"

#include <algorithm>
#include <mutex>

#include "base/fork_safe_mutex.h"
#include "base/scalar.h"
#include "cpu/sequence.h"
#include "runtime/kernel.h"
#include "runtime/program.h"

namespace sardonyx::cpu {
namespace {

using Values = std::span<Value>;

/// A compiled body. A fault in its shapes that the optimizer finds is raised only if it runs.
class Body {
 public:
  Body(const Preparation& p, size_t index) : input_count_(p.operation().bodies[index]->inputs().size()) {
    try {
      program_ = std::make_shared<const Program>(p.operation().bodies[index], p.target());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      fault_ = error.what();
    }
  }

  size_t input_count() const { return input_count_; }
  void run(Run& run, Values inputs, Values outputs) const {
    require(program_ != nullptr, "{}", fault_);
    program_->run_consuming(run, inputs, outputs);
  }

 private:
  size_t input_count_;
  std::shared_ptr<const Program> program_;
  std::string fault_;
};

bool is_true(const Value& condition) {
  const Tensor& tensor = condition.tensor();
  require(tensor.dtype() == DType::kBool && tensor.size() == 1, "a condition must be one bool, not {}{}",
          tensor.dtype(), tensor.shape());
  return *static_cast<const uint8_t*>(tensor.data()) != 0;
}

Kernel prepare_if(Preparation& p) {
  return {.run = [if_true = Body(p, 0), if_false = Body(p, 1)](Run& run, Values in, Values out) {
    const bool holds = is_true(in[0]);
    const Values first = in.subspan(1, if_true.input_count());
    const Values second = in.last(if_false.input_count());
    // The other branch's references would keep a sequence from growing in place.
    std::ranges::fill(holds ? second : first, Value());
    (holds ? if_true : if_false).run(run, holds ? first : second, out);
  }};
}

int64_t most_iterations(const Value& counts) {
  if (counts.is_none()) return INT64_MAX;
  const Tensor& tensor = counts.tensor();
  require(is_integer(tensor.dtype()) && tensor.size() > 0, "a trip count must be an integer, not {}{}",
          tensor.dtype(), tensor.shape());
  const int64_t count = load_int(tensor, 0);
  for (int64_t i = 1; i < tensor.size(); ++i) {
    require(load_int(tensor, i) == count, "its inputs must be equally long, but have the lengths {} and {}",
            count, load_int(tensor, i));
  }
  return count;
}

Value collect(const Loop::Collection& how, std::vector<Value> items) {
  if (how.reversed) std::ranges::reverse(items);
  if (how.as_sequence) return Value::sequence(std::move(items));
  if (!items.empty()) return join_tensors(items, {.axis = how.axis, .stacks = true});
  Shape shape = how.shape;
  shape.push_back(0);
  std::rotate(shape.begin() + normalize_axis(how.axis, static_cast<int>(shape.size())), shape.end() - 1,
              shape.end());
  return Tensor(how.dtype, shape);
}

void run_loop(const Loop& loop, const Body& body, Run& run, Values in, Values out) {
  const int64_t count = most_iterations(in[0]);
  const Values carried = in.subspan(2, loop.carried_count());
  const Values fixed = in.subspan(2 + carried.size());
  std::vector<Value> arguments(body.input_count());
  std::vector<Value> results(1 + out.size());
  std::vector<std::vector<Value>> items(loop.collections.size());
  Tensor number;
  bool goes_on = in[1].is_none() || is_true(in[1]);
  for (int64_t iteration = 0; goes_on && iteration < count; ++iteration) {
    run.check_cancelled();
    if (number.owner().use_count() != 1) number = Tensor(DType::kInt64, {});  // the body kept the last one
    *static_cast<int64_t*>(number.data()) = iteration;
    arguments[0] = number;
    std::ranges::copy(fixed, std::ranges::move(carried, arguments.begin() + 1).out);
    body.run(run, arguments, results);
    goes_on = is_true(results[0]);
    std::ranges::move(std::span(results).subspan(1, carried.size()), carried.begin());
    for (size_t i = 0; i < items.size(); ++i) items[i].push_back(std::move(results[1 + carried.size() + i]));
  }
  std::ranges::move(carried, out.begin());
  for (size_t i = 0; i < items.size(); ++i)
    out[carried.size() + i] = collect(loop.collections[i], std::move(items[i]));
}

Kernel prepare_loop(Preparation& p) {
  return {.run = [loop = p.attrs<Loop>(), body = Body(p, 0)](Run& run, Values in, Values out) {
    run_loop(loop, body, run, in, out);
  }};
}

/// The programs of one Deferred node, for the inputs that it has met last.
class Specializations {
 public:
  explicit Specializations(const Preparation& p) : deferred_(p.attrs<Deferred>()), target_(p.target()) {
    for (size_t i = 0; i < p.input_count(); ++i) types_.push_back(p.in(i));
  }

  std::shared_ptr<const Program> program_for(Values inputs) {
    const Key key = key_of(inputs);
    const std::lock_guard lock(mutex_);
    auto found = std::ranges::find(programs_, key, &Entry::key);
    if (found == programs_.end()) {
      auto program = std::make_shared<const Program>((*deferred_.build)(facts_of(inputs)), target_);
      if (programs_.size() == kMostPrograms) programs_.pop_back();
      found = programs_.insert(programs_.end(), {key, std::move(program)});
    }
    std::rotate(programs_.begin(), found, std::next(found));
    return programs_.front().program;
  }

 private:
  using Key = SmallVector<char, 128>;
  struct Entry {
    Key key;
    std::shared_ptr<const Program> program;
  };
  static constexpr size_t kMostPrograms = 16;

  static DType item_dtype(const Value& sequence) {
    const std::vector<Value>& items = sequence.items();
    return !items.empty() && items.front().is_tensor() ? items.front().tensor().dtype() : DType::kUndefined;
  }

  /// Sizes of 1 are part of it, because ranks are mostly unknown after a choice of which axes to squeeze.
  static Type type_of(const Value& value) {
    switch (value.kind()) {
      case Value::Kind::kNone: return none_type();
      case Value::Kind::kSequence: return {.kind = Type::Kind::kSequence, .dtype = item_dtype(value)};
      case Value::Kind::kMap: return {.kind = Type::Kind::kMap, .dtype = value.map_values().dtype()};
      case Value::Kind::kTensor: break;
    }
    Dims dims;
    for (const int64_t size : value.tensor().shape()) dims.push_back(size == 1 ? 1 : Dim::unknown());
    return Type::tensor(value.tensor().dtype(), std::move(dims));
  }

  /// Tells apart the values that `type_of` does, without allocating.
  static void append_type(Key& key, const Value& value) {
    key.push_back(static_cast<char>(value.kind()));
    if (value.kind() == Value::Kind::kSequence) key.push_back(static_cast<char>(item_dtype(value)));
    if (value.kind() == Value::Kind::kMap) key.push_back(static_cast<char>(value.map_values().dtype()));
    if (!value.is_tensor()) return;
    key.push_back(static_cast<char>(value.tensor().dtype()));
    for (const int64_t size : value.tensor().shape()) key.push_back(size == 1 ? '1' : '?');
  }

  static void append_bytes(Key& key, const void* start, size_t size) {
    key.append({reinterpret_cast<const char*>(&size), sizeof(size)});
    key.append({static_cast<const char*>(start), size});
  }

  static void append_elements(Key& key, const Tensor& tensor) {
    append_bytes(key, tensor.shape().data(), tensor.shape().size() * sizeof(int64_t));
    if (tensor.dtype() != DType::kString) return append_bytes(key, tensor.data(), tensor.byte_size());
    for (int64_t i = 0; i < tensor.size(); ++i)
      append_bytes(key, tensor.string(i).data(), tensor.string(i).size());
  }

  Key key_of(Values inputs) const {
    Key key;
    if (deferred_.by_value) append_elements(key, inputs[*deferred_.by_value].tensor());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_open(types_[i])) append_type(key, inputs[i]);
    }
    return key;
  }

  std::vector<Facts> facts_of(Values inputs) const {
    std::vector<Facts> facts;
    for (size_t i = 0; i < inputs.size(); ++i) {
      facts.push_back({.type = is_open(types_[i]) ? type_of(inputs[i]) : types_[i]});
      if (i == deferred_.by_value)
        facts[i].constant = std::make_shared<const Constant>(inputs[i].tensor().clone());
    }
    return facts;
  }

  Deferred deferred_;
  Target target_;
  std::vector<Type> types_;
  ForkSafeMutex mutex_;
  std::vector<Entry> programs_;  // most recently used first
};

Kernel prepare_deferred(Preparation& p) {
  return {.run = [cache = std::make_shared<Specializations>(p)](Run& run, Values in, Values out) {
    cache->program_for(in)->run_consuming(run, in, out);
  }};
}

void run_fail(const Op& op, Run& /*run*/, Values /*in*/, Values /*out*/) {
  fail(ErrorCode::kInvalidArgument, "{}", op.attrs<Fail>().message);
}

}  // namespace

KernelTable control_kernels() {
  return {{If::def, prepare_if},
          {Loop::def, prepare_loop},
          {Deferred::def, prepare_deferred},
          {Fail::def, run_fail}};
}

}  // namespace sardonyx::cpu

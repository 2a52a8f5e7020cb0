// The gradient of control flow is control flow. Its bodies repeat the forward bodies, so that only what a
// loop carries has to be kept.

#include "ops/control.h"

#include <algorithm>

#include "base/check.h"
#include "ir/copy.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/gradients/rules.h"
#include "ops/gradients/scatter_add.h"
#include "ops/movement.h"
#include "ops/sequence.h"

namespace sardonyx {
namespace {

/// A graph being built as the body of a node.
class Body {
 public:
  explicit Body(const Builder& outer)
      : graph_(std::make_shared<Graph>(outer.graph().evaluator())), builder_(*graph_) {
    builder_.set_origin(outer.origin());
  }

  Builder& builder() { return builder_; }
  /// An input for a value of the outer graph.
  Val take(Val outer) { return builder_.input(outer.type()); }
  Vals take(const Vals& outer) {
    Vals inputs;
    for (const Val& value : outer) inputs.push_back(take(value));
    return inputs;
  }
  std::shared_ptr<Graph> finish(const Vals& outputs) {
    for (const Val& output : outputs) graph_->add_output(output.var());
    return graph_;
  }

 private:
  std::shared_ptr<Graph> graph_;
  Builder builder_;
};

void append(Vals& list, const Vals& more) { list.insert(list.end(), more.begin(), more.end()); }

Vals part(const Vals& list, size_t first, size_t count) {
  return {list.begin() + static_cast<ptrdiff_t>(first), list.begin() + static_cast<ptrdiff_t>(first + count)};
}

template <class Indices>
Vals picked(const Vals& list, const Indices& indices) {
  Vals result;
  for (const size_t index : indices) result.push_back(list[index]);
  return result;
}

std::vector<Type> types_of(const Vals& values) {
  std::vector<Type> types;
  for (const Val& value : values) types.push_back(value.type());
  return types;
}

/// With zeros where nothing depends on a source.
Vals all_gradients(Builder& builder, const Vals& outputs, const Vals& seeds, const Vals& sources) {
  Vals gradients = differentiate(builder, outputs, seeds, sources);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!gradients[i]) gradients[i] = full_like(sources[i], 0);
  }
  return gradients;
}

void expect_tensor(const Grad& g, const Type& type) {
  if (!type.is_ranked_tensor()) {
    fail(ErrorCode::kNotImplemented, "{} has no gradient through a value of type {}", g.node().origin, type);
  }
}

/// The Gathers of single slices that alone read a loop's fixed input, as in a Scan. Their gradients are
/// collected and added in at the end, as carrying the whole gradient would take time quadratic in the
/// iterations.
std::vector<const Node*> slice_readers(const Var& input) {
  std::vector<const Node*> readers;
  for (const auto& [node, index] : input.uses()) {
    if (node->is_return()) return {};
    if (node->op.def().reads_only_shapes) continue;
    if (!node->op.is<Gather>() || node->input(1)->type.rank() != 0) return {};
    readers.push_back(node);
  }
  return readers;
}

/// Runs the loop once more to keep what it carries into each iteration, then runs the iterations last to
/// first.
class LoopGradient {
 public:
  explicit LoopGradient(Grad& g)
      : g_(g),
        loop_(g.attrs<Loop>()),
        body_(*g.node().bodies.front()),
        carried_(loop_.carried_count()),
        inputs_(g.builder().vals(g.node().inputs())),
        fixed_(part(inputs_, kFirstCarried + carried_, inputs_.size() - kFirstCarried - carried_)) {
    for (size_t i = 0; i < carried_; ++i) {
      expect_tensor(g, body_.inputs()[1 + i]->type);
      if (is_float(body_.inputs()[1 + i]->type.dtype)) floats_.push_back(i);
    }
    for (size_t i = 0; i < loop_.collections.size(); ++i) {
      if (g.has_incoming(carried_ + i)) collected_.push_back(i);
    }
    for (size_t i = 0; i < fixed_.size(); ++i) {
      if (!g.wants(kFirstCarried + carried_ + i)) continue;
      expect_tensor(g, fixed_[i].type());
      const std::vector<const Node*> readers = slice_readers(*body_.inputs()[1 + carried_ + i]);
      if (readers.empty()) summed_.push_back(i);
      for (const Node* reader : readers) sliced_.emplace_back(i, reader);
    }
  }

  void add_gradients() {
    const Vals history = replay();
    Vals carried;
    for (const size_t i : floats_) carried.push_back(g_.incoming(i));
    for (const size_t i : summed_) carried.push_back(full_like(fixed_[i], 0));
    Vals fixed = fixed_;
    append(fixed, history);
    for (const size_t i : collected_) fixed.push_back(g_.incoming(carried_ + i));

    Loop back;
    for (const size_t i : floats_) back.outputs.push_back(inputs_[kFirstCarried + i].type());
    for (const size_t i : summed_) back.outputs.push_back(fixed_[i].type());
    const Val count = size_of(history.back(), 0);
    for (const auto& [input, reader] : sliced_) {
      collect(back, Type::tensor(DType::kInt64, {}), history.back().dim(0));
      collect(back, Type::of_rank(fixed_[input].dtype(), fixed_[input].rank() - 1), history.back().dim(0));
    }
    Vals arguments = {unsqueeze(count, {0}), Val()};
    append(arguments, carried);
    append(arguments, fixed);
    const Vals results = g_.builder().add_all({.op = back, .bodies = {backward_body(fixed)}}, arguments);

    auto result = results.begin();
    for (const size_t i : floats_) g_.add(kFirstCarried + i, *result++);
    for (const size_t i : summed_) g_.add(kFirstCarried + carried_ + i, *result++);
    for (const auto& [input, reader] : sliced_) {
      const int axis = reader->op.attrs<Gather>().axis;
      const Val indices = *result++;
      const Val stacked = *result++;
      g_.update(kFirstCarried + carried_ + input, [&](Val sum) {
        // The reshape gives the slices their sizes even if there was no iteration.
        const Val slices = reshape(stacked, {count, shape_of(sum, axis_range(0, axis)),
                                             shape_of(sum, axis_range(axis + 1, sum.rank()))});
        return scatter_add(sum, indices, axis, move_axis(slices, 0, axis));
      });
    }
  }

 private:
  static constexpr size_t kFirstCarried = 2;

  static void collect(Loop& loop, Type item, const Dim& count) {
    loop.collections.push_back({.dtype = item.dtype, .shape = Shape(item.dims.size())});
    item.dims.insert(item.dims.begin(), count);
    loop.outputs.push_back(std::move(item));
  }

  /// A sequence for each carried value, then a tensor with an element for each iteration.
  Vals replay() const {
    Body body(g_.builder());
    Vals inputs;
    for (const Var* input : body_.inputs()) inputs.push_back(body.builder().input(input->type));
    Vals outputs = copies_of(body_.outputs().first(1 + carried_), copy_graph(body.builder(), body_, inputs));
    append(outputs, part(inputs, 1, carried_));
    outputs.push_back(inputs.front());

    Loop recording{
        .outputs = {loop_.outputs.begin(), loop_.outputs.begin() + static_cast<ptrdiff_t>(carried_)}};
    for (size_t i = 0; i < carried_; ++i) {
      Type sequence = inputs[1 + i].type();
      sequence.kind = Type::Kind::kSequence;
      recording.collections.push_back({.as_sequence = true, .dtype = sequence.dtype});
      recording.outputs.push_back(std::move(sequence));
    }
    collect(recording, inputs.front().type(), Dim::unknown());
    return part(g_.builder().add_all({.op = recording, .bodies = {body.finish(outputs)}}, inputs_), carried_,
                carried_ + 1);
  }

  std::shared_ptr<Graph> backward_body(const Vals& outer_fixed) const {
    Body body(g_.builder());
    Builder& b = body.builder();
    const Val done = b.input(Type::tensor(DType::kInt64, {}));
    Vals seeds;
    for (const size_t i : floats_) seeds.push_back(b.input(with_new_symbols(body_.inputs()[1 + i]->type)));
    const Vals sums = body.take(picked(fixed_, summed_));
    const Vals fixed = body.take(part(outer_fixed, 0, fixed_.size()));
    const Vals history = body.take(part(outer_fixed, fixed_.size(), carried_ + 1));
    const Vals stacked = body.take(part(outer_fixed, fixed_.size() + carried_ + 1, collected_.size()));

    const Val iteration = size_of(history.back(), 0) - 1 - done;
    Vals inputs = {iteration};
    for (size_t i = 0; i < carried_; ++i) inputs.push_back(sequence_at(history[i], iteration));
    append(inputs, fixed);
    const Vals copies = copy_graph(b, body_, inputs);
    const Vals results = copies_of(body_.outputs().subspan(1), copies);

    Vals outputs = picked(results, floats_);
    for (size_t i = 0; i < collected_.size(); ++i) {
      const Loop::Collection& collection = loop_.collections[collected_[i]];
      outputs.push_back(results[carried_ + collected_[i]]);
      seeds.push_back(
          gather(stacked[i], collection.reversed ? done : iteration, static_cast<int>(collection.axis)));
    }
    for (size_t i = 0; i < seeds.size(); ++i) seeds[i] = reshape(seeds[i], {shape_of(outputs[i])});
    Vals sources = picked(part(inputs, 1, carried_), floats_);
    append(sources, picked(fixed, summed_));
    for (const auto& [input, reader] : sliced_) sources.push_back(copies[reader->output()->id()]);
    const Vals gradients = all_gradients(b, outputs, seeds, sources);

    Vals next = {b.scalar(DType::kBool, 1)};
    append(next, part(gradients, 0, floats_.size()));
    auto gradient = gradients.begin() + std::ssize(floats_);
    for (const Val& sum : sums) next.push_back(sum + *gradient++);
    for (const auto& [input, reader] : sliced_)
      append(next, {cast(copies[reader->input(1)->id()], DType::kInt64), *gradient++});
    return body.finish(next);
  }

  Grad& g_;
  const Loop& loop_;
  const Graph& body_;
  size_t carried_;
  Vals inputs_;
  Vals fixed_;
  std::vector<size_t> floats_;     // the carried values that have gradients
  std::vector<size_t> collected_;  // the collections that have them
  std::vector<size_t> summed_;     // the fixed inputs whose gradients are carried whole
  std::vector<std::pair<size_t, const Node*>> sliced_;
};

}  // namespace

void if_gradient(Grad& g) {
  const Vals inputs = part(g.builder().vals(g.node().inputs()), 1, g.node().inputs().size() - 1);
  std::vector<size_t> wanted;
  std::vector<size_t> seeded;
  Vals seeds;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!g.wants(1 + i)) continue;
    expect_tensor(g, inputs[i].type());
    wanted.push_back(i);
  }
  for (size_t i = 0; i < g.node().outputs().size(); ++i) {
    if (!g.has_incoming(i)) continue;
    seeded.push_back(i);
    seeds.push_back(g.incoming(i));
  }

  // Each branch takes the inputs of both, to give zeros for the other's.
  Operation back{.op = If{types_of(picked(inputs, wanted))}};
  Vals arguments = {g.in(0)};
  size_t first = 0;
  for (const auto& branch : g.node().bodies) {
    Body body(g.builder());
    const Vals own = body.take(inputs);
    Vals own_seeds = body.take(seeds);
    const Vals copies = copy_graph(body.builder(), *branch, part(own, first, branch->inputs().size()));
    const Vals outputs = picked(copies_of(branch->outputs(), copies), seeded);
    for (size_t i = 0; i < outputs.size(); ++i) {
      expect_tensor(g, outputs[i].type());
      own_seeds[i] = reshape(own_seeds[i], {shape_of(outputs[i])});
    }
    back.bodies.push_back(
        body.finish(all_gradients(body.builder(), outputs, own_seeds, picked(own, wanted))));
    first += branch->inputs().size();
    append(arguments, inputs);
    append(arguments, seeds);
  }
  const Vals gradients = g.builder().add_all(std::move(back), arguments);
  for (size_t i = 0; i < wanted.size(); ++i) g.add(1 + wanted[i], gradients[i]);
}

void loop_gradient(Grad& g) { LoopGradient(g).add_gradients(); }

}  // namespace sardonyx

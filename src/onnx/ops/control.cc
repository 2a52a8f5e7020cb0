// If, and the three loops. Scan and SequenceMap are Loops whose bodies pick their items by the iteration
// number.

#include "onnx/body.h"
#include "onnx/import.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/sequence.h"

namespace sardonyx::onnx {
namespace {

Vals joined(Vals first, const Vals& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The inputs from `first` up to but excluding `last`, which must all be there.
Vals inputs_between(const Import& n, size_t first, size_t last) {
  Vals inputs;
  for (size_t i = first; i < last; ++i) inputs.push_back(n.input(i));
  return inputs;
}

/// The declared outputs of a body that follow the `skipped` ones.
std::span<const ValueInfo> items_of(const Closure& body, size_t skipped) {
  if (body.graph.outputs.size() < skipped) {
    fail(ErrorCode::kInvalidModel, "its body has {} outputs, but needs at least {}",
         body.graph.outputs.size(), skipped);
  }
  return std::span(body.graph.outputs).subspan(skipped);
}

/// For a body that never ends its loop early.
Vals going_on(Body& body, const Vals& results) {
  return joined({body.builder().scalar(DType::kBool, 1)}, results);
}

Vals import_if(Import& n) {
  const Val condition = n.input(0);
  const Closure if_true = Closure::of(n, "then_branch");
  const Closure if_false = Closure::of(n, "else_branch");
  const Depth depth = n.scope().depth();
  if (const auto known = condition.number())
    return (*known != 0 ? if_true : if_false).call(n.builder(), depth, {});

  const size_t count = if_true.graph.outputs.size();
  if (count == 0) return {};
  const Body first(n.builder(), depth, count, [&](Body& body) { return body.call(if_true, {}); });
  const Body second(n.builder(), depth, count, [&](Body& body) { return body.call(if_false, {}); });
  If branch;
  for (size_t i = 0; i < count; ++i) {
    branch.outputs.push_back(
        either((first.fails() ? second : first).output(i), (second.fails() ? first : second).output(i)));
  }
  return n.builder().add_all(Operation{.op = branch, .bodies = {first.graph(), second.graph()}},
                             joined(joined({condition}, first.captured()), second.captured()));
}

/// Some exporters declare the iteration number and the condition with one axis, and rely on that.
Val as_declared(Val scalar, const GraphProto& body, size_t input) {
  const bool has_axis =
      input < body.inputs.size() && body.inputs[input].shape && body.inputs[input].shape->size() == 1;
  return has_axis ? with_rank(scalar, 1) : scalar;
}

Vals import_loop(Import& n) {
  const Closure closure = Closure::of(n, "body");
  LoopParts parts{n.optional_input(0), n.optional_input(1), inputs_between(n, 2, n.input_count())};
  parts.declared_items = items_of(closure, 1 + parts.carried.size());
  parts.collections.resize(parts.declared_items.size());
  return add_loop(n.builder(), n.scope().depth(), parts, [&](Body& body, Val iteration, const Vals& carried) {
    const Val condition = body.builder().scalar(DType::kBool, 1);  // or the body would not run
    return body.call(
        closure, joined({as_declared(iteration, closure.graph, 0), as_declared(condition, closure.graph, 1)},
                        carried));
  });
}

/// One integer for each of `count` things, zero by default.
Shape list_attr(const Import& n, std::string_view name, size_t count) {
  Shape values = n.has(name) ? n.ints_attr(name) : Shape(count);
  require(values.size() == count, "its attribute '{}' needs {} values, but has {}", name, count,
          values.size());
  return values;
}

struct Scan {
  Closure closure;
  Vals states;
  Vals sequences;
  Shape axes;
  Shape backwards;
  std::vector<Loop::Collection> collections;
};

Val sizes_on(const Vals& tensors, const Shape& axes) {
  std::vector<Extent> sizes;
  for (size_t i = 0; i < tensors.size(); ++i)
    sizes.emplace_back(size_of(tensors[i], normalize_axis(axes[i], tensors[i].rank())));
  return make_shape(tensors.front().builder(), sizes);
}

Vals add_scan(Builder& builder, Depth depth, const Scan& scan) {
  const LoopParts parts{sizes_on(scan.sequences, scan.axes),
                        {},
                        scan.states,
                        scan.collections,
                        items_of(scan.closure, scan.states.size())};
  return add_loop(builder, depth, parts, [&](Body& body, Val iteration, Vals inputs) {
    for (size_t i = 0; i < scan.sequences.size(); ++i) {
      const Val position = scan.backwards[i] != 0 ? -1 - iteration : iteration;
      inputs.push_back(gather(body.capture(scan.sequences[i]), position, static_cast<int>(scan.axes[i])));
    }
    return going_on(body, body.call(scan.closure, inputs));
  });
}

/// Opset 8 scans each row of a batch, as far as that row's length, and pads what it collects.
Vals add_batched_scan(Import& n, const Scan& batch) {
  const Vals batched = joined(batch.states, batch.sequences);
  LoopParts parts{.counts = sizes_on(batched, Shape(batched.size()))};
  parts.collections.resize(batch.closure.graph.outputs.size());
  return add_loop(n.builder(), n.scope().depth(), parts, [&](Body& body, Val row, const Vals& /*carried*/) {
    Scan scan{body.capture(batch.closure),
              body.capture(batch.states),
              body.capture(batch.sequences),
              batch.axes,
              batch.backwards,
              batch.collections};
    for (Val& state : scan.states) state = gather(state, row, 0);
    for (Val& sequence : scan.sequences) sequence = gather(sequence, row, 0);
    if (!n.has_input(0)) return going_on(body, add_scan(body.builder(), body.depth(), scan));

    const Val length = gather(body.capture(n.input(0)), row, 0);
    const Val longest = size_of(scan.sequences.front(), 0);
    for (Val& sequence : scan.sequences) sequence = gather(sequence, iota(length), 0);
    Vals results = add_scan(body.builder(), body.depth(), scan);
    for (size_t i = scan.states.size(); i < results.size(); ++i)
      results[i] = pad(results[i], 0, 0, longest - length);
    return going_on(body, results);
  });
}

Vals import_scan(Import& n) {
  const bool batched = n.opset() < 9;
  const size_t first = batched ? 1 : 0;
  const int64_t scanned = n.int_attr("num_scan_inputs");
  require(scanned >= 1 && static_cast<size_t>(scanned) + first <= n.input_count(),
          "it cannot scan {} of its {} inputs", scanned, n.input_count());
  const auto count = static_cast<size_t>(scanned);
  Scan scan{.closure = Closure::of(n, "body"),
            .states = inputs_between(n, first, n.input_count() - count),
            .sequences = inputs_between(n, n.input_count() - count, n.input_count()),
            .axes = list_attr(n, "scan_input_axes", count),
            .backwards = list_attr(n, batched ? "directions" : "scan_input_directions", count)};
  const size_t collected = items_of(scan.closure, scan.states.size()).size();
  const Shape axes = list_attr(n, "scan_output_axes", collected);
  const Shape reversed = list_attr(n, "scan_output_directions", collected);
  for (size_t i = 0; i < collected; ++i)
    scan.collections.push_back({.axis = axes[i], .reversed = reversed[i] != 0});
  return batched ? add_batched_scan(n, scan) : add_scan(n.builder(), n.scope().depth(), scan);
}

Vals import_sequence_map(Import& n) {
  const Closure closure = Closure::of(n, "body");
  const auto is_sequence = [](Val value) { return value.type().kind == Type::Kind::kSequence; };
  std::vector<Extent> lengths = {sequence_length(n.input(0))};
  for (const Val other : inputs_between(n, 1, n.input_count())) {
    if (is_sequence(other)) lengths.emplace_back(sequence_length(other));
  }
  LoopParts parts{.counts = make_shape(n.builder(), lengths)};
  parts.collections.assign(closure.graph.outputs.size(), {.as_sequence = true});
  return add_loop(n.builder(), n.scope().depth(), parts,
                  [&](Body& body, Val position, const Vals& /*carried*/) {
                    Vals inputs = body.capture(n.inputs());
                    for (Val& input : inputs) {
                      if (is_sequence(input)) input = sequence_at(input, position);
                    }
                    return going_on(body, body.call(closure, inputs));
                  });
}

}  // namespace

Family control_family() {
  return {kOnnxDomain,
          {
              {"If", import_if},
              {"Loop", import_loop},
              {"Scan", import_scan},
              {"SequenceMap", import_sequence_map},
          }};
}

}  // namespace sardonyx::onnx

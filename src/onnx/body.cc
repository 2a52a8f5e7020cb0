#include "onnx/body.h"

namespace sardonyx::onnx {
namespace {

// The attempts multiply in nested loops. Past these limits, carried types are left for the run to show.
constexpr int kMostAttempts = 5;
constexpr int kDeepestTypedLoop = 3;

/// Whether `joined` gives up something that `assumed` still held. A size that already differs from the
/// `initial` one is a symbol of the loop's own, which covers any size.
bool is_weaker(const Type& joined, const Type& assumed, const Type& initial) {
  if (joined.kind != assumed.kind || joined.optional != assumed.optional || joined.ranked != assumed.ranked) {
    return true;
  }
  for (int axis = 0; axis < joined.rank(); ++axis) {
    const bool held = initial.ranked && assumed.dims[axis] == initial.dims[axis];
    if ((held || assumed.dims[axis].known()) && joined.dims[axis] != assumed.dims[axis]) return true;
  }
  return false;
}

/// Weakens the types that the body's results do not keep to. False if there is none.
bool weaken(std::vector<Type>& assumed, const Vals& initial, const Body& body) {
  bool changed = false;
  for (size_t i = 0; i < assumed.size() && !body.fails(); ++i) {
    Type joined = either(assumed[i], body.output(1 + i));
    if (!is_weaker(joined, assumed[i], initial[i].type())) continue;
    assumed[i] = std::move(joined);
    changed = true;
  }
  return changed;
}

/// A size that is known only during an iteration is taken from the declaration, or else is zero.
void describe_missing_item(Loop::Collection& collection, const Type& item, const ValueInfo& declared) {
  if (declared.dtype != DType::kUndefined) collection.dtype = declared.dtype;
  if (item.dtype != DType::kUndefined) collection.dtype = item.dtype;
  if (declared.shape) {
    for (const DeclaredDim& dim : *declared.shape) collection.shape.push_back(dim.size.value_or(0));
  }
  if (!item.ranked) return;
  collection.shape.resize(item.dims.size());
  for (int axis = 0; axis < item.rank(); ++axis) {
    if (item.dims[axis].known()) collection.shape[axis] = item.dims[axis].value();
  }
}

Type collected_type(const Loop::Collection& collection, const Type& item, const Dim& count) {
  if (!item.is_tensor()) return collection.as_sequence ? Type{.kind = Type::Kind::kSequence} : Type();
  Type type = with_new_symbols(item);
  if (collection.as_sequence) {
    type.kind = Type::Kind::kSequence;
  } else if (type.ranked) {
    type.dims.insert(type.dims.begin() + normalize_axis(collection.axis, type.rank() + 1), count);
  }
  return type;
}

Dim iteration_count(const LoopParts& parts, const Body& body) {
  const auto is_true = [](const Var* var) { return var->contents == Dims{1}; };
  const bool runs_to_end =
      is_true(body.graph()->outputs()[0]) && (!parts.condition || is_true(parts.condition.var()));
  if (!runs_to_end || !parts.counts) return Dim::unknown();
  const std::optional<Dims>& counts = parts.counts.var()->contents;
  return counts && !counts->empty() ? max(counts->front(), 0) : Dim::unknown();
}

}  // namespace

Closure Closure::of(const Import& n, std::string_view attribute) {
  Closure closure{n.graph_attr(attribute)};
  for (const std::string& name : closure.graph.captures) closure.captures.push_back(n.scope().find(name));
  return closure;
}

Vals Closure::call(Builder& builder, Depth depth, const Vals& inputs) const {
  if (inputs.size() > graph.inputs.size() ||
      inputs.size() + graph.initializers.size() < graph.inputs.size()) {
    fail(ErrorCode::kInvalidModel, "its graph has {} inputs, but gets {}", graph.inputs.size(),
         inputs.size());
  }
  Scope scope(builder, depth);
  for (size_t i = 0; i < captures.size(); ++i) scope.define(graph.captures[i], captures[i]);
  for (size_t i = 0; i < inputs.size(); ++i) scope.define(graph.inputs[i].name, inputs[i]);
  const std::string origin = builder.origin();
  Vals outputs = scope.import(graph);
  builder.set_origin(origin);
  return outputs;
}

Body::Body(const Builder& outer, Depth depth, size_t output_count, FunctionRef<Vals(Body&)> build)
    : graph_(std::make_shared<Graph>(outer.graph().evaluator())), builder_(*graph_), depth_(depth) {
  builder_.set_origin(outer.origin());
  Vals outputs;
  try {
    outputs = build(*this);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    builder_.set_origin({});
    outputs.assign(output_count, builder_.add(Fail{error.what()}, {}));
    fails_ = true;
  }
  if (outputs.size() != output_count) {
    fail(ErrorCode::kInvalidModel, "its graph has {} outputs, but needs {}", outputs.size(), output_count);
  }
  for (const Val output : outputs) graph_->add_output(output.var());
  graph_->prune();
}

Val Body::capture(Val outer) {
  Val& stand_in = stand_ins_[outer.var()];
  if (stand_in) return stand_in;
  if (outer.is_constant()) return stand_in = builder_.constant(outer.var()->constant);
  captured_.push_back(outer);
  return stand_in = builder_.input(outer.type(), outer.var()->name);
}

Vals Body::capture(const Vals& outer) {
  Vals inner;
  for (const Val value : outer) inner.push_back(capture(value));
  return inner;
}

Vals add_loop(Builder& builder, Depth depth, LoopParts parts,
              FunctionRef<Vals(Body& body, Val iteration, const Vals& carried)> iterate) {
  ++depth.loops;
  std::vector<Type> types;
  for (const Val value : parts.carried) types.push_back(value.type());
  const size_t first_item = 1 + types.size();
  if (types.empty() && parts.collections.empty()) return {};

  std::optional<Body> body;
  for (int attempt = 0; attempt == 0 || weaken(types, parts.carried, *body); ++attempt) {
    if (attempt == kMostAttempts || depth.loops > kDeepestTypedLoop) types.assign(types.size(), Type());
    body.emplace(builder, depth, first_item + parts.collections.size(), [&](Body& inner) {
      const Val iteration = inner.builder().input(Type::tensor(DType::kInt64, {}));
      Vals carried;
      for (const Type& type : types) carried.push_back(inner.builder().input(type));
      return iterate(inner, iteration, carried);
    });
  }

  const Dim count = iteration_count(parts, *body);
  for (size_t i = 0; i < parts.collections.size(); ++i) {
    const Type& item = body->output(first_item + i);
    describe_missing_item(parts.collections[i], item,
                          i < parts.declared_items.size() ? parts.declared_items[i] : ValueInfo());
    types.push_back(collected_type(parts.collections[i], item, count));
  }
  Vals inputs = {parts.counts, parts.condition};
  inputs.insert(inputs.end(), parts.carried.begin(), parts.carried.end());
  inputs.insert(inputs.end(), body->captured().begin(), body->captured().end());
  return builder.add_all(Operation{.op = Loop{parts.collections, types}, .bodies = {body->graph()}}, inputs);
}

}  // namespace sardonyx::onnx

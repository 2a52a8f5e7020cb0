// Sequences and optionals. SequenceMap is a loop, and so is in control.cc.

#include "ops/sequence.h"

#include "onnx/import.h"
#include "ops/control.h"

namespace sardonyx::onnx {
namespace {

Val construct(Import& n) {
  n.input(0);
  return n.builder().add(MakeSequence{}, n.inputs());
}

Val empty(Import& n) { return n.builder().add(MakeSequence{n.dtype_attr("dtype", DType::kFloat32)}, {}); }
Val insert(Import& n) { return sequence_insert(n.input(0), n.input(1), n.optional_input(2)); }
Val erase(Import& n) { return n.builder().add(SequenceErase{}, {n.input(0), n.optional_input(1)}); }
Val at(Import& n) { return sequence_at(n.input(0), n.input(1)); }
Val length(Import& n) { return sequence_length(n.input(0)); }
Val join(Import& n) { return join_sequence(n.input(0), {n.int_attr("axis"), n.flag("new_axis")}); }

Val split(Import& n) {
  const SplitToSequence how{.axis = n.axis_attr("axis", n.input(0).rank(), 0),
                            .drops_axis = !n.has_input(1) && !n.flag("keepdims", true)};
  return n.builder().add(how, {n.input(0), n.optional_input(1)});
}

Val optional(Import& n) { return n.has_input(0) ? n.input(0) : n.builder().add(MakeNone{}, {}); }

bool is_there(const Type& type) { return type.kind != Type::Kind::kUnknown && !type.optional; }

Val has_element(Import& n) {
  if (!n.has_input(0) || n.input(0).type() == none_type()) return n.builder().scalar(DType::kBool, 0);
  return is_there(n.input(0).type()) ? n.builder().scalar(DType::kBool, 1)
                                     : n.builder().add(HasValue{}, {n.input(0)});
}

Val get_element(Import& n) {
  return is_there(n.input(0).type()) ? n.input(0) : n.builder().add(ExpectValue{}, {n.input(0)});
}

}  // namespace

Family sequence_family() {
  return {kOnnxDomain,
          {
              Importer("SequenceConstruct", construct).for_any_rank(),
              {"SequenceEmpty", empty},
              Importer("SequenceInsert", insert).for_any_rank(),
              Importer("SequenceErase", erase).for_any_rank(),
              Importer("SequenceAt", at).for_any_rank(),
              Importer("SequenceLength", length).for_any_rank(),
              Importer("ConcatFromSequence", join).for_any_rank(),
              {"SplitToSequence", split},
              Importer("Optional", optional).for_any_rank(),
              Importer("OptionalHasElement", has_element).for_any_rank(),
              Importer("OptionalGetElement", get_element).for_any_rank(),
          }};
}

}  // namespace sardonyx::onnx

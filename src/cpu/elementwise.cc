#include "ops/elementwise.h"

#include "cpu/broadcast_chain.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

Step bind_chain(const ChainRunner& runner, Binding& b) {
  SmallVector<const Operand*, 8> inputs;
  for (size_t i = 0; i < b.input_count(); ++i) {
    inputs.push_back(&b.in(i));
    if (b.in(i).size == b.out(0).size && runner.input_size(i) == runner.result_size()) b.may_overwrite(0, i);
  }
  return [chain = BroadcastChain(runner, inputs, b.out(0).shape).in_any_order()](const Call& call) {
    chain.run(call.team, call.inputs, call.out(0));
  };
}

Kernel chain_kernel(const Preparation& p, const Chain& chain) {
  return {.bind = [runner = runner_for(p, chain)](Binding& b) { return bind_chain(runner, b); }};
}

Kernel prepare_elementwise(Preparation& p) {
  const MathOp& op = p.attrs<Elementwise>().op;
  if (op.fn == Math::kBitCast) {
    return {.bind = [](Binding& b) {
      b.view(0, 0);
      return Step();
    }};
  }
  return chain_kernel(p, chain_of(p.operation().op, result_dtype(op, p.in(p.input_count() - 1).dtype)));
}

Kernel prepare_map(Preparation& p) { return chain_kernel(p, p.attrs<Map>().chain); }

}  // namespace

KernelTable elementwise_kernels() {
  return {{Elementwise::def, prepare_elementwise}, {Map::def, prepare_map}};
}

}  // namespace sardonyx::cpu

// The CUDA back end, and the two functions by which libsardonyx reaches it: see api/providers.cc.

#include <algorithm>

#include "cuda/ops/operator.h"
#include "cuda/passes/passes.h"
#include "cuda/stream.h"

namespace sardonyx::cuda {
namespace {

Step bind(Binding& b, Engine& engine, const Operator& entry, uint64_t constant_inputs) {
  const Operand& out = b.out(0);
  const Operand& bare = b.bare_out();
  Site site{b,
            engine,
            {{Place::output(0), out.dtype, out.shape}, b.operation().epilogue, {}, bare.dtype},
            constant_inputs};
  for (size_t i = b.own_input_count(); i < b.input_count(); ++i) site.result.inputs.push_back(site.input(i));
  if (bare.size == out.size) return entry.bind(site);

  // The epilogue broadcasts the primitive's result, so it must be a kernel of its own.
  const Located between{Place::scratch(b.scratch(bare.byte_size())), bare.dtype, bare.shape};
  const Step first = entry.bind({b, engine, {.to = between, .bare_dtype = bare.dtype}, constant_inputs});
  return in_turn(first, bind_epilogue(site, between.place));
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const Provider& provider)
      : name_(provider.name), engine_(std::make_shared<Engine>(parse_options(provider))) {}

  std::string_view name() const override { return name_; }
  Device device() const override { return engine_->device(); }
  void lower(Graph& graph, bool optimize) const override { cuda::lower(graph, *engine_, optimize); }
  bool supports(const Node& node) const override { return is_supported(node); }
  std::unique_ptr<Queue> make_queue() const override { return std::make_unique<Stream>(engine_); }

  Kernel prepare(Preparation& preparation) const override {
    uint64_t constants = 0;
    for (size_t i = 0; i < std::min<size_t>(preparation.input_count(), 64); ++i) {
      if (preparation.has(i) && preparation.constant(i) != nullptr) constants |= uint64_t{1} << i;
    }
    return {.bind = [engine = engine_, entry = find_operator(preparation.operation().op),
                     constants](Binding& b) { return bind(b, *engine, *entry, constants); }};
  }

 private:
  std::string name_;
  std::shared_ptr<Engine> engine_;
};

}  // namespace
}  // namespace sardonyx::cuda

/// Throws if the driver or NVRTC is missing. It does not start CUDA, which is slow and does not survive a
/// fork.
extern "C" [[gnu::visibility("default")]] void sardonyx_cuda_probe() { sardonyx::cuda::toolchain_versions(); }

extern "C" [[gnu::visibility("default")]] void sardonyx_cuda_backend(
    const sardonyx::Provider& provider, std::shared_ptr<const sardonyx::Backend>& backend) {
  backend = std::make_shared<const sardonyx::cuda::CudaBackend>(provider);
}

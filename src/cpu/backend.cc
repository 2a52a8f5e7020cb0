#include "cpu/backend.h"

#include <algorithm>
#include <cstring>

#include "base/narrow_float.h"
#include "cpu/families.h"
#include "cpu/fast_matmul.h"
#include "cpu/kernels/isa.h"
#include "cpu/lower.h"
#include "ops/elementwise.h"
#include "runtime/evaluate.h"
#include "runtime/program.h"

namespace sardonyx::cpu {
namespace {

KernelTable all_kernels() {
  const std::initializer_list<KernelTable> families = {
      // Arithmetic
      elementwise_kernels(),
      convert_text_kernels(),
      reduce_kernels(),
      cumulate_kernels(),
      normalize_kernels(),
      random_kernels(),
      fourier_kernels(),
      determinant_kernels(),

      // Movement and indexing
      movement_kernels(),
      pad_kernels(),
      gather_kernels(),
      scatter_kernels(),
      search_kernels(),

      // Training
      backward_kernels(),
      update_kernels(),

      // Dead work
      live_rows_kernels(),

      // Matrices
      grouped_matmul_kernels(),
      matmul_kernels(),
      attention_kernels(),
      linear_attention_kernels(),
      rotation_kernels(),
      recurrent_kernels(),

      // Images
      conv_kernels(),
      conv_chain_kernels(),
      pool_kernels(),
      planar_pool_kernels(),
      resize_kernels(),

      // Control flow and containers
      control_kernels(),
      sequence_kernels(),

      // Classical models, text and quantization
      quantize_kernels(),
      block_matmul_kernels(),
      cache_kernels(),
      tree_kernels(),
      tabular_kernels(),
      text_kernels(),
      ngram_kernels(),
      sample_kernels(),
      box_kernels(),
      fold_blocks_kernels(),
      integer_kernels(),
  };
  KernelTable table;
  for (const KernelTable& family : families) table.insert(table.end(), family.begin(), family.end());
  return table;
}

class HostQueue final : public Queue {
 public:
  std::shared_ptr<void> allocate(size_t bytes) override { return sardonyx::allocate(bytes); }
  std::shared_ptr<void> allocate_arena(size_t bytes) override { return allocate_lasting(bytes); }
  void copy(void* to, Device /*to_device*/, const void* from, Device /*from_device*/, size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void execute(Plan& /*plan*/, std::span<void* const> /*addresses*/, FunctionRef<void()> steps) override {
    steps();
  }
  void finish() override {}
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(bool fast) : fast_(fast) { select_isa(); }

  std::string_view name() const override { return "CPUExecutionProvider"; }
  Device device() const override { return {}; }
  void lower(Graph& graph, bool optimize) const override {
    cpu::lower(graph, optimize, [&](const Node& node) {
      const KernelEntry* entry = find(node.op);
      return entry != nullptr && entry->accepts_epilogue(node);
    });
  }
  bool supports(const Node& node) const override { return find(node.op) != nullptr; }
  Kernel prepare(Preparation& preparation) const override {
    if (std::optional<Kernel> kernel = fast_ ? prepare_fast_matmul(preparation) : std::nullopt)
      return *kernel;
    const Op& op = preparation.operation().op;
    const KernelEntry* entry = find(op);
    if (entry == nullptr) fail(ErrorCode::kNotImplemented, "there is no CPU kernel for {}", op.def().name);
    return entry->prepare(preparation);
  }
  std::unique_ptr<Queue> make_queue() const override { return std::make_unique<HostQueue>(); }

 private:
  const KernelEntry* find(const Op& op) const {
    const auto entry = std::ranges::find(kernels_, &op.def(), [](const KernelEntry& e) { return &e.op(); });
    return entry != kernels_.end() ? &*entry : nullptr;
  }

  bool fast_;
  KernelTable kernels_ = all_kernels();
};

/// Kernels take narrow floats only once `lower` has had its say, except those that move or convert them.
bool needs_lowering(const Operation& operation, std::span<const Tensor> inputs) {
  const OpDef& def = operation.op.def();
  const auto* elementwise = operation.op.as<Elementwise>();
  const bool converts =
      elementwise != nullptr && (elementwise->op.fn == Math::kCast || elementwise->op.fn == Math::kBitCast);
  return !def.dynamic && !def.moves_only && !converts &&
         std::ranges::any_of(inputs, [](const Tensor& input) { return is_narrow_float(input.dtype()); });
}

std::vector<Tensor> evaluate_lowered(const Operation& operation, std::span<const Tensor> inputs) {
  const auto graph = std::make_shared<Graph>();
  Builder builder(*graph);
  Vals constants;
  for (const Tensor& input : inputs) constants.push_back(input ? builder.constant(input) : Val());
  for (const Val output : builder.add_all(operation, constants)) graph->add_output(output.var());
  std::vector<Value> results(graph->outputs().size());
  Team team(1);
  const RunOptions options;
  Run run{team, options};
  Program(graph, {.backends = {backend()}, .optimize = false}).run(run, {}, results);
  std::vector<Tensor> outputs(results.size());
  std::ranges::transform(results, outputs.begin(), &Value::tensor);
  return outputs;
}

}  // namespace

std::shared_ptr<const Backend> backend() {
  static const auto instance = std::make_shared<const CpuBackend>(false);
  return instance;
}

std::shared_ptr<const Backend> fast_backend() {
  static const auto instance = std::make_shared<const CpuBackend>(true);
  return instance;
}

std::vector<Tensor> evaluate(const Operation& operation, std::span<const Tensor> inputs) {
  if (needs_lowering(operation, inputs)) return evaluate_lowered(operation, inputs);
  return sardonyx::evaluate(Target{.backends = {backend()}}, operation, inputs);
}

}  // namespace sardonyx::cpu

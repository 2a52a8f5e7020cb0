// A dense layer on one core, as a compiled program runs it. The counter "ceiling" is its share of what the
// core's multiply-add units can do. Each call takes other weights, so that they come from memory as they do
// in a model.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <deque>

#include "ceiling.h"
#include "cpu/backend.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "runtime/program.h"

namespace sardonyx::bench {
namespace {

Tensor filled(const Shape& shape) {
  const Tensor tensor(DType::kFloat32, shape);
  uint32_t state = 1;
  for (float& x : tensor.elements<float>())
    x = static_cast<float>((state = state * 1664525 + 1013904223) >> 8) * 0x1p-24F - 0.5F;
  return tensor;
}

std::shared_ptr<Graph> dense_layer(const Tensor& input, const Tensor& weights) {
  auto graph = std::make_shared<Graph>();
  Builder b(*graph);
  graph->add_output(
      (matmul(b.input(Type::of(input)), b.constant(weights)) + b.constant(filled({weights.shape()[1]})))
          .var());
  return graph;
}

void dense(benchmark::State& state) {
  const int64_t rows = state.range(0);
  const Tensor input = filled({rows, state.range(1)});
  const Tensor weights = filled({state.range(1), state.range(2)});
  constexpr size_t kBeyondCaches = size_t{64} << 20;
  std::deque<Program> layers;
  while (layers.size() < std::clamp<size_t>(kBeyondCaches / weights.byte_size(), 1, 128)) {
    layers.emplace_back(dense_layer(input, weights), Target{.backends = {cpu::backend()}});
  }

  Team team(1);
  const RunOptions options;
  Run run{team, options};
  const std::array<Value, 1> inputs = {input};
  std::array<Value, 1> outputs;
  for (const Program& layer : layers) layer.run(run, inputs, outputs);
  std::vector<double> seconds;
  for ([[maybe_unused]] const auto iteration : state) {
    outputs[0] = {};
    const auto start = std::chrono::steady_clock::now();
    layers[seconds.size() % layers.size()].run(run, inputs, outputs);
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  const double speed = 2.0 * static_cast<double>(rows * weights.size()) / seconds[seconds.size() / 2];
  state.counters["GFLOP/s"] = speed * 1e-9;
  state.counters["ceiling"] = speed / measure_fma_ceiling();
}

void with_shapes(benchmark::internal::Benchmark* benchmark, const std::vector<std::vector<int64_t>>& shapes) {
  for (const auto& shape : shapes) benchmark->Args(shape);
  benchmark->ArgNames({"rows", "depth", "columns"})->Unit(benchmark::kMicrosecond)->MinTime(0.1);
}

BENCHMARK(dense)->Name("transformer")->Apply([](benchmark::internal::Benchmark* b) {
  with_shapes(b, {{128, 768, 768},
                  {128, 768, 3072},
                  {128, 3072, 768},
                  {256, 384, 384},
                  {256, 384, 1536},
                  {256, 1536, 384}});
});
BENCHMARK(dense)->Name("pointwise_convolution")->Apply([](benchmark::internal::Benchmark* b) {
  with_shapes(b, {{3136, 64, 256},
                  {3136, 256, 64},
                  {784, 128, 512},
                  {784, 512, 128},
                  {196, 1024, 256},
                  {49, 512, 2048}});
});
BENCHMARK(dense)->Name("few_rows")->Apply([](benchmark::internal::Benchmark* b) {
  with_shapes(
      b, {{1, 768, 3072}, {4, 768, 3072}, {8, 768, 3072}, {16, 384, 384}, {16, 384, 1536}, {16, 1536, 384}});
});

}  // namespace
}  // namespace sardonyx::bench

#include "sardonyx/session.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <protozero/pbf_writer.hpp>
#include <thread>

#include "sardonyx/stream.h"

// Each block from the engine's allocator comes with one `new` for its owner, so this counts those too.
namespace {
std::atomic<int64_t> allocations{0};
}

void* operator new(size_t bytes) {
  ++allocations;
  if (void* block = std::malloc(bytes + 1)) return block;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes + 1);
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

namespace sardonyx {
namespace {

using protozero::pbf_writer;

Tensor waves(const Shape& shape, float phase = 0) {
  Tensor tensor(DType::kFloat32, shape);
  for (float& element : tensor.elements<float>()) element = 0.2F * std::sin(phase += 1);
  return tensor;
}

/// Writes a ModelProto whose nodes have default attributes.
class ModelWriter {
 public:
  /// Floats, with -1 for an open size.
  void input(const std::string& name, const Shape& shape) {
    pbf_writer graph(graph_);
    pbf_writer info(graph, 11);
    info.add_string(1, name);
    pbf_writer type(info, 2);
    pbf_writer tensor(type, 1);
    tensor.add_int32(1, static_cast<int>(DType::kFloat32));
    pbf_writer dims(tensor, 2);
    for (const int64_t size : shape) pbf_writer(dims, 1).add_int64(1, size);
  }

  void constant(const std::string& name, const Tensor& value) {
    pbf_writer graph(graph_);
    pbf_writer tensor(graph, 5);
    tensor.add_packed_int64(1, value.shape().begin(), value.shape().end());
    tensor.add_int32(2, static_cast<int>(value.dtype()));
    tensor.add_string(8, name);
    tensor.add_bytes(9, static_cast<const char*>(value.data()), value.byte_size());
  }

  void node(const std::string& output, const std::string& op_type, const std::vector<std::string>& inputs) {
    pbf_writer graph(graph_);
    pbf_writer node(graph, 1);
    for (const std::string& name : inputs) node.add_string(1, name);
    node.add_string(2, output);
    node.add_string(4, op_type);
  }

  std::string finish(const std::vector<std::string>& outputs) {
    pbf_writer graph(graph_);
    for (const std::string& name : outputs) pbf_writer(graph, 12).add_string(1, name);
    std::string bytes;
    pbf_writer model(bytes);
    model.add_int64(1, 10);
    model.add_message(7, graph_);
    pbf_writer(model, 8).add_int64(2, 20);
    return bytes;
  }

 private:
  std::string graph_;
};

/// Convolution, pooling, shape arithmetic, a product, a norm and a softmax, with two outputs.
Session load_network() {
  ModelWriter m;
  m.input("x", {-1, 8, -1, -1});
  m.constant("filters", waves({32, 8, 3, 3}));
  m.constant("weights", waves({32, 48}));
  m.constant("scale", waves({48}));
  m.constant("rows", Tensor::of<int64_t>({2}, std::vector<int64_t>{0, -1}));
  m.node("convolved", "Conv", {"x", "filters"});
  m.node("features", "Relu", {"convolved"});
  m.node("pooled", "GlobalAveragePool", {"features"});
  m.node("flat", "Reshape", {"pooled", "rows"});
  m.node("product", "MatMul", {"flat", "weights"});
  m.node("normal", "LayerNormalization", {"product", "scale"});
  m.node("shape", "Shape", {"product"});
  m.node("spread", "Expand", {"scale", "shape"});
  m.node("logits", "Add", {"normal", "spread"});
  m.node("scores", "Softmax", {"logits"});
  return Session::from_bytes(m.finish({"features", "scores"}));
}

std::vector<Value> images() {
  std::vector<Value> list;
  for (int64_t i = 0; i < 5; ++i)
    list.emplace_back(waves({1 + i % 3, 8, 5 + 9 * i, 40 - 7 * i}, static_cast<float>(i)));
  return list;
}

bool same_bits(const Value& a, const Value& b) {
  return a.tensor().shape() == b.tensor().shape() &&
         std::memcmp(a.tensor().data(), b.tensor().data(), a.tensor().byte_size()) == 0;
}

TEST(Session, AWarmRunAllocatesOnlyItsOutputs) {
  const Session session = load_network();
  const std::vector<Value> inputs = images();
  std::vector<Value> outputs(2);
  for (const Value& input : inputs) session.run({&input, 1}, outputs);
  for (const Value& input : inputs) {
    const int64_t before = allocations;
    session.run({&input, 1}, outputs);
    EXPECT_EQ(allocations - before, std::ssize(outputs));
  }
}

TEST(Stream, KeepsItsStateUntilReset) {
  ModelWriter m;
  m.input("x", {1});
  m.input("sum", {1});
  m.node("next", "Add", {"x", "sum"});
  m.node("y", "Neg", {"next"});
  const Value two = Tensor::of({1}, std::vector{2.0F});
  Stream stream(Session::from_bytes(m.finish({"y", "next"})), {{"next", "sum"}});
  const auto step = [&] { return stream.run({{"x", two}})[0].tensor().elements<float>()[0]; };
  EXPECT_EQ(step(), -2);
  EXPECT_THROW(stream.run({{"x", waves({2})}}), Error);
  EXPECT_EQ(step(), -4);
  EXPECT_TRUE(stream.run({{"x", two}})[1].is_none());
  EXPECT_EQ(stream.state("sum").tensor().elements<float>()[0], 6);
  stream.reset();
  EXPECT_EQ(step(), -2);
}

TEST(Session, ConcurrentRunsEqualSerialOnes) {
  const std::vector<Value> inputs = images();
  std::vector<std::vector<Value>> expected;
  const Session serial = load_network();
  for (const Value& input : inputs) expected.push_back(serial.run({{"x", input}}));

  const Session shared = load_network();
  std::vector<std::jthread> callers;
  for (size_t caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      for (size_t round = 0; round < 40; ++round) {
        const size_t index = (caller + round * (caller + 1)) % inputs.size();
        const std::vector<Value> outputs = shared.run({{"x", inputs[index]}});
        EXPECT_TRUE(same_bits(outputs[0], expected[index][0]) && same_bits(outputs[1], expected[index][1]));
      }
    });
  }
}

TEST(Session, NeedsItsBytesOnlyWhileItLoads) {
  ModelWriter m;
  m.constant("w", waves({100, 100}));
  std::string bytes = m.finish({"w"});
  const Session session = Session::from_bytes(bytes);
  bytes.assign(bytes.size(), '\0');
  EXPECT_TRUE(same_bits(session.run({})[0], waves({100, 100})));
}

TEST(Session, RefusesTheWrongNumberOfValues) {
  const Session session = load_network();
  const std::vector<Value> inputs = images();
  std::vector<Value> outputs(2);
  EXPECT_THROW(session.run(inputs, outputs), Error);
  EXPECT_THROW(session.run({}, outputs), Error);
  EXPECT_THROW(session.run(std::span(inputs).first(1), std::span(outputs).first(1)), Error);
}

}  // namespace
}  // namespace sardonyx

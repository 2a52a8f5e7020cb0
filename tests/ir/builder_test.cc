#include "ir/builder.h"

#include <gtest/gtest.h>

#include "cpu/backend.h"
#include "ir/printer.h"
#include "ir/verify.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "passes/passes.h"
#include "sardonyx/error.h"

namespace sardonyx {
namespace {

TEST(Builder, FoldsSmallConstantsAtOnce) {
  Graph graph(cpu::evaluate);
  Builder builder(graph);
  EXPECT_EQ((sqrt(builder.scalar(DType::kFloat32, 16)) + 1).number(), 5);
  EXPECT_TRUE(graph.nodes().empty());
}

TEST(Builder, LeavesAFailingFoldToTheRun) {
  Graph graph(cpu::evaluate);
  Builder builder(graph);
  EXPECT_FALSE((builder.integer(1) / builder.integer(0)).is_constant());
}

TEST(Builder, TracksShapesThroughArithmetic) {
  Graph graph;
  Builder builder(graph);
  const Dim batch = Dim::unknown("batch");
  const Val x = builder.input(Type::tensor(DType::kFloat32, {batch, 6, 4}));
  const Val y = reshape(x, {size_of(x, 0) * size_of(x, 1) / 2, -1});
  EXPECT_TRUE(y.dims() == (Dims{batch * 3, 8}));
}

TEST(Graph, StaysWellFormedThroughThePasses) {
  Graph graph(cpu::evaluate);
  Builder builder(graph);
  const Val x = builder.input(Type::tensor(DType::kFloat32, {Dim::unknown("n"), 3, 5}));
  const Val moved = channels_first(x);
  graph.add_output(channels_last(exp(moved) + exp(moved) * 1).var());
  simplify(graph);
  verify(graph);
  fuse_elementwise(graph, [](const Node&) { return false; });
  verify(graph);
  ASSERT_EQ(graph.nodes().size(), 1U);
  EXPECT_NE(to_string(graph).find("Map{exp(r0) add(r1,r1)}(%0)"), std::string::npos) << to_string(graph);
}

TEST(Graph, VerifyFindsAUseBeforeItsDefinition) {
  Graph graph;
  Builder builder(graph);
  const Val first = exp(builder.input(Type::tensor(DType::kFloat32, {2})));
  const Val second = log(first);
  graph.set_input(first.var()->producer(), 0, second.var());
  EXPECT_THROW(verify(graph), Error);
}

}  // namespace
}  // namespace sardonyx

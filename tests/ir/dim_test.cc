#include "ir/dim.h"

#include <gtest/gtest.h>

#include "sardonyx/error.h"

namespace sardonyx {
namespace {

TEST(Dim, ProvesPolynomialIdentities) {
  const Dim batch = Dim::unknown("batch");
  const Dim length = Dim::unknown("length");
  EXPECT_TRUE(batch * 12 * length * 64 == length * 768 * batch);
  EXPECT_TRUE((batch + 1) * (batch - 1) == batch * batch - 1);
  EXPECT_TRUE(floor_div(batch * length * 768, batch * 64) == length * 12);
  EXPECT_TRUE(floor_div(length * 4 - 3, 2) == length * 2 - 2);
  EXPECT_TRUE((length - length).known());
  EXPECT_EQ(to_string(batch * 2 + 1), "2*batch+1");
}

TEST(Dim, SymbolsWithOneNameAreNotEqual) {
  const Dim a = Dim::unknown("n");
  const Dim b = Dim::unknown("n");
  EXPECT_FALSE(a == b);
  EXPECT_TRUE(may_equal(a, b));
  EXPECT_FALSE(broadcast(a, b) == a);
  EXPECT_TRUE(broadcast(broadcast(a, b), a) == broadcast(b, a));
  EXPECT_TRUE(broadcast(a, 7) == 7);
  EXPECT_TRUE(broadcast(a, 1) == a);
  EXPECT_TRUE(broadcast(min(a, 512), a) == a);
  EXPECT_FALSE(broadcast(min(b, 512), a) == a);
}

TEST(Dim, KeepsWhatItCannotDecide) {
  const Dim n = Dim::unknown();
  EXPECT_FALSE(floor_div(n, 2) * 2 == n);
  EXPECT_FALSE(min(n, 512) == n);
  EXPECT_TRUE(max(n, 0) == n);
  EXPECT_FALSE(max(n - 1, 0) == n - 1);
  EXPECT_FALSE(Dim::unknown_signed().provably_nonnegative());
}

TEST(Dim, IntegersRoundDownAndRefuseToOverflow) {
  EXPECT_EQ(floor_div(Dim(-7), 2).value(), -4);
  EXPECT_EQ(floor_div(Dim(7), -2).value(), -4);
  EXPECT_EQ(ceil_div(Dim(7), Dim(2)).value(), 4);
  EXPECT_THROW(Dim(INT64_MAX) + 1, Error);
  EXPECT_THROW(floor_div(Dim(INT64_MIN), -1), Error);
  EXPECT_THROW(floor_div(Dim(1), 0), Error);
}

TEST(Dim, ExpressionsStaySmall) {
  Dim dim = Dim::unknown("n");
  for (int i = 0; i < 1000; ++i) dim = floor_div(dim + 1, 2) + min(dim, 9);
  EXPECT_LT(to_string(dim).size(), 5000U);
}

}  // namespace
}  // namespace sardonyx

#include "runtime/memory_planner.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "base/memory.h"

namespace sardonyx {
namespace {

size_t place(std::vector<Block>& blocks) {
  std::vector<Block*> pointers;
  pointers.reserve(blocks.size());
  for (Block& block : blocks) pointers.push_back(&block);
  return place_blocks(pointers);
}

TEST(MemoryPlanner, AChainNeedsTwoBuffers) {
  std::vector<Block> blocks;
  for (size_t step = 0; step < 100; ++step) blocks.push_back({1024, step, step + 1});
  EXPECT_EQ(place(blocks), 2048U);
}

TEST(MemoryPlanner, LiveBlocksNeverOverlap) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    std::vector<Block> blocks;
    for (size_t i = 0; i < 100; ++i) blocks.push_back({random() % 5000, i / 2, i / 2 + random() % 12});
    const size_t arena = place(blocks);
    for (const Block& a : blocks) {
      ASSERT_EQ(a.offset % kAlignment, 0U);
      ASSERT_LE(a.offset + a.bytes, arena);
      for (const Block& b : blocks) {
        const bool at_once = &a != &b && a.first <= b.last && b.first <= a.last;
        ASSERT_FALSE(at_once && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes) << seed;
      }
    }
  }
}

}  // namespace
}  // namespace sardonyx

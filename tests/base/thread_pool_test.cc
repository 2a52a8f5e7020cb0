#include "base/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

namespace sardonyx {
namespace {

bool runs_each_task_once(Team& team, int64_t count) {
  std::vector<int> runs(count);
  std::vector<std::atomic<int>> busy(team.size());
  std::atomic<bool> shared_a_number = false;
  team.for_each(count, [&](int64_t index, int worker) {
    if (busy.at(worker)++ != 0) shared_a_number = true;
    ++runs[index];
    --busy[worker];
  });
  return !shared_a_number && runs == std::vector<int>(count, 1);
}

TEST(Team, RunsEachTaskOnce) {
  Team team(max_threads());
  for (const int64_t count : {0, 1, 2, 3, 100, 70000}) EXPECT_TRUE(runs_each_task_once(team, count)) << count;
}

TEST(Team, RangesCoverTheCountAndStartOnGrains) {
  Team team(max_threads());
  std::vector<int> runs(1003);
  team.for_ranges(1003, 16, [&](int64_t begin, int64_t end, int) {
    EXPECT_EQ(begin % 16, 0);
    for (int64_t i = begin; i < end; ++i) ++runs[i];
  });
  EXPECT_EQ(runs, std::vector<int>(1003, 1));
}

TEST(Team, RethrowsAndStaysUsable) {
  Team team(max_threads());
  const auto last_one_throws = [](int64_t index, int) {
    if (index == 63) throw std::runtime_error("bad index");
  };
  EXPECT_THROW(team.for_each(64, last_one_throws), std::runtime_error);
  EXPECT_TRUE(runs_each_task_once(team, 64));
}

TEST(Team, ConcurrentTeamsShareThePool) {
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int run = 0; run < 500; ++run) {
        Team team(max_threads());
        for (int step = 0; step < 3; ++step) EXPECT_TRUE(runs_each_task_once(team, 17));
      }
    });
  }
}

TEST(Team, WorksAfterFork) {
  const auto works = [] {
    Team team(max_threads());
    return runs_each_task_once(team, 1000);
  };
  ASSERT_TRUE(works());
  const pid_t child = fork();
  if (child == 0) _exit(works() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace sardonyx

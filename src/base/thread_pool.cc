#include "base/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/cpu_count.h"
#include "base/integer.h"
#include "base/memory.h"

namespace sardonyx {
namespace {

using Task = FunctionRef<void(int64_t, int)>;
using std::chrono::microseconds;

// A wake-up costs tens of microseconds, so a worker spins across the serial steps of a run, and across the
// gap between back-to-back runs. After that it sleeps, and an idle process uses no CPU.
constexpr microseconds kSpinInsideRun{1000};
constexpr microseconds kSpinBetweenRuns{300};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Moves this thread off a core, and then leaves it as free as it was. Some schedulers wake a thread beside
/// its waker and keep both there for seconds while other cores are idle, which halves the speed of a run.
void leave_core(int core) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0) sched_setaffinity(0, sizeof(allowed), &allowed);
}

/// A counter that one thread advances and others wait on, first spinning and then asleep.
class Signal {
 public:
  uint32_t value() const { return value_.load(std::memory_order_acquire); }

  void advance() {
    value_.fetch_add(1);
    if (sleepers_.load() > 0) syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, INT32_MAX, nullptr, nullptr, 0);
  }

  /// A waiter that `yields` lets any other thread have its core, maybe for milliseconds. That suits a worker,
  /// as the run goes on without it, but not the caller.
  void wait_past(uint32_t seen, microseconds spin, bool yields = true) {
    if (spin_past(seen, spin, yields)) return;
    sleepers_.fetch_add(1);
    while (value_.load() == seen) syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
    sleepers_.fetch_sub(1);
  }

 private:
  bool spin_past(uint32_t seen, microseconds spin, bool yields) const {
    const auto deadline = std::chrono::steady_clock::now() + spin;
    do {
      for (int i = 0; i < 512; ++i) {
        if (value() != seen) return true;
        relax();
      }
      if (yields) sched_yield();
    } while (std::chrono::steady_clock::now() < deadline);
    return false;
  }

  std::atomic<uint32_t> value_{0};
  std::atomic<uint32_t> sleepers_{0};
};

/// The tasks left of one worker's share, in a word, so that one compare-and-swap claims one. The loan tells
/// a worker who wakes up late that the crew now serves another run.
struct Share {
  uint64_t begin : 16;
  uint64_t end : 16;
  uint64_t loan : 32;
};
constexpr int64_t kMostTasks = 0xFFFF;

struct Worker;

}  // namespace

/// What a team shares with its workers. Crews are reused and never freed, as a late worker may still look.
class detail::Crew {
 public:
  explicit Crew(int capacity) : shares_(static_cast<size_t>(capacity)) {
    workers.reserve(static_cast<size_t>(capacity));
  }

  uint32_t loan() const { return loan_.load(std::memory_order_acquire); }

  void run(int64_t count, const Task& task) {
    const size_t members = workers.size() + 1;
    task_ = &task;
    callers_core_.store(sched_getcpu(), std::memory_order_relaxed);
    unfinished_.store(count, std::memory_order_relaxed);
    members_.store(members, std::memory_order_relaxed);
    const auto start_of = [&](size_t member) {
      return static_cast<uint16_t>(ceil_div(static_cast<size_t>(count) * member, members));
    };
    for (size_t member = 0; member < members; ++member) {
      shares_[member].left.store({start_of(member), start_of(member + 1), loan()}, std::memory_order_release);
    }
    const uint32_t finished = finished_.value();
    posted_.advance();
    work(0, loan());
    finished_.wait_past(finished, kSpinInsideRun, false);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

  /// A worker's whole stay with one run.
  void serve(int member, uint32_t own_loan) {
    for (uint32_t seen = posted_.value(); loan() == own_loan; seen = posted_.value()) {
      if (const int core = sched_getcpu(); core == callers_core_.load(std::memory_order_relaxed))
        leave_core(core);
      work(member, own_loan);
      posted_.wait_past(seen, kSpinInsideRun);
    }
  }

  void dismiss() {
    loan_.fetch_add(1, std::memory_order_release);
    posted_.advance();
    workers.clear();
  }

  std::vector<Worker*> workers;

 private:
  struct alignas(kAlignment) Slot {
    std::atomic<Share> left{};
  };

  /// Returns the claimed task, or -1.
  static int64_t claim(Slot& slot, bool from_front, uint32_t own_loan) {
    Share left = slot.left.load(std::memory_order_relaxed);
    while (left.loan == own_loan && left.begin < left.end) {
      Share rest = left;
      const int64_t index = from_front ? rest.begin++ : --rest.end;
      if (slot.left.compare_exchange_weak(left, rest, std::memory_order_acquire, std::memory_order_relaxed)) {
        return index;
      }
    }
    return -1;
  }

  void work(int member, uint32_t own_loan) {
    const size_t members = members_.load(std::memory_order_relaxed);
    for (size_t distance = 0; distance < members; ++distance) {
      Slot& slot = shares_[(static_cast<size_t>(member) + distance) % members];
      int64_t done = 0;
      // A claimed task keeps its job open, which is what makes reading `task_` safe.
      for (int64_t index = 0; (index = claim(slot, distance == 0, own_loan)) >= 0; ++done) {
        try {
          (*task_)(index, member);
        } catch (...) {
          const std::lock_guard lock(error_mutex_);
          if (!error_) error_ = std::current_exception();
        }
      }
      if (done > 0 && unfinished_.fetch_sub(done, std::memory_order_acq_rel) == done) {
        finished_.advance();
        return;
      }
    }
  }

  std::vector<Slot> shares_;
  alignas(kAlignment) Signal posted_;
  std::atomic<uint32_t> loan_{1};
  std::atomic<size_t> members_{0};
  std::atomic<int> callers_core_{-2};
  const Task* task_ = nullptr;
  alignas(kAlignment) std::atomic<int64_t> unfinished_{0};
  Signal finished_;
  std::mutex error_mutex_;
  std::exception_ptr error_;
};

namespace {

using detail::Crew;

struct alignas(kAlignment) Worker {
  struct Assignment {
    Crew* crew = nullptr;
    int member = 0;
    uint32_t loan = 0;
  };

  void assign(Assignment next) {
    {
      const std::lock_guard lock(mutex);
      assignment = next;
    }
    assigned.advance();
  }

  [[noreturn]] void live() {
    pthread_setname_np(pthread_self(), "sardonyx");
    for (uint32_t seen = 0;;) {
      assigned.wait_past(seen, kSpinBetweenRuns);
      seen = assigned.value();
      std::unique_lock lock(mutex);
      const Assignment current = assignment;
      lock.unlock();
      current.crew->serve(current.member, current.loan);
    }
  }

  Signal assigned;
  std::mutex mutex;
  Assignment assignment;
};

class Pool {
 public:
  /// Never destroyed, as its threads outlive `main`. A forked child has no workers, and starts a new pool.
  static Pool& instance() {
    static std::atomic<Pool*> current = [] {
      pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
      return nullptr;
    }();
    Pool* pool = current.load(std::memory_order_acquire);
    if (pool != nullptr) return *pool;
    auto fresh = std::make_unique<Pool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  /// Fills the crew up to `size` members from the idle workers, first making it if it is null.
  void recruit(Crew*& crew, int size) {
    if (crew != nullptr && available_.load(std::memory_order_relaxed) == 0) return;
    const std::lock_guard lock(mutex_);
    if (crew == nullptr) crew = take_crew();
    while (static_cast<int>(crew->workers.size()) + 1 < size && available_ > 0) {
      --available_;
      if (idle_.empty() && !start_worker()) continue;
      crew->workers.push_back(idle_.back());
      idle_.pop_back();
      crew->workers.back()->assign({crew, static_cast<int>(crew->workers.size()), crew->loan()});
    }
  }

  void release(Crew* crew) {
    const std::lock_guard lock(mutex_);
    // In reverse, so that the next run gives each worker the same number, and so the same rows.
    idle_.insert(idle_.end(), crew->workers.rbegin(), crew->workers.rend());
    available_ += static_cast<int>(crew->workers.size());
    crew->dismiss();
    spare_crews_.push_back(crew);
  }

 private:
  Crew* take_crew() {
    if (spare_crews_.empty()) return crews_.emplace_back(std::make_unique<Crew>(max_threads())).get();
    Crew* crew = spare_crews_.back();
    spare_crews_.pop_back();
    return crew;
  }

  /// False if the system has no thread to give; the run goes on with fewer.
  bool start_worker() {
    Worker* worker = workers_.emplace_back(std::make_unique<Worker>()).get();
    // The host's signal handlers belong on the host's threads.
    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    try {
      std::thread([worker] { worker->live(); }).detach();
      idle_.push_back(worker);
    } catch (const std::system_error&) {
      workers_.pop_back();
    }
    pthread_sigmask(SIG_SETMASK, &callers, nullptr);
    return !idle_.empty();
  }

  std::mutex mutex_;
  std::atomic<int> available_{max_threads() - 1};  // idle, or not yet started
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Worker*> idle_;
  std::vector<std::unique_ptr<Crew>> crews_;
  std::vector<Crew*> spare_crews_;
};

}  // namespace

int max_threads() {
  static const int count = usable_cpu_count();
  return count;
}

Team::~Team() {
  if (crew_ != nullptr) Pool::instance().release(crew_);
}

void Team::share(int64_t count, Task task) {
  if (count > kMostTasks) {
    for_ranges(count, 1, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin; index < end; ++index) task(index, worker);
    });
    return;
  }
  if (crew_ == nullptr || static_cast<int>(crew_->workers.size()) + 1 < size_) {
    Pool::instance().recruit(crew_, size_);
  }
  crew_->run(count, task);
}

void Team::for_ranges(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> task) {
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  if (size_ == 1 || count <= grain) {
    task(0, count, 0);
    return;
  }
  // A few ranges per thread let the quick ones make up for one that the system holds back.
  constexpr int64_t kRangesPerThread = 4;
  const int64_t grains = ceil_div(count, grain);
  const int64_t ranges = std::min(grains, kRangesPerThread * size_);
  const auto start_of = [&](int64_t range) { return std::min(count, grains * range / ranges * grain); };
  share(ranges, [&](int64_t range, int worker) { task(start_of(range), start_of(range + 1), worker); });
}

}  // namespace sardonyx

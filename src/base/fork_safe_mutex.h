#pragma once

#include <mutex>

namespace sardonyx {

/// A mutex that a forked child never finds locked, as `fork` waits until no thread holds one. For whatever a
/// run locks, so that a session goes on working in the child.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

}  // namespace sardonyx

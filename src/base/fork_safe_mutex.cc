#include "base/fork_safe_mutex.h"

#include <pthread.h>

namespace sardonyx {
namespace {

// Holders of a mutex read it, and `fork` writes it. It prefers readers, so a holder may lock another mutex,
// or wait for a worker who does, while a fork waits.
pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

// The child's thread has another id, so it cannot unlock what the parent's locked.
[[maybe_unused]] const int kRegistered =
    pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); },
                   [] { pthread_rwlock_init(&gate, nullptr); });

}  // namespace

void ForkSafeMutex::lock() {
  pthread_rwlock_rdlock(&gate);
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  pthread_rwlock_unlock(&gate);
}

}  // namespace sardonyx

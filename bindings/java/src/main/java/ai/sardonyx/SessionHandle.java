package ai.sardonyx;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;

/** A native session, which is freed when it is closed and its last call has returned. */
final class SessionHandle {
  interface Call<T> {
    T apply(long session) throws OrtException;
  }

  private final long address;
  private final AtomicBoolean isOpen = new AtomicBoolean(true);

  /** The calls in progress, and one more while it is open. */
  private final AtomicLong users = new AtomicLong(1);

  SessionHandle(long address) {
    this.address = address;
  }

  <T> T use(Call<T> call) throws OrtException {
    if (!isOpen.get() || users.getAndUpdate(count -> count == 0 ? 0 : count + 1) == 0) {
      throw new IllegalStateException("the session is closed");
    }
    try {
      return call.apply(address);
    } finally {
      leave();
    }
  }

  void close() {
    if (isOpen.getAndSet(false)) {
      leave();
    }
  }

  private void leave() {
    if (users.decrementAndGet() == 0) {
      Native.close(address);
    }
  }
}

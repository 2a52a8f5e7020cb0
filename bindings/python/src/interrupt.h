#pragma once

// Stopping a run: on request, and on Ctrl-C.
//
// Python only notes a signal, and acts on it when the main thread is back in the interpreter, which would be
// after the run. So a handler of ours sits in front of Python's and cancels the main thread's run. It is
// there only while Ctrl-C means KeyboardInterrupt: a program with its own handler keeps its runs.

#include <atomic>
#include <memory>

namespace sardonyx::python {

/// What `RunOptions.terminate` sets.
struct CancelFlag {
  std::shared_ptr<std::atomic<bool>> flag = std::make_shared<std::atomic<bool>>(false);
};

/// Lets Ctrl-C cancel a run for as long as this lives. Made and destroyed with the GIL held.
class InterruptScope {
 public:
  /// `requested` may be null.
  explicit InterruptScope(const CancelFlag* requested);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

  /// The flag that the run is to watch, or null.
  const std::atomic<bool>* flag() const { return flag_; }

  /// Names the thread that Python runs signal handlers on.
  static void set_main_thread(unsigned long identity);

 private:
  std::atomic<bool>* flag_ = nullptr;
  bool on_main_thread_ = false;
};

}  // namespace sardonyx::python

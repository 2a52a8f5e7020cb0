#include "interrupt.h"

#include <nanobind/nanobind.h>

#include <chrono>
#include <csignal>

namespace sardonyx::python {
namespace {

namespace nb = nanobind;

unsigned long main_thread = 0;
void (*python_handler)(int) = nullptr;
/// The flag of the main thread's run, or null between runs.
std::atomic<std::atomic<bool>*> watched = nullptr;
std::atomic<bool> interrupted = false;

void on_interrupt(int signal) {
  python_handler(signal);
  if (std::atomic<bool>* flag = watched.load()) {
    interrupted = true;
    *flag = true;
  }
}

bool raises_keyboard_interrupt() {
  // `signal` is Python code, in which a pending signal would fire; `_signal` is always loaded.
  const nb::module_ signal = nb::module_::import_("_signal");
  return signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"));
}

/// Every `signal.signal` call removes our handler, and Jupyter makes one for each cell. Looking takes a
/// system call, so back-to-back runs of a tiny model look only now and then.
void keep_handler_installed() {
  static std::chrono::steady_clock::time_point next_look;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look) return;
  next_look = now + std::chrono::milliseconds(1);

  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  const auto current = action.sa_handler;
  if (current == on_interrupt || current == SIG_DFL || current == SIG_IGN) return;
  // A handler that came later may call ours, so ours must not call it.
  const bool is_foreign =
      (action.sa_flags & SA_SIGINFO) != 0 || (python_handler != nullptr && current != python_handler);
  if (is_foreign || !raises_keyboard_interrupt()) return;
  python_handler = current;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

InterruptScope::InterruptScope(const CancelFlag* requested)
    : flag_(requested != nullptr ? requested->flag.get() : nullptr),
      on_main_thread_(PyThread_get_thread_ident() == main_thread) {
  if (!on_main_thread_) return;
  keep_handler_installed();
  // The handler may run on another thread, and still hold the flag just after the run.
  static std::shared_ptr<std::atomic<bool>> last_requested;
  if (requested != nullptr) last_requested = requested->flag;
  if (flag_ == nullptr) flag_ = &interrupted;
  interrupted.store(false, std::memory_order_relaxed);
  watched.store(flag_, std::memory_order_release);
}

InterruptScope::~InterruptScope() {
  if (!on_main_thread_) return;
  watched.store(nullptr, std::memory_order_release);
  if (interrupted) *flag_ = false;  // Ctrl-C ends one run; the user's `terminate` ends them all.
}

void InterruptScope::set_main_thread(unsigned long identity) { main_thread = identity; }

}  // namespace sardonyx::python

#pragma once

#include <memory>

#include "cuda/engine.h"
#include "runtime/backend.h"

struct cublasLtContext;
struct cudnnContext;

namespace sardonyx::cuda {

/// One context's CUDA stream. A plan's steps are launched one by one the first time, which is when they
/// compile, tune and allocate; once the same addresses come again they are captured, and replayed as a graph.
class Stream final : public Queue {
 public:
  using Recording = std::shared_ptr<CUgraphExec_st>;

  explicit Stream(std::shared_ptr<Engine> engine);
  ~Stream() override;
  static Stream& of(const Call& call) { return static_cast<Stream&>(call.queue); }

  std::shared_ptr<void> allocate(size_t bytes) override { return engine_->memory->borrow(this, bytes); }
  std::shared_ptr<void> allocate_arena(size_t bytes) override { return engine_->memory->allocate(bytes); }
  void copy(void* to, Device to_device, const void* from, Device from_device, size_t bytes) override;
  void execute(Plan& plan, std::span<void* const> addresses, FunctionRef<void()> steps) override;
  void finish() override;

  // The rest is for steps, which run with the context current.
  Engine& engine() const { return *engine_; }
  /// Where to launch.
  CUstream handle();
  FaultReport* fault_report();
  /// Scratch memory for a library, of the options' size.
  void* workspace();
  /// The time that one call of `launches` takes on the device, which is called several times over.
  double microseconds(FunctionRef<void()> launches);

  // Made by the steps that first need them.
  std::shared_ptr<cublasLtContext> cublas;
  std::shared_ptr<cudnnContext> cudnn;

 private:
  std::shared_ptr<CUevent_st> make_event(unsigned flags) const;
  std::shared_ptr<void> allocate_pinned(size_t bytes) const;
  Recording record(FunctionRef<void()> launches);
  void begin_work();
  void wait();
  std::byte* stage(size_t bytes);
  void enqueue_copy(void* to, const void* from, size_t bytes);

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<CUstream_st> own_;  // Capture always uses this, as others may be working on the user's.
  CUstream stream_;
  CUstream launching_;
  std::shared_ptr<CUevent_st> earlier_work_;
  std::shared_ptr<void> staging_;
  size_t staged_ = 0;
  std::shared_ptr<void> fault_report_;
  std::shared_ptr<void> workspace_;
  bool busy_ = false;
};

}  // namespace sardonyx::cuda

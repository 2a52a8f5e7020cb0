#include "cuda/stream.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "runtime/plan.h"

namespace sardonyx::cuda {
namespace {

constexpr size_t kStagingBytes = size_t{8} << 20;
// The device fetches one piece while the host stages the next.
constexpr size_t kPieceBytes = size_t{256} << 10;
constexpr size_t kMostRecordings = 8;

/// The addresses that a plan has run at, most recent first.
struct Visit {
  std::vector<void*> addresses;
  Stream::Recording recording;
};
using Visits = std::vector<Visit>;

}  // namespace

Stream::Stream(std::shared_ptr<Engine> engine) : engine_(std::move(engine)) {
  const Current current(engine_->gpu.context);
  check(driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "create a stream");
  own_ = owned(engine_->gpu, stream_, driver().cuStreamDestroy);
  if (engine_->options.user_stream != nullptr) {
    stream_ = static_cast<CUstream>(engine_->options.user_stream);
  } else {
    earlier_work_ = make_event(CU_EVENT_DISABLE_TIMING);
  }
  launching_ = stream_;
}

Stream::~Stream() {
  const Current current(engine_->gpu.context);
  if (busy_) driver().cuStreamSynchronize(stream_);
  engine_->memory->retire(this);
}

std::shared_ptr<CUevent_st> Stream::make_event(unsigned flags) const {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, flags), "create an event");
  return owned(engine_->gpu, event, driver().cuEventDestroy);
}

std::shared_ptr<void> Stream::allocate_pinned(size_t bytes) const {
  void* memory = nullptr;
  check(driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP), "allocate pinned memory");
  return owned(engine_->gpu, memory, driver().cuMemFreeHost);
}

CUstream Stream::handle() {
  busy_ = true;  // A profile waits after each step.
  return launching_;
}

FaultReport* Stream::fault_report() {
  if (fault_report_ == nullptr) {
    fault_report_ = allocate_pinned(sizeof(FaultReport));
    new (fault_report_.get()) FaultReport;
  }
  return static_cast<FaultReport*>(fault_report_.get());
}

void* Stream::workspace() {
  if (workspace_ == nullptr) workspace_ = engine_->memory->allocate(engine_->options.workspace_limit);
  return workspace_.get();
}

// The caller's tensors may still be being written on the default stream, which is where PyTorch works.
void Stream::begin_work() {
  if (std::exchange(busy_, true) || earlier_work_ == nullptr) return;
  check(driver().cuEventRecord(earlier_work_.get(), CU_STREAM_LEGACY), "follow the default stream");
  check(driver().cuStreamWaitEvent(stream_, earlier_work_.get(), 0), "follow the default stream");
}

void Stream::wait() {
  busy_ = false;
  staged_ = 0;
  check(driver().cuStreamSynchronize(stream_), "finish its work");
  if (fault_report_ != nullptr && fault_report()->number != 0)
    engine_->faults.raise(std::exchange(*fault_report(), {}));
}

void Stream::finish() {
  if (!busy_) return;
  const Current current(engine_->gpu.context);
  wait();
}

std::byte* Stream::stage(size_t bytes) {
  if (staging_ == nullptr) staging_ = allocate_pinned(kStagingBytes);
  if (staged_ + bytes > kStagingBytes) wait();
  return static_cast<std::byte*>(staging_.get()) + std::exchange(staged_, staged_ + round_up(bytes, 256));
}

void Stream::enqueue_copy(void* to, const void* from, size_t bytes) {
  begin_work();
  check(driver().cuMemcpyAsync(std::bit_cast<CUdeviceptr>(to), std::bit_cast<CUdeviceptr>(from), bytes,
                               stream_),
        "copy memory");
}

void Stream::copy(void* to, Device to_device, const void* from, Device from_device, size_t bytes) {
  if (bytes == 0) return;
  const Current current(engine_->gpu.context);
  if (!to_device.is_host() && !from_device.is_host()) return enqueue_copy(to, from, bytes);
  const size_t most = from_device.is_host() ? kPieceBytes : kStagingBytes;
  for (size_t done = 0; done < bytes; done += most) {
    const size_t size = std::min(most, bytes - done);
    std::byte* target = static_cast<std::byte*>(to) + done;
    const std::byte* source = static_cast<const std::byte*>(from) + done;
    std::byte* pinned = stage(size);
    if (from_device.is_host()) {
      std::memcpy(pinned, source, size);
      enqueue_copy(target, pinned, size);
    } else {
      enqueue_copy(pinned, source, size);
      wait();
      std::memcpy(target, pinned, size);
    }
  }
}

Stream::Recording Stream::record(FunctionRef<void()> launches) {
  const Driver& cu = driver();
  check(cu.cuStreamBeginCapture(own_.get(), CU_STREAM_CAPTURE_MODE_RELAXED), "begin a graph");
  launching_ = own_.get();
  std::exception_ptr error;
  try {
    launches();
  } catch (...) {
    error = std::current_exception();
  }
  launching_ = stream_;
  CUgraph graph = nullptr;
  const CUresult ended = cu.cuStreamEndCapture(own_.get(), &graph);
  const std::unique_ptr<CUgraph_st, decltype(cu.cuGraphDestroy)> guard(graph, cu.cuGraphDestroy);
  if (error) std::rethrow_exception(error);
  check(ended, "capture a graph");
  CUgraphExec recording = nullptr;
  check(cu.cuGraphInstantiateWithFlags(&recording, graph, 0), "instantiate a graph");
  return owned(engine_->gpu, recording, cu.cuGraphExecDestroy);
}

void Stream::execute(Plan& plan, std::span<void* const> addresses, FunctionRef<void()> steps) {
  if (plan.items.empty()) return;
  const Current current(engine_->gpu.context);
  begin_work();
  const bool profiled = !plan.items.front().shapes.empty();
  if (!engine_->options.replay || profiled) return steps();

  if (plan.attachment == nullptr) plan.attachment = std::make_shared<Visits>();
  Visits& visits = *static_cast<Visits*>(plan.attachment.get());
  const auto known = std::ranges::find_if(
      visits, [&](const Visit& visit) { return std::ranges::equal(visit.addresses, addresses); });
  if (known == visits.end()) {
    steps();
    if (visits.size() == kMostRecordings) visits.pop_back();
    visits.insert(visits.begin(), {{addresses.begin(), addresses.end()}});
    return;
  }
  std::rotate(visits.begin(), known, std::next(known));
  Recording& recording = visits.front().recording;
  if (recording == nullptr) recording = record(steps);
  check(driver().cuGraphLaunch(recording.get(), stream_), "launch a graph");
}

// Launched one by one, short kernels would be timed at the host's pace, so they go through a graph.
double Stream::microseconds(FunctionRef<void()> launches) {
  constexpr int kRepeats = 6;
  const Driver& cu = driver();
  const Recording recording = record([&] {
    for (int i = 0; i < kRepeats; ++i) launches();
  });
  std::array<std::shared_ptr<CUevent_st>, 4> marks;
  for (auto& mark : marks) mark = make_event(CU_EVENT_DEFAULT);
  for (const auto& mark : marks) {
    check(cu.cuGraphLaunch(recording.get(), stream_), "launch a graph");
    check(cu.cuEventRecord(mark.get(), stream_), "record an event");
  }
  check(cu.cuStreamSynchronize(stream_), "time a kernel");
  float least = std::numeric_limits<float>::infinity();
  for (size_t i = 1; i < marks.size(); ++i) {
    float milliseconds = 0;
    check(cu.cuEventElapsedTime(&milliseconds, marks[i - 1].get(), marks[i].get()), "time a kernel");
    least = std::min(least, milliseconds);
  }
  return 1000.0 * least / kRepeats;
}

}  // namespace sardonyx::cuda

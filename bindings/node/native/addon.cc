// The Node-API addon behind lib/backend.js. Loading and running happen on libuv's threads.

#include <array>
#include <chrono>
#include <functional>
#include <limits>
#include <memory>
#include <optional>

#include "base/check.h"
#include "sardonyx/session.h"
#include "values.h"

namespace sardonyx::node {
namespace {

/// Decides which runs stay on the event loop, because the hop to a thread would cost more than they do.
class Pace {
 public:
  /// A run may if the last one had the same shapes and was quick. Every so often one hops all the same, or a
  /// loop that awaits quick runs would never let timers and I/O in.
  bool allows_inline(const Shape& shapes) {
    const bool allowed =
        last_seconds_ < kQuickSeconds && shapes == last_shapes_ && streak_seconds_ < kLongestStreakSeconds;
    streak_seconds_ = allowed ? streak_seconds_ + last_seconds_ + kCallSeconds : 0;
    return allowed;
  }

  void record(const Shape& shapes, double seconds) {
    last_shapes_ = shapes;
    last_seconds_ = seconds;
  }

 private:
  static constexpr double kQuickSeconds = 100e-6;
  static constexpr double kCallSeconds = 5e-6;
  static constexpr double kLongestStreakSeconds = 2e-3;

  Shape last_shapes_;
  double last_seconds_ = std::numeric_limits<double>::infinity();
  double streak_seconds_ = 0;
};

/// What JavaScript holds. Only the event loop's thread touches it.
struct Handle {
  std::optional<Session> session;
  std::shared_ptr<Pace> pace = std::make_shared<Pace>();
};

Handle& handle_of(Napi::Value external) { return *external.As<Napi::External<Handle>>().Data(); }

const Session& session_of(Napi::Value external) {
  const std::optional<Session>& session = handle_of(external).session;
  require(session.has_value(), "the session has been released");
  return *session;
}

/// Does `work` on a thread, then settles a promise on the event loop with what `finish` gives.
class Task : public Napi::AsyncWorker {
 public:
  using Finish = std::function<Napi::Value(Napi::Env)>;

  static Napi::Value start(Napi::Env env, std::function<void()> work, Finish finish) {
    auto* task = new Task(env, std::move(work), std::move(finish));  // It deletes itself.
    task->Queue();
    return task->deferred_.Promise();
  }

 private:
  Task(Napi::Env env, std::function<void()> work, Finish finish)
      : AsyncWorker(env, "sardonyx"), deferred_(env), work_(std::move(work)), finish_(std::move(finish)) {}

  void Execute() override { work_(); }
  void OnError(const Napi::Error& error) override { deferred_.Reject(error.Value()); }
  void OnOK() override {
    try {
      deferred_.Resolve(finish_(Env()));
    } catch (const std::exception& error) {
      OnError(Napi::Error::New(Env(), error.what()));
    }
  }

  Napi::Promise::Deferred deferred_;
  std::function<void()> work_;
  Finish finish_;
};

/// Calls `visit(name, value)` for each [name, value] in a list.
template <class Visit>
void for_each_pair(Napi::Value list, const Visit& visit) {
  for_each(list, [&](Napi::Value pair) {
    visit(read_string(pair.As<Napi::Array>().Get(0U)), pair.As<Napi::Array>().Get(1U));
  });
}

SessionOptions read_options(Napi::Object given) {
  SessionOptions options{.threads = given.Get("threads").As<Napi::Number>().Int32Value(),
                         .optimize = given.Get("optimize").ToBoolean()};
  options.saved_model_path = read_string(given.Get("savedModelPath"));
  if (const Napi::Value prefix = given.Get("profilePrefix"); !prefix.IsUndefined())
    options.profile_prefix = read_string(prefix);
  for_each_pair(given.Get("providers"), [&](const std::string& name, Napi::Value device) {
    options.providers.push_back({name, {{"device_id", read_string(device)}}});
  });
  for_each_pair(given.Get("dimensions"), [&](const std::string& name, Napi::Value size) {
    options.dimension_overrides[name] = size.As<Napi::Number>().Int64Value();
  });
  for_each_pair(given.Get("entries"), [&](const std::string& key, Napi::Value value) {
    options.configure(key, read_string(value));
  });
  return options;
}

std::string copy_bytes(Napi::Uint8Array bytes) {
  return {reinterpret_cast<const char*>(bytes.Data()), bytes.ByteLength()};
}

/// (path or bytes, options) gives a promise of a handle.
Napi::Value open(const Napi::CallbackInfo& call) {
  const bool is_path = call[0].IsString();
  const auto loaded = std::make_shared<std::optional<Session>>();
  auto load = [loaded, is_path, options = read_options(call[1].As<Napi::Object>()),
               source = is_path ? read_string(call[0]) : copy_bytes(call[0].As<Napi::Uint8Array>())] {
    *loaded = is_path ? Session(source, options) : Session::from_bytes(source, options);
  };
  return Task::start(call.Env(), std::move(load), [loaded](Napi::Env env) {
    return Napi::External<Handle>::New(env, new Handle{*loaded},
                                       [](Napi::Env, Handle* handle) { delete handle; });
  });
}

/// One run. It holds its own share of the session, which may be released meanwhile.
class Call {
 public:
  explicit Call(const Napi::CallbackInfo& call)
      : session_(session_of(call[0])),
        pace_(handle_of(call[0]).pace),
        inputs_(session_.signature().inputs.size()) {
    for_each(call[3], [&](Napi::Value name) { wanted_.push_back(session_.output_index(read_string(name))); });
    uint32_t position = 0;
    for_each(call[1], [&](Napi::Value key) {
      const std::string name = read_string(key);
      const size_t index = session_.input_index(name);
      if (index >= inputs_.size()) inputs_.resize(index + 1);
      inputs_[index] = read_tensor(call[2].As<Napi::Array>().Get(position++), name);
      shapes_.append(inputs_[index].tensor().shape());
    });
  }

  bool may_run_inline() const { return pace_->allows_inline(shapes_); }

  /// JavaScript may change a typed array, or take its memory away, while another thread reads it.
  void copy_inputs() {
    for (Value& input : inputs_) input.unshare();
  }

  void execute() {
    const auto start = std::chrono::steady_clock::now();
    outputs_.resize(session_.signature().outputs.size());
    session_.run(inputs_, outputs_);
    seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  Napi::Value finish(Napi::Env env) const {
    pace_->record(shapes_, seconds_);
    return make_array(env, wanted_, [&](size_t index) {
      return write_tensor(env, outputs_[index], session_.signature().outputs[index].name);
    });
  }

 private:
  Session session_;
  std::shared_ptr<Pace> pace_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
  SmallVector<size_t> wanted_;
  Shape shapes_;  // of all the inputs, end to end
  double seconds_ = 0;
};

/// (handle, input names, inputs, output names) gives the outputs, or a promise of them.
Napi::Value run(const Napi::CallbackInfo& arguments) {
  const auto call = std::make_shared<Call>(arguments);
  if (call->may_run_inline()) {
    call->execute();
    return call->finish(arguments.Env());
  }
  call->copy_inputs();
  return Task::start(
      arguments.Env(), [call] { call->execute(); }, [call](Napi::Env env) { return call->finish(env); });
}

/// (handle) gives [inputs, outputs].
Napi::Value signature(const Napi::CallbackInfo& call) {
  const Signature& declared = session_of(call[0]).signature();
  const Napi::Env env = call.Env();
  return make_array(
      env, std::array{&declared.inputs, &declared.outputs}, [&](const std::vector<ValueInfo>* values) {
        return make_array(env, *values,
                          [&](const ValueInfo& value) { return write_declaration(env, value); });
      });
}

Napi::Value providers(const Napi::CallbackInfo& call) {
  return make_array(call.Env(), available_providers(), std::identity());
}
void end_profiling(const Napi::CallbackInfo& call) { session_of(call[0]).end_profiling(); }
void release(const Napi::CallbackInfo& call) { handle_of(call[0]).session.reset(); }

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  exports.Set("open", Napi::Function::New<open>(env));
  exports.Set("run", Napi::Function::New<run>(env));
  exports.Set("signature", Napi::Function::New<signature>(env));
  exports.Set("providers", Napi::Function::New<providers>(env));
  exports.Set("endProfiling", Napi::Function::New<end_profiling>(env));
  exports.Set("release", Napi::Function::New<release>(env));
  return exports;
}

}  // namespace

NODE_API_MODULE(sardonyx, initialize)

}  // namespace sardonyx::node

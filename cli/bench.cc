#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/check.h"
#include "base/file.h"
#include "base/thread_pool.h"
#include "commands.h"
#include "display.h"
#include "files.h"
#include "stopwatch.h"

namespace sardonyx::cli {
namespace {

using Json = nlohmann::ordered_json;
using Steps = std::vector<StepProfile>;

struct Findings {
  std::string provider;
  int threads = 0;
  std::vector<std::pair<std::string, std::string>> input_types;
  double load_seconds = 0;
  double first_run_seconds = 0;
  std::vector<double> run_seconds;  ///< Sorted.
  double peak_mb = 0;
  Steps steps;

  double percentile(double percent) const {
    const auto rank = static_cast<size_t>(std::ceil(percent / 100 * static_cast<double>(run_seconds.size())));
    return run_seconds[std::max<size_t>(rank, 1) - 1];
  }
  double runs_per_second() const {
    return static_cast<double>(run_seconds.size()) / std::reduce(run_seconds.begin(), run_seconds.end());
  }
};

/// Returns the seconds that the run took, freeing its outputs included.
double time_run(const Session& session, const std::vector<Value>& inputs, Steps* steps = nullptr) {
  std::vector<Value> outputs(session.signature().outputs.size());
  const Stopwatch stopwatch;
  session.run(inputs, outputs, {.profile = steps});
  outputs.clear();
  return stopwatch.seconds();
}

/// The high-water mark of this program. `getrusage` would count that of whatever ran before the `exec`.
double peak_memory_mb() {
  constexpr std::string_view kField = "VmHWM:";
  const std::string status = read_file("/proc/self/status");
  const size_t at = status.find(kField);
  return at == std::string::npos ? 0 : std::stod(status.substr(at + kField.size())) * 1024 / 1e6;
}

/// The steps of one run, each with its median time over several and laid end to end. The inputs are the same
/// each time, but a random branch can still change the steps; such runs are left out.
Steps profile(const Session& session, const std::vector<Value>& inputs, size_t count) {
  std::vector<Steps> runs(count);
  for (Steps& steps : runs) time_run(session, inputs, &steps);
  Steps result = runs[0];
  std::erase_if(runs, [&](const Steps& steps) { return steps.size() != result.size(); });
  int64_t clock = 0;
  for (size_t i = 0; i < result.size(); ++i) {
    std::vector<int64_t> times;
    times.reserve(runs.size());
    for (const Steps& steps : runs) times.push_back(steps[i].duration_ns);
    std::ranges::sort(times);
    result[i].start_ns = clock;
    result[i].duration_ns = times[times.size() / 2];
    clock += result[i].duration_ns;
  }
  return result;
}

Findings measure(const BenchCommand& command, const SessionOptions& options) {
  Findings found;
  const Stopwatch loading;
  const Session session(command.model, options);
  found.load_seconds = loading.seconds();
  found.provider = session.providers().at(0);
  found.threads = options.threads > 0 ? std::min(options.threads, max_threads()) : max_threads();

  std::vector<Value> inputs = load_inputs(session, command.inputs.files);
  generate_missing_inputs(session.signature(), command.inputs.dimensions, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].is_tensor()) continue;
    found.input_types.emplace_back(session.input(i).name, format_type(inputs[i].tensor()));
  }

  found.first_run_seconds = time_run(session, inputs);
  time_run(session, inputs);
  found.peak_mb = peak_memory_mb();  // Before the record of a fast model's many runs outweighs the model.
  const Stopwatch timing;
  do {
    found.run_seconds.push_back(time_run(session, inputs));
  } while (command.runs > 0 ? std::ssize(found.run_seconds) < command.runs
                            : timing.seconds() < command.seconds);
  std::ranges::sort(found.run_seconds);

  if (command.profile || !command.trace.empty()) {
    found.steps = profile(session, inputs, std::clamp<size_t>(found.run_seconds.size() / 2, 1, 101));
  }
  return found;
}

double microseconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

double gflops(const StepProfile& step) {
  return step.flops / static_cast<double>(std::max<int64_t>(step.duration_ns, 1));
}

/// The steps' sums for each operator and algorithm, the slowest first. `shapes` says how many there are.
Steps totals(const Steps& steps) {
  std::map<std::pair<std::string, std::string>, std::pair<StepProfile, int>> groups;
  for (const StepProfile& step : steps) {
    auto& [sum, count] = groups[{step.op, step.algorithm}];
    sum = {"",
           step.op,
           step.algorithm,
           text("{} step(s)", ++count),
           0,
           sum.duration_ns + step.duration_ns,
           sum.flops + step.flops};
  }
  Steps result;
  for (const auto& [key, group] : groups) result.push_back(group.first);
  std::ranges::sort(result, std::greater(), &StepProfile::duration_ns);
  return result;
}

void print_steps(const char* title, const Steps& steps) {
  double total = 0;
  size_t width = 0;
  for (const StepProfile& step : steps) {
    total += microseconds(step.duration_ns);
    width = std::max(width, step.op.size() + step.algorithm.size() + 1);
  }
  fmt::print("\n{:>10} {:>6} {:>8}  {}\n", "us", "share", "GFLOP/s", title);
  for (const StepProfile& step : steps) {
    const double time = microseconds(step.duration_ns);
    fmt::print("{:10.1f} {:5.1f}% {:>8}  {:{}}  {}  {}\n", time, 100 * time / total,
               step.flops > 0 ? text("{:.1f}", gflops(step)) : "", step.op + " " + step.algorithm, width,
               step.shapes, step.node);
  }
}

void print_text(const Findings& found, bool with_steps) {
  if (with_steps) {
    print_steps("step", found.steps);
    print_steps("operator", totals(found.steps));
    fmt::print("\n");
  }
  fmt::print("provider     {}, {} thread(s), {}\n", found.provider, found.threads, cpu_isa());
  for (const auto& [name, type] : found.input_types) fmt::print("input        {}: {}\n", name, type);
  fmt::print("load         {}\n", format_duration(found.load_seconds));
  fmt::print("first run    {}\n", format_duration(found.first_run_seconds));
  fmt::print("latency      p50 {}, p90 {}, p99 {}, over {} runs\n", format_duration(found.percentile(50)),
             format_duration(found.percentile(90)), format_duration(found.percentile(99)),
             found.run_seconds.size());
  fmt::print("throughput   {:.1f} runs/s\n", found.runs_per_second());
  fmt::print("peak memory  {:.1f} MB\n", found.peak_mb);
}

Json to_json(const StepProfile& step) {
  return {{"node", step.node},
          {"op", step.op},
          {"algorithm", step.algorithm},
          {"shapes", step.shapes},
          {"time_us", microseconds(step.duration_ns)},
          {"gflops", gflops(step)}};
}

Json to_json(const Findings& found, bool with_steps) {
  Json result = {{"provider", found.provider},
                 {"threads", found.threads},
                 {"isa", cpu_isa()},
                 {"inputs", Json::object()},
                 {"load_ms", found.load_seconds * 1e3},
                 {"first_run_ms", found.first_run_seconds * 1e3},
                 {"runs", found.run_seconds.size()},
                 {"p50_ms", found.percentile(50) * 1e3},
                 {"p90_ms", found.percentile(90) * 1e3},
                 {"p99_ms", found.percentile(99) * 1e3},
                 {"runs_per_second", found.runs_per_second()},
                 {"peak_memory_mb", found.peak_mb}};
  for (const auto& [name, type] : found.input_types) result["inputs"][name] = type;
  if (with_steps) {
    Json& steps = result["steps"] = Json::array();
    for (const StepProfile& step : found.steps) steps.push_back(to_json(step));
  }
  return result;
}

/// A model's names need not be valid UTF-8.
std::string dump(const Json& json) { return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n"; }

}  // namespace

int execute(const BenchCommand& command, const SessionOptions& options) {
  const Findings found = measure(command, options);
  if (!command.trace.empty()) write_file(command.trace, chrome_trace({&found.steps, 1}, found.provider));
  if (command.json) {
    fmt::print("{}", dump(to_json(found, command.profile)));
  } else {
    print_text(found, command.profile);
  }
  return 0;
}

}  // namespace sardonyx::cli

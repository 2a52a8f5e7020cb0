// The `sardonyx` command. Exit status: 0 on success, 1 on a failure, 2 on wrong usage.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <limits>

#include "commands.h"

namespace sardonyx::cli {
namespace {

const CLI::Range kPositive(1, std::numeric_limits<int>::max(), "POSITIVE");

struct Arguments {
  SessionOptions session;
  int status = 0;
  RunCommand run;
  InspectCommand inspect;
  BenchCommand bench;
  TestCommand test;
  TrainCommand train;
};

/// Adds a subcommand that loads models, with the options for that.
template <class Command>
CLI::App& add_command(CLI::App& app, const char* name, const char* summary, const Command& command,
                      Arguments& arguments) {
  CLI::App& parser = *app.add_subcommand(name, summary);
  SessionOptions& session = arguments.session;
  const auto add_providers = [&session](const std::vector<std::string>& names) {
    for (const std::string& provider : names) session.providers.push_back({provider, {}});
  };
  parser.add_option("-t,--threads", session.threads, "Most threads per run (default: every usable core)")
      ->check(kPositive)
      ->group("Session");
  parser
      .add_option_function<std::vector<std::string>>("-e,--provider", add_providers,
                                                     "cpu or cuda; repeat it for a fallback (default: cpu)")
      ->transform(CLI::Transformer({{"cpu", "CPUExecutionProvider"}, {"cuda", "CUDAExecutionProvider"}})
                      .description(""))
      ->allow_extra_args(false)
      ->group("Session");
  parser
      .add_flag_callback(
          "--no-optimize", [&session] { session.optimize = false; }, "Run the graph as it is written")
      ->group("Session");
  parser.callback([&] { arguments.status = execute(command, session); });
  return parser;
}

void add_model_and_inputs(CLI::App& parser, std::string& model, InputSources& inputs) {
  parser.add_option("MODEL", model, "An .onnx file")->required();
  parser.add_option("-i,--input", inputs.files, "FILE.npz, NAME=FILE.npy or NAME=FILE.pb; may be repeated")
      ->allow_extra_args(false);
  parser
      .add_option("-d,--dim", inputs.dimensions,
                  "NAME=SIZE, for generated inputs (default: 1); may be repeated")
      ->allow_extra_args(false);
}

void add_run(CLI::App& app, Arguments& arguments) {
  RunCommand& command = arguments.run;
  CLI::App& parser =
      add_command(app, "run", "Run a model once, and show or save its outputs", command, arguments);
  add_model_and_inputs(parser, command.model, command.inputs);
  parser.add_option("-o,--output", command.output, "Save the outputs to this .npz file");
}

void add_inspect(CLI::App& app, Arguments& arguments) {
  InspectCommand& command = arguments.inspect;
  CLI::App& parser =
      add_command(app, "inspect", "Show a model's inputs, outputs and operators", command, arguments);
  parser.add_option("MODEL", command.model, "An .onnx file")->required();
  parser.add_flag("-g,--graph", command.graph, "Also show the optimized graph");
}

void add_bench(CLI::App& app, Arguments& arguments) {
  BenchCommand& command = arguments.bench;
  CLI::App& parser = add_command(app, "bench", "Measure load time, latency and memory", command, arguments);
  add_model_and_inputs(parser, command.model, command.inputs);
  parser.add_option("-s,--seconds", command.seconds, "Time to spend on timed runs")
      ->check(CLI::Range(0.0, 1e6))
      ->capture_default_str();
  parser.add_option("-n,--runs", command.runs, "Time exactly this many runs")
      ->check(kPositive)
      ->excludes("--seconds");
  parser.add_flag("-p,--profile", command.profile, "Show the time and GFLOP/s of each step");
  parser.add_option("--trace", command.trace, "Write a profiled run to this file, as a Chrome trace");
  parser.add_flag("--json", command.json, "Print JSON");
}

void add_test(CLI::App& app, Arguments& arguments) {
  TestCommand& command = arguments.test;
  CLI::App& parser =
      add_command(app, "test", "Check models against their recorded outputs", command, arguments);
  parser.add_option("DIR", command.folders, "Searched for folders with a model and test_data_set_N")
      ->required();
  parser.add_option("--rtol", command.tolerance.relative, "Relative tolerance")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  parser.add_option("--atol", command.tolerance.absolute, "Absolute tolerance")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  parser.add_option("-r,--repeat", command.repeats, "Runs of each data set, per caller")->check(kPositive);
  parser.add_option("-c,--concurrent", command.concurrent_runs, "Callers that share each session")
      ->check(CLI::Range(1, 1024));
  parser.add_flag("-v,--verbose", command.verbose, "List the cases that pass too");
}

void add_train(CLI::App& app, Arguments& arguments) {
  TrainCommand& command = arguments.train;
  TrainerOptions& options = command.options;
  CLI::App& parser =
      add_command(app, "train", "Train a model on the examples of an .npz file", command, arguments);
  parser.add_option("MODEL", command.model, "An .onnx file")->required();
  parser.add_option("DATA", command.data, "An .npz file with an array for each input, and the labels")
      ->required();
  parser.add_option("-o,--output", command.output, "Write the trained model to this .onnx file")->required();
  parser.add_option("--validation", command.validation, "An .npz file whose loss is shown after each epoch");
  parser.add_option("--checkpoint", command.checkpoint, "Save here after each epoch, and resume from here");
  parser
      .add_option("--trainable", options.trainable,
                  "A pattern of weights' names; may be repeated (default: all)")
      ->allow_extra_args(false);
  parser.add_option("--weight-decay", options.weight_decay, "Default: 0.01 for adamw, 0 for sgd");
  parser.add_flag("--freeze-batch-norm", options.freeze_batch_norm, "Keep to the running statistics");
  parser.option_defaults()->always_capture_default();
  parser.add_option("--labels", command.labels, "The name of the labels' array");
  parser.add_option("--epochs", command.epochs)->check(kPositive);
  parser.add_option("--batch-size", command.batch_size)->check(kPositive);
  parser.add_option("--loss", options.loss,
                    "cross_entropy, binary_cross_entropy, mse, l1, or an output's name");
  parser.add_option("--optimizer", options.optimizer, "adamw or sgd");
  parser.add_option("--lr", options.learning_rate, "The learning rate");
  parser.add_option("--momentum", options.momentum);
  parser.add_option("--schedule", options.schedule, "constant, linear or cosine");
  parser.add_option("--warmup-steps", options.warmup_steps);
  parser.add_option("--max-grad-norm", options.max_gradient_norm,
                    "Clip the gradients to this norm, unless 0");
  parser.add_option("--accumulation-steps", options.accumulation_steps, "Batches for each step");
  parser.add_option("--seed", options.seed, "For shuffling and dropout");
}

int run_command_line(int count, char** words) {
  CLI::App app("Runs, inspects, times, tests and trains ONNX models.", "sardonyx");
  app.set_version_flag("--version", "sardonyx " + std::string(version()));
  app.require_subcommand(1);
  Arguments arguments;
  add_run(app, arguments);
  add_inspect(app, arguments);
  add_bench(app, arguments);
  add_test(app, arguments);
  add_train(app, arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return arguments.status;
}

}  // namespace
}  // namespace sardonyx::cli

int main(int count, char** words) {
  try {
    return sardonyx::cli::run_command_line(count, words);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "sardonyx: %s\n", error.what());
    return 1;
  }
}

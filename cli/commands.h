#pragma once

// The subcommands. Each prints its result, returns the exit status, and throws on bad input.
// Only main.cc sees the parser, which is slow to compile.

#include <string>
#include <vector>

#include "comparison.h"
#include "inputs.h"
#include "sardonyx/session.h"
#include "sardonyx/trainer.h"

namespace sardonyx::cli {

struct RunCommand {
  std::string model;
  InputSources inputs;
  std::string output;
};
int execute(const RunCommand& command, const SessionOptions& options);

struct InspectCommand {
  std::string model;
  bool graph = false;
};
int execute(const InspectCommand& command, const SessionOptions& options);

struct BenchCommand {
  std::string model;
  InputSources inputs;
  double seconds = 2;
  int64_t runs = 0;  ///< If positive, this many runs are timed, however long they take.
  bool profile = false;
  std::string trace;
  bool json = false;
};
int execute(const BenchCommand& command, const SessionOptions& options);

struct TestCommand {
  std::vector<std::string> folders;
  Tolerance tolerance;
  int repeats = 1;
  int concurrent_runs = 1;
  bool verbose = false;
};
int execute(const TestCommand& command, const SessionOptions& options);

struct TrainCommand {
  std::string model;
  std::string data;
  std::string validation;
  std::string labels = "labels";
  std::string output;
  std::string checkpoint;
  int epochs = 1;
  int64_t batch_size = 32;
  TrainerOptions options;
};
int execute(const TrainCommand& command, const SessionOptions& session);

}  // namespace sardonyx::cli

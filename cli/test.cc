// `sardonyx test` reads the folders of ONNX's backend tests and model zoo:
//
//   CASE/model.onnx
//   CASE/test_data_set_0/input_0.pb, input_1.pb, ..., output_0.pb, ...

#include <algorithm>
#include <filesystem>
#include <future>
#include <set>

#include "base/check.h"
#include "commands.h"
#include "sardonyx/value_file.h"

namespace sardonyx::cli {
namespace {

namespace fs = std::filesystem;

struct DataSet {
  std::string name;
  std::vector<Value> inputs;
  std::vector<std::optional<Value>> outputs;
};

std::set<fs::path> data_set_folders(const fs::path& model) {
  std::set<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(model.parent_path())) {
    if (entry.is_directory() && entry.path().filename().string().starts_with("test_data_set"))
      folders.insert(entry);
  }
  return folders;
}

std::set<fs::path> find_models(const std::vector<std::string>& folders) {
  std::set<fs::path> models;
  for (const std::string& folder : folders) {
    require(fs::is_directory(folder), "'{}' is not a folder", folder);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      const fs::path& path = entry.path();
      if (path.extension() == ".onnx" && !data_set_folders(path).empty()) models.insert(path);
    }
  }
  require(!models.empty(), "found no .onnx file with a test_data_set_N folder beside it");
  return models;
}

/// Calls `store(index, value)` for ROLE_0.pb, ROLE_1.pb and so on. A file is for the value that it names or,
/// if that is none of the model's, for the one at its own position.
template <class Store>
void read_values(const fs::path& folder, const char* role, const std::vector<ValueInfo>& declared,
                 Store store) {
  for (size_t position = 0;; ++position) {
    const fs::path path = folder / text("{}_{}.pb", role, position);
    if (!fs::exists(path)) return;
    require(position < declared.size(), "the model has no {} for '{}'", role, path.string());
    NamedValue file = read_onnx_value(path, declared[position]);
    const auto named = std::ranges::find(declared, file.name, &ValueInfo::name);
    store(named != declared.end() ? static_cast<size_t>(named - declared.begin()) : position,
          std::move(file.value));
  }
}

DataSet read_data_set(const fs::path& folder, const Signature& signature) {
  std::vector<ValueInfo> feedable = signature.inputs;
  feedable.insert(feedable.end(), signature.overridable_initializers.begin(),
                  signature.overridable_initializers.end());
  DataSet data{folder.filename(), std::vector<Value>(feedable.size()), {}};
  data.outputs.resize(signature.outputs.size());
  read_values(folder, "input", feedable,
              [&](size_t index, Value value) { data.inputs[index] = std::move(value); });
  read_values(folder, "output", signature.outputs,
              [&](size_t index, Value value) { data.outputs[index] = std::move(value); });
  require(fs::exists(folder / "output_0.pb"), "{} has no output_0.pb", data.name);
  return data;
}

/// Throws if an output differs.
void check(const Session& session, const DataSet& data, Tolerance tolerance) {
  std::vector<Value> outputs(data.outputs.size());
  session.run(data.inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto found = data.outputs[i] ? difference(outputs[i], *data.outputs[i], tolerance) : std::nullopt;
    require(!found, "{}, output '{}': {}", data.name, session.signature().outputs[i].name,
            found.value_or(""));
  }
}

/// Throws if the case fails.
void run_case(const fs::path& model, const TestCommand& command, const SessionOptions& options) {
  const Session session(model, options);
  std::vector<DataSet> data_sets;
  for (const fs::path& folder : data_set_folders(model))
    data_sets.push_back(read_data_set(folder, session.signature()));
  const auto check_all = [&] {
    for (int repeat = 0; repeat < command.repeats; ++repeat) {
      for (const DataSet& data : data_sets) check(session, data, command.tolerance);
    }
  };
  std::vector<std::future<void>> others;
  for (int i = 1; i < command.concurrent_runs; ++i)
    others.push_back(std::async(std::launch::async, check_all));
  check_all();
  for (std::future<void>& other : others) other.get();
}

}  // namespace

int execute(const TestCommand& command, const SessionOptions& options) {
  const std::set<fs::path> models = find_models(command.folders);
  size_t failures = 0;
  for (const fs::path& model : models) {
    try {
      run_case(model, command, options);
      if (command.verbose) fmt::print("ok      {}\n", model.string());
    } catch (const std::exception& error) {
      fmt::print("FAILED  {}: {}\n", model.string(), error.what());
      ++failures;
    }
    std::fflush(stdout);
  }
  fmt::print("{} passed, {} failed\n", models.size() - failures, failures);
  return failures == 0 ? 0 : 1;
}

}  // namespace sardonyx::cli

#pragma once

#include <string>
#include <vector>

#include "sardonyx/session.h"

namespace sardonyx::cli {

struct InputSources {
  /// Each is FILE.npz, NAME=FILE.npy or NAME=FILE.pb. A model with one input needs no NAME.
  std::vector<std::string> files;
  /// Each is NAME=SIZE, for the axes of generated inputs.
  std::vector<std::string> dimensions;
};

/// The inputs that the files give, in the order that `Session::run` takes. The others are none.
std::vector<Value> load_inputs(const Session& session, const std::vector<std::string>& files);

/// Gives seeded values to each required input that has none. A named axis takes its size from `dimensions`,
/// else from a given input that has the same axis, else is 1.
void generate_missing_inputs(const Signature& signature, const std::vector<std::string>& dimensions,
                             std::vector<Value>& inputs);

}  // namespace sardonyx::cli

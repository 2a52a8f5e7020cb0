#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sardonyx/session.h"

namespace sardonyx {

/// A series of runs in which some outputs become the next run's inputs: a decoder's keys and values, or a
/// recurrent model's state. A cache of keys or values grows in place.
///
/// A session may have any number of streams, which share its weights. Calls on one stream take turns.
class Stream {
 public:
  /// `feedback` maps each such output's name to its input's. The state of an input starts as a copy of
  /// `initial`, or else as zeros. Their sizes are the declared ones, or those of the first run's inputs on
  /// the axes of the same name. Any other axis has size 0 if the output names it differently, as it then
  /// grows, or else 1.
  Stream(Session session, const std::map<std::string, std::string>& feedback,
         const std::map<std::string, Value>& initial = {});
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  const Session& session() const;

  /// As `Session::run`, but the outputs that feed back are left none. An input that has a state may be fed
  /// all the same, to replace it. The state changes only if the run succeeds.
  void run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options = {});
  std::vector<Value> run(const std::map<std::string, Value>& feeds, const RunOptions& options = {});

  /// Whether the output at this index feeds back.
  bool keeps(size_t output) const;
  /// A copy of what the next run will get as this input. It is none if that depends on the run's other
  /// inputs.
  Value state(std::string_view input) const;
  /// Goes back to the initial state.
  void reset();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sardonyx

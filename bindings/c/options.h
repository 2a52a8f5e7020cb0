#pragma once

#include <atomic>
#include <map>
#include <string>

#include "sardonyx/session.h"

namespace sardonyx::c {

/// `OrtSessionOptions`.
struct OptionsHandle {
  SessionOptions session;
  std::map<std::string, std::string, std::less<>> entries;

  /// Appends a provider, or throws if it cannot run here. C clients try providers in turn until one is taken.
  void require_provider(Provider provider);
};

/// `OrtRunOptions`.
struct RunOptionsHandle {
  std::atomic<bool> terminate = false;
  std::string tag;
  int log_severity = -1;
  int log_verbosity = 0;
};

}  // namespace sardonyx::c

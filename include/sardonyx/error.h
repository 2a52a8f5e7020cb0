#pragma once

#include <stdexcept>
#include <string>

namespace sardonyx {

enum class ErrorCode {
  kInvalidArgument,  ///< An input, an option or the data inside a tensor is wrong.
  kNoSuchFile,       ///< A file is missing or cannot be read or written.
  kInvalidFile,      ///< A file is damaged or of another format.
  kInvalidModel,     ///< The model parses, but breaks the rules of ONNX.
  kNotImplemented,   ///< The model is valid, but asks for something that this engine lacks.
  kOutOfMemory,
  kCancelled,
  kDevice,    ///< A driver, library or device failed.
  kInternal,  ///< A fault in the engine itself.
};

/// The one exception type that the engine throws. Its message names the user's node, input or file.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace sardonyx

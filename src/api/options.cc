#include "base/check.h"
#include "sardonyx/session.h"

namespace sardonyx {

void SessionOptions::configure(std::string_view key, std::string_view value) {
  const auto refuse = [&](const char* reason) {
    fail(ErrorCode::kNotImplemented, "{}={}: {}", key, value, reason);
  };
  if (key == "session.model_external_initializers_file_folder_path") {
    external_data_folder = value;
  } else if ((key == "session.load_model_format" || key == "session.save_model_format") && value == "ORT") {
    refuse("the .ort format is not supported; use .onnx files");
  } else if (key == "ep.context_enable" && value == "1") {
    refuse("precompiled provider contexts are not supported");
  }
}

}  // namespace sardonyx

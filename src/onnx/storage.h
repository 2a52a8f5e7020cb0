#pragma once

// Where a model's bytes lie. The reader copies what is small, and describes what is large as a Payload, which
// is read only when a kernel packs it. So a weight is copied once, from the page cache to its final place.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "ir/constant.h"

namespace sardonyx::onnx {

/// A run of bytes that is still in a file, or in the caller's memory.
struct Payload {
  size_t size = 0;
  Constant::Source read;
};

/// One model's file or bytes, and its external data. Its payloads can be read for as long as it lives.
class Storage {
 public:
  explicit Storage(const std::string& path);
  /// An empty `folder` means that there may be no external data.
  Storage(std::string_view bytes, std::string folder);

  /// As errors name the model.
  const std::string& name() const { return name_; }
  /// The serialized model, until `unmap`.
  std::string_view bytes() const { return bytes_; }
  void unmap();

  /// `part` lies within `bytes()`.
  Payload payload(std::string_view part) const;
  /// Bytes of an external-data file, which must lie inside the model's folder.
  Payload external(const std::string& location, size_t offset, size_t size);

 private:
  struct Opened {
    size_t size;
    std::shared_ptr<const Constant::Source> read;
  };

  const Opened& open(const std::string& location);

  std::string name_;
  std::shared_ptr<const char> mapping_;
  std::string_view bytes_;
  std::shared_ptr<const Constant::Source> read_;
  std::vector<std::string> folders_;  // locations are relative to the first, and may lead into any
  std::map<std::string, Opened> external_;
};

}  // namespace sardonyx::onnx

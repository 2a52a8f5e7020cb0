// `OrtModelMetadata` is a Metadata.

#include "abi.h"
#include "allocator.h"
#include "sardonyx/session.h"

namespace sardonyx::c {
namespace {

void get_metadata(const Session& session, Metadata*& metadata) {
  metadata = new Metadata(session.signature().metadata);
}
void get_version(const Metadata& metadata, int64_t& version) { version = metadata.version; }

template <std::string Metadata::* kField>
void get_text(const Metadata& metadata, Allocator& allocator, char*& text) {
  text = copy_string(metadata.*kField, allocator);
}

void get_keys(const Metadata& metadata, Allocator& allocator, char**& keys, int64_t& count) {
  std::vector<std::string> names;
  for (const auto& [key, value] : metadata.custom) names.push_back(key);
  keys = copy_strings(names, allocator);
  count = std::ssize(names);
}

void look_up(const Metadata& metadata, Allocator& allocator, std::string_view key, char*& value) {
  const auto found = metadata.custom.find(std::string(key));
  value = found != metadata.custom.end() ? copy_string(found->second, allocator) : nullptr;
}

}  // namespace

Entries metadata_entries() {
  return {
      {"SessionGetModelMetadata", checked<get_metadata>()},
      {"ReleaseModelMetadata", releaser<Metadata>()},
      {"ModelMetadataGetVersion", checked<get_version>()},
      {"ModelMetadataGetProducerName", checked<get_text<&Metadata::producer_name>>()},
      {"ModelMetadataGetGraphName", checked<get_text<&Metadata::graph_name>>()},
      {"ModelMetadataGetGraphDescription", checked<get_text<&Metadata::graph_description>>()},
      {"ModelMetadataGetDomain", checked<get_text<&Metadata::domain>>()},
      {"ModelMetadataGetDescription", checked<get_text<&Metadata::description>>()},
      {"ModelMetadataGetCustomMetadataMapKeys", checked<get_keys>()},
      {"ModelMetadataLookupCustomMetadataMap", checked<look_up>()},
  };
}

}  // namespace sardonyx::c

#pragma once

#include <span>
#include <string>
#include <string_view>

namespace sardonyx {

/// Makes `path` hold the pieces, one after another. Whatever happens meanwhile, a full disk or a kill
/// included, it holds either all of them or what it held before. Throws ErrorCode::kNoSuchFile.
void replace_file(const std::string& path, std::span<const std::string_view> pieces);

}  // namespace sardonyx

// docs/operators.md is generated here, from the importers' tables.

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "onnx/families.h"
#include "onnx/operators.h"

namespace sardonyx::onnx {
namespace {

constexpr std::string_view kIntroduction = R"(# Operators

<!-- Generated from the tables in src/onnx/ops by tests/onnx/operator_list_test.cc. -->

These are the operators that Sardonyx runs. A model may also define its own as functions.
`sardonyx inspect MODEL` names any that a model needs and that are missing here.

A model is never refused for its IR version. It is refused if it uses an opset newer than those below,
unless `ALLOW_RELEASED_ONNX_OPSET_ONLY=0` is set, which makes that a warning.

Of ONNX's own operators only ImageDecoder is missing. Complex tensors can be moved, but not computed with.
The tests run the backend cases of the `onnx` package, and carry them over to each version and dtype of their
operators. `tests/support/backend_cases.py` lists the cases that are left out, with the reasons.
)";

std::string operator_list() {
  std::map<std::string_view, std::set<std::string_view>> domains;
  for (const Family& family : all_families()) {
    for (const Importer& importer : family.importers) domains[family.domain].insert(importer.name);
  }
  std::string page(kIntroduction);
  for (const auto& [domain, names] : domains) {
    const std::optional<int64_t> newest = newest_opset(domain);
    page += text("\n## {}\n\n", domain);
    if (newest) page += *newest > 1 ? text("Opsets 1 to {}.\n\n", *newest) : "Opset 1.\n\n";
    for (const std::string_view name : names) page += text("- {}\n", name);
  }
  return page;
}

TEST(OperatorList, IsCurrent) {
  const std::string path = SARDONYX_SOURCE_DIR "/docs/operators.md";
  if (std::getenv("SARDONYX_UPDATE_DOCS") != nullptr) std::ofstream(path) << operator_list();
  std::stringstream written;
  written << std::ifstream(path).rdbuf();
  EXPECT_EQ(written.str(), operator_list())
      << "run this test with SARDONYX_UPDATE_DOCS=1 to write the page anew";
}

}  // namespace
}  // namespace sardonyx::onnx

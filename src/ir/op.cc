#include "ir/op.h"

#include "base/check.h"

namespace sardonyx {

std::string to_string(const Op& op) {
  const std::string attrs = op.holder_->describe();
  return attrs.empty() ? std::string(op.def().name) : text("{}{{{}}}", op.def().name, attrs);
}

void Op::refuse(const OpDef& expected) const {
  fail(ErrorCode::kInternal, "internal error: a {} node was read as {}", def_->name, expected.name);
}

}  // namespace sardonyx

#include "ops/update.h"

#include "ir/infer.h"
#include "ir/verify.h"

namespace sardonyx {
namespace {

void infer_update(Infer& s) {
  const auto& update = s.attrs<Update>();
  for (size_t first = Update::kFirstWeight; first < s.input_count();) {
    const size_t end =
        first + 2 + (first < update.weight_input(update.weight_count) ? update.moment_count() : 0);
    for (size_t i = first + 1; i < end; ++i)
      ensure(may_match(s.in(i), s.in(first)), "an update has its state's type");
    first = end;
  }
  s.add(DType::kFloat64, {});
}

}  // namespace

const OpDef Update::def = {.name = "Update", .infer = infer_update, .random = true};

}  // namespace sardonyx

#include "runtime/kernel.h"

#include <algorithm>

namespace sardonyx {

void WeightLoader::schedule(int64_t count, std::function<void(int64_t)> task) {
  if (count > 0) jobs_.push_back({(jobs_.empty() ? 0 : jobs_.back().end) + count, std::move(task)});
}

void WeightLoader::load(const std::shared_ptr<const Constant>& constant) {
  if (constant->in_memory()) return;
  const std::shared_ptr<void> memory = allocate(constant->byte_size());
  loading_.push_back({constant, Tensor(constant->dtype(), constant->shape(), memory.get(), memory)});

  constexpr size_t kPieceBytes = size_t{512} << 10;
  const size_t width = element_size(constant->dtype());
  const auto piece = static_cast<int64_t>(kPieceBytes / width);
  schedule(ceil_div(constant->size(), piece), [constant, piece, elements = memory.get()](int64_t index) {
    constant->read(index * piece, std::min(piece, constant->size() - index * piece),
                   static_cast<std::byte*>(elements) + static_cast<size_t>(index) * kPieceBytes);
  });
}

std::shared_ptr<void>& WeightLoader::shared_form(const std::shared_ptr<const Constant>& constant,
                                                 std::string form) {
  return forms_[{constant, std::move(form)}];
}

void WeightLoader::run(Team& team) {
  team.for_each(jobs_.empty() ? 0 : jobs_.back().end, [&](int64_t index, int) {
    const auto job = std::ranges::upper_bound(jobs_, index, {}, &Job::end);
    job->task(index - (job == jobs_.begin() ? 0 : std::prev(job)->end));
  });
  for (Loading& loaded : loading_) loaded.constant->keep(std::move(loaded.elements));
  jobs_.clear();
  forms_.clear();
  loading_.clear();
}

Kernel KernelEntry::prepare(Preparation& preparation) const {
  if (prepare_ != nullptr) return prepare_(preparation);
  if (bind_ != nullptr) return {.bind = bind_};
  return {.run = [run = run_, op = preparation.operation().op](Run& state, std::span<Value> inputs,
                                                               std::span<Value> outputs) {
    run(op, state, inputs, outputs);
  }};
}

}  // namespace sardonyx

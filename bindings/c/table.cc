// The library's entry points, and the table behind them.

#include <algorithm>
#include <utility>

#include "abi.h"
#include "options.h"
#include "slots.h"

namespace sardonyx::c {
namespace {

using Table = std::array<Function, kSlots.size()>;

[[gnu::noinline]] Status* refuse(std::string_view slot) noexcept {
  if (std::ranges::count(kSlotsWithoutStatus, slot) > 0) return nullptr;
  try {
    const bool is_custom = slot.find("CustomOp") != std::string_view::npos;
    fail(ErrorCode::kNotImplemented, "Sardonyx does not implement {}{}", slot,
         is_custom ? ": custom operators are not supported" : "");
  } catch (...) {
    return status_of_exception();
  }
}

/// Returns a status that names the slot, or null where the slot returns something else.
template <size_t kIndex>
Status* missing() noexcept {
  return refuse(kSlots[kIndex]);
}

template <size_t... kIndices>
Table make_table(std::index_sequence<kIndices...> /*slots*/) {
  Table table = {plain(missing<kIndices>)...};
  for (const Entries& family : {environment_entries(), memory_entries(), option_entries(), type_entries(),
                                value_entries(), session_entries(), metadata_entries(), binding_entries()}) {
    for (const auto& [slot, function] : family)
      table.at(std::ranges::find(kSlots, slot) - kSlots.begin()) = function;
  }
  return table;
}

const Table* get_api(uint32_t version) {
  static const Table table = make_table(std::make_index_sequence<kSlots.size()>());
  if (version >= 1 && version <= kApiVersion) return &table;
  warn(text("version {} of ONNX Runtime's C API was asked for; this library has 1 to {}", version,
            kApiVersion));
  return nullptr;
}

/// Clients compare this with the version of the API that they need.
const char* get_version() {
  static const std::string version = text("1.{}.0", kApiVersion);
  return version.c_str();
}

struct ApiBase {
  const Table* (*api)(uint32_t version) = get_api;
  const char* (*version)() = get_version;
};
constexpr ApiBase kApiBase;

void append_cpu(OptionsHandle& options) { options.session.providers.push_back({"CPUExecutionProvider", {}}); }

void append_cuda(OptionsHandle& options, int device) {
  options.require_provider({"CUDAExecutionProvider", {{"device_id", std::to_string(device)}}});
}

}  // namespace

// exports.h, which CMake writes, gives each of these its public name under every release's symbol version.
#pragma GCC visibility push(default)
extern "C" {

const void* sardonyx_OrtGetApiBase() { return &kApiBase; }

Status* sardonyx_OrtSessionOptionsAppendExecutionProvider_CPU(OptionsHandle* options, int /*use_arena*/) {
  return detail::wrap<append_cpu>(append_cpu)(options);
}

Status* sardonyx_OrtSessionOptionsAppendExecutionProvider_CUDA(OptionsHandle* options, int device) {
  return detail::wrap<append_cuda>(append_cuda)(options, device);
}
}
#pragma GCC visibility pop

}  // namespace sardonyx::c

#include "exports.h"

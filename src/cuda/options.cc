#include "cuda/options.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "base/check.h"

namespace sardonyx::cuda {
namespace {

// These steer ONNX Runtime's or TensorRT's internals, and change no result that they promise.
constexpr auto kWithoutEffect = std::to_array<std::string_view>({"arena_extend_strategy",
                                                                 "cudnn_conv1d_pad_to_nc1d",
                                                                 "cudnn_conv_algo_search",
                                                                 "cudnn_conv_use_max_workspace",
                                                                 "do_copy_in_default_stream",
                                                                 "enable_skip_layer_norm_strict_mode",
                                                                 "fuse_conv_bias",
                                                                 "has_user_compute_stream",
                                                                 "prefer_nhwc",
                                                                 "sdpa_kernel",
                                                                 "tunable_op_enable",
                                                                 "tunable_op_max_tuning_duration_ms",
                                                                 "tunable_op_tuning_enable",
                                                                 "use_ep_level_unified_stream",
                                                                 "trt_auxiliary_streams",
                                                                 "trt_build_heuristics_enable",
                                                                 "trt_builder_optimization_level",
                                                                 "trt_context_memory_sharing_enable",
                                                                 "trt_detailed_build_log",
                                                                 "trt_dump_subgraphs",
                                                                 "trt_engine_cache_prefix",
                                                                 "trt_engine_hw_compatible",
                                                                 "trt_force_sequential_engine_build",
                                                                 "trt_force_timing_cache",
                                                                 "trt_layer_norm_fp32_fallback",
                                                                 "trt_max_partition_iterations",
                                                                 "trt_min_subgraph_size",
                                                                 "trt_profile_max_shapes",
                                                                 "trt_profile_min_shapes",
                                                                 "trt_profile_opt_shapes",
                                                                 "trt_sparsity_enable",
                                                                 "trt_tactic_sources",
                                                                 "trt_timing_cache_enable",
                                                                 "trt_timing_cache_path"});

// Accepted only when switched off.
constexpr auto kUnsupported = std::to_array<std::string_view>(
    {"trt_bf16_enable", "trt_dla_enable", "trt_dump_ep_context_model", "trt_int8_enable"});

template <class Number>
Number number(const std::string& name, const std::string& value) {
  Number result{};
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), result);
  require(error == std::errc() && end == value.data() + value.size(),
          "the option {} must be a whole number in range, not '{}'", name, value);
  return result;
}

bool flag(const std::string& name, const std::string& value) {
  const bool on = value == "1" || value == "true" || value == "True";
  require(on || value == "0" || value == "false" || value == "False",
          "the option {} must be 0, 1, True or False, not '{}'", name, value);
  return on;
}

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

Options parse_options(const Provider& provider) {
  Options options;
  bool cached = false;
  std::string folder;
  for (const auto& [name, value] : provider.options) {
    if (name == "device_id") {
      options.device_id = number<int>(name, value);
    } else if (name == "gpu_mem_limit") {
      options.memory_limit = number<size_t>(name, value);
    } else if (name == "trt_max_workspace_size") {
      // Zero is TensorRT's "no limit". More than the default would only be reserved, not used.
      if (const auto limit = number<size_t>(name, value); limit != 0)
        options.workspace_limit = std::min(limit, options.workspace_limit);
    } else if (name == "user_compute_stream") {
      options.user_stream = std::bit_cast<void*>(number<uintptr_t>(name, value));
    } else if (name == "tuning_candidate") {
      options.candidate = number<size_t>(name, value);
    } else if (name == "use_tf32") {
      options.tf32 = flag(name, value);
    } else if (name == "precision") {
      require(value == "fast" || value == "exact", "the option precision must be 'exact' or 'fast', not '{}'",
              value);
      options.fast |= value == "fast";
    } else if (name == "trt_fp16_enable") {
      options.fast |= flag(name, value);
    } else if (name == "enable_cuda_graph" || name == "trt_cuda_graph_enable") {
      options.replay = flag(name, value);
    } else if (name == "trt_engine_cache_enable") {
      cached = flag(name, value);
    } else if (name == "trt_engine_cache_path") {
      folder = value;
    } else if (is_among(kUnsupported, name)) {
      if (flag(name, value)) fail(ErrorCode::kNotImplemented, "the option {} is not supported", name);
    } else {
      require(is_among(kWithoutEffect, name), "{} has no option '{}'", provider.name, name);
    }
  }
  if (cached) options.cache_folder = folder.empty() ? "." : folder;
  return options;
}

}  // namespace sardonyx::cuda

// The host's side of kernels/tile_product.cuh: which tilings are worth timing, and the copy engine's maps.

#include <algorithm>
#include <array>
#include <tuple>

#include "cuda/ops/product.h"

namespace sardonyx::cuda {
namespace {

constexpr int64_t kDepth = 64;  // of a stage
constexpr int64_t kVector = 8;
constexpr int64_t kSharedPerMultiprocessor = 228 << 10;
constexpr int64_t kSharedReservedPerBlock = 1 << 10;
constexpr int64_t kBarrierBytes = 256;
constexpr int64_t kMostStages = kBarrierBytes / 16;

struct Tiling {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t split = 1;
  int64_t stages = 0;

  int64_t stage_bytes() const { return (rows + columns) * kDepth * 2; }
  /// The sums take the stages' place at the end.
  int64_t data_bytes() const { return std::max(stages * stage_bytes(), rows * (columns + 8) * 4); }
  int64_t tiles(const Product& product) const {
    return ceil_div(product.rows, rows) * ceil_div(product.columns, columns);
  }
  /// How many blocks share a multiprocessor's registers.
  int64_t resident() const { return rows == 64 ? (columns <= 64 ? 4 : 2) : (columns <= 128 ? 2 : 1); }
  /// Adding up a cluster's tiles takes registers that the widest cannot spare.
  bool may_split() const { return rows * columns <= 64 * 128; }
  bool operator==(const Tiling&) const = default;
};

/// The job as the kernel sees it: each tap takes `chunks` steps, the last of which may be partly zeros.
struct Job {
  Product product;
  std::optional<Sliding> window;

  int64_t taps() const { return window ? element_count(window->taps) : 1; }
  int64_t channels() const { return product.depth / taps(); }
  int64_t chunks() const { return ceil_div(channels(), kDepth); }
  int64_t steps() const { return taps() * chunks(); }
};

/// The copy engine's limits.
bool can_gather(const Sliding& window) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t reach = (window.taps[axis] - 1) * window.dilations[axis];
    if (window.strides[axis] > 8 || std::max({window.before[axis], window.after[axis], reach}) > 127)
      return false;
  }
  return window.rank() == 2;
}

bool can_run(const Site& site, const Job& job) {
  const Product& p = job.product;
  const int64_t largest = std::max({site.in(0).size, site.in(1).size, site.result.size()});
  return site.engine.gpu.is_hopper() && is_half(p.dtype) && site.is_constant(1) && p.batch == 1 &&
         !p.transpose_left && p.transpose_right && job.channels() % kVector == 0 &&
         site.result.width(p.columns, p.dtype) == kVector && largest < (int64_t{1} << 30) &&
         (!job.window || can_gather(*job.window));
}

CUtensorMapDataType map_dtype(DType dtype) {
  return dtype == DType::kFloat16 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
}

Source::Filler matrix_map(DType dtype, Place place, int64_t rows, int64_t depth, int64_t tile_rows) {
  return [=](const Call& call, void* map) {
    const std::array sizes = {static_cast<cuuint64_t>(depth), static_cast<cuuint64_t>(rows)};
    const cuuint64_t pitch = 2 * sizes[0];
    const std::array box = {static_cast<cuuint32_t>(kDepth), static_cast<cuuint32_t>(tile_rows)};
    const std::array<cuuint32_t, 2> steps = {1, 1};
    check(driver().cuTensorMapEncodeTiled(
              static_cast<CUtensorMap*>(map), map_dtype(dtype), 2, place.in(call), sizes.data(), &pitch,
              box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
          "describe a matrix");
  };
}

/// All lists here run from the innermost axis out.
Source::Filler window_map(const Job& job, int64_t tile_rows) {
  const Sliding& w = *job.window;
  const auto wide = [](int64_t size) { return static_cast<cuuint64_t>(size); };
  const std::array sizes = {wide(job.channels()), wide(w.input[1]), wide(w.input[0]), wide(w.images)};
  const std::array pitches = {2 * sizes[0], 2 * sizes[0] * sizes[1], 2 * sizes[0] * sizes[1] * sizes[2]};
  // The corners bound the first tap's position: the lower from the first pixel, the upper from the last.
  std::array<int, 2> lower{};
  std::array<int, 2> upper{};
  std::array<cuuint32_t, 4> steps = {1, 1, 1, 1};
  for (const size_t axis : {0, 1}) {
    lower.at(1 - axis) = static_cast<int>(-w.before[axis]);
    upper.at(1 - axis) = static_cast<int>(w.after[axis] - (w.taps[axis] - 1) * w.dilations[axis]);
    steps.at(2 - axis) = static_cast<cuuint32_t>(w.strides[axis]);
  }
  return [=, dtype = job.product.dtype, place = job.product.left](const Call& call, void* map) {
    check(driver().cuTensorMapEncodeIm2col(
              static_cast<CUtensorMap*>(map), map_dtype(dtype), 4, place.in(call), sizes.data(),
              pitches.data(), lower.data(), upper.data(), kDepth, static_cast<cuuint32_t>(tile_rows),
              steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
          "describe an image");
  };
}

/// The instruction names each of its registers, so it cannot be a template.
Code multiply_add(DType dtype, int64_t columns) {
  const int64_t count = columns / 2;
  Code registers;
  Code bindings;
  for (int64_t i = 0; i < count; ++i) {
    const Code comma = i > 0 ? Code(", ") : Code();
    registers += Code("$%$", {comma, i});
    bindings += Code("$\"+f\"(sums[$])", {comma, i});
  }
  const Code type = Code::type(dtype);
  return {
      "inline void multiply_add(float (&sums)[$], u64 left, u64 right) {\n"
      "  asm volatile(\"wgmma.mma_async.sync.aligned.m64n$k16.f32.$.$ {$}, %$, %$, 1, 1, 1, 0, 0;\"\n"
      "               : $ : \"l\"(left), \"l\"(right));\n}\n",
      {count, columns, type, type, registers, count, count + 1, bindings}};
}

Step bind_tiling(const Site& site, const Job& job, const Tiling& tiling) {
  const Product& p = job.product;
  const Sliding w = job.window.value_or(Sliding{1, {1, 1}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}});
  Source k = site.source("tile_product");
  k.constant("BM", tiling.rows);
  k.constant("BN", tiling.columns);
  k.constant("RESIDENT", tiling.resident());
  k.constant("SLICES", job.window && job.channels() <= kDepth / 2 ? 2 : 4);
  k.constant("CLUSTERED", tiling.may_split() ? 1 : 0);

  k.tensor_map("left", job.window ? window_map(job, tiling.rows)
                                  : matrix_map(p.dtype, p.left, p.rows, p.depth, tiling.rows));
  k.tensor_map("weights", matrix_map(p.dtype, p.right, p.columns, p.depth, tiling.columns));
  k.number("rows", p.rows);
  k.number("columns", p.columns);
  k.number("channels", job.channels());
  k.number("steps", job.steps());
  k.number("stages", tiling.stages);
  k.number("barriers", tiling.data_bytes());
  k.number("gathers", job.window ? 1 : 0);
  k.divisor("split", tiling.split);
  k.divisor("column_tiles", ceil_div(p.columns, tiling.columns));
  k.divisor("chunks", job.chunks());
  k.divisor("taps_across", w.taps[1]);
  k.divisor("output_height", w.output[0]);
  k.divisor("output_width", w.output[1]);
  k.numbers("strides", w.strides);
  k.numbers("dilations", {w.taps[0] > 1 ? w.dilations[0] : 1, w.taps[1] > 1 ? w.dilations[1] : 1});
  k.numbers("before", w.before);
  k.define(multiply_add(p.dtype, tiling.columns));
  site.result.add_to(k, kVector);
  return k.launch({.blocks = tiling.tiles(p) * tiling.split,
                   .threads = static_cast<int>(2 * tiling.rows + 32),
                   .shared_bytes = static_cast<size_t>(tiling.data_bytes() + kBarrierBytes),
                   .cluster = static_cast<int>(tiling.split)});
}

/// A rough time in clock cycles, good only for ranking.
int64_t estimate(const Job& job, const Tiling& t, int64_t multiprocessors) {
  const int64_t area = t.rows * t.columns;
  const int64_t step = std::max(area / 32, 5 * (t.rows + t.columns) / 2);
  const int64_t ending = area / 8 + (t.split > 1 ? 1000 : 0);
  return ceil_div(t.tiles(job.product) * t.split, multiprocessors) *
         (ceil_div(job.steps(), t.split) * step + ending + 300);
}

/// Every tiling that makes sense for the job, with stages for one, two or more blocks to a multiprocessor.
std::vector<Tiling> all_tilings(const Job& job, int64_t multiprocessors) {
  std::vector<Tiling> tilings;
  for (const int64_t rows : {64, 128}) {
    for (const int64_t columns : {16, 32, 64, 96, 128, 192, 256}) {
      if (rows > job.product.rows || (columns > 16 && columns >= 2 * job.product.columns) ||
          (rows == 64 && columns > 128))
        continue;
      for (const int64_t split : {1, 2, 4, 8}) {
        Tiling t{rows, columns, split};
        if (split > 1 &&
            (!t.may_split() || 2 * split > job.steps() || t.tiles(job.product) * split > 2 * multiprocessors))
          continue;
        for (int64_t sharers = 1; sharers <= t.resident(); sharers *= 2) {
          const int64_t room = kSharedPerMultiprocessor / sharers - kSharedReservedPerBlock - kBarrierBytes;
          const int64_t steps = ceil_div(job.steps(), split);
          t.stages = std::min({room / t.stage_bytes(), steps, kMostStages});
          if (t.stages >= std::min<int64_t>(steps, 2) && std::ranges::count(tilings, t) == 0)
            tilings.push_back(t);
        }
      }
    }
  }
  return tilings;
}

}  // namespace

std::vector<Candidate> tile_candidates(const Site& site, const Product& product, const Sliding* window) {
  const Job job{product, window != nullptr ? std::optional(*window) : std::nullopt};
  if (!can_run(site, job)) return {};
  // Chosen for the rounded size, so that a winner is among them for every shape that shares it.
  Job rounded = job;
  rounded.product.rows = tuning_size(product.rows);
  const int64_t multiprocessors = site.engine.gpu.multiprocessors;
  std::vector<Tiling> tilings = all_tilings(rounded, multiprocessors);
  std::ranges::sort(tilings, {}, [&](const Tiling& t) {
    return std::tuple(estimate(rounded, t, multiprocessors), t.rows, t.columns, t.split, t.stages);
  });

  // Each tile size is a kernel to compile, while its variants cost only their timing.
  constexpr size_t kMostSizes = 5;
  std::vector<std::pair<int64_t, int64_t>> sizes;
  std::vector<Candidate> candidates;
  for (const Tiling& t : tilings) {
    if (std::ranges::count(sizes, std::pair(t.rows, t.columns)) == 0) {
      if (sizes.size() == kMostSizes) continue;
      sizes.emplace_back(t.rows, t.columns);
    }
    candidates.push_back({text("tile {}x{} split {} stages {}", t.rows, t.columns, t.split, t.stages),
                          [&site, job, t] { return always(bind_tiling(site, job, t)); }});
  }
  return candidates;
}

}  // namespace sardonyx::cuda

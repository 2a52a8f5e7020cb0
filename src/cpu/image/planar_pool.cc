#include "cpu/image/planar_pool.h"

#include <algorithm>
#include <vector>

#include "cpu/image/counted_taps.h"
#include "cpu/image/geometry.h"
#include "cpu/kernels/pool_planes.h"
#include "ir/infer.h"
#include "ops/movement.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// The kernel works through padding as it does through pixels, so that must be short.
constexpr int64_t kLongestReach = 32;
/// Shorter lines fill no vector, as channels would.
constexpr int64_t kShortestLine = 8;
constexpr int64_t kBandElements = 3072;
constexpr int64_t kGrainElements = 24 * 1024;

/// A Pool of float32s, [N, C, width] or [N, C, height, width].
struct PlanarPool {
  static const OpDef def;
  Pool pool;

  std::string describe() const { return pool.describe(); }
  bool operator==(const PlanarPool&) const = default;
};

void infer_planar_pool(Infer& s) {
  const Pool& pool = s.attrs<PlanarPool>().pool;
  Type type = s.in(0);
  for (int axis = 0; axis < pool.window.rank(); ++axis)
    type.dims[axis + 2] = slide(pool.window, axis, type.dims[axis + 2], pool.taps[axis]).output;
  s.add(type);
}

const OpDef PlanarPool::def = {.name = "PlanarPool", .infer = infer_planar_pool};

bool suits_planes(const Pool& pool) {
  const auto is_short = [](int64_t size) { return size <= kLongestReach; };
  const Window& window = pool.window;
  return pool.indices == Pool::Indices::kNone && window.rank() <= 2 && window.strides.back() <= 2 &&
         std::ranges::all_of(window.pads, is_short) && is_short(pool.taps.back()) &&
         is_short(window.dilations.back()) && is_short(pool.taps.back() * window.dilations.back());
}

/// Only means have them.
std::vector<float> divisors(Pool::Kind kind, const Axis& axis) {
  if (kind == Pool::Kind::kMax || kind == Pool::Kind::kSum) return {};
  std::vector<float> counts(static_cast<size_t>(axis.output), static_cast<float>(axis.taps));
  const Interval interior = axis.interior().within({0, axis.output});
  for (const Interval& edge : {Interval{0, interior.first}, Interval{interior.last, axis.output}}) {
    for (int64_t i = edge.first; i < edge.last; ++i)
      counts[i] = static_cast<float>(counted_taps(kind, axis, i));
  }
  return counts;
}

Step bind_planar_pool(Binding& b) {
  const Pool& pool = b.attrs<PlanarPool>().pool;
  Shape plane(std::span(b.in(0).shape).subspan(1));
  plane.push_back(1);
  const Geometry g = Geometry::of(pool.window, plane, pool.taps);
  const PlanePool sizes{
      .largest = pool.kind == Pool::Kind::kMax, .y = g.axes.size() == 2 ? g.axes[0] : Axis{}, .x = g.x()};
  const int64_t band = ceil_div(kBandElements, sizes.padded_width());
  const WorkerArray<float> room(b, band * sizes.padded_width());
  return [=, lines = b.out(0).size / sizes.x.output, down = divisors(pool.kind, sizes.y),
          across = divisors(pool.kind, sizes.x)](const Call& call) {
    PlanePool job = sizes;
    job.y_divisors = down;
    job.x_divisors = across;
    job.in = call.in<float>(0);
    job.out = call.out<float>(0);
    const int64_t grain = ceil_div(kGrainElements, job.padded_width() * (job.x.taps + 1));
    call.team.for_ranges(lines, grain, [&](int64_t first, int64_t last, int worker) {
      pool_planes(job, {first, last}, band, room(call, worker));
    });
  };
}

}  // namespace

Rule planar_pool_rule() {
  const Pattern x = any();
  const Pattern before = op<Transpose>({x});
  const Pattern pooled = op<Pool>({before});
  const Pattern after = op<Transpose>({pooled});
  return {"planar pool", after, [=](Match& m) -> Rewrite {
            const auto& pool = m.attrs<Pool>(pooled);
            if (m[x].dtype() != DType::kFloat32 || !suits_planes(pool))
              return decline("the kernel does not take it");
            const Axes to_last = m[x].rank() == 4 ? Axes{0, 2, 3, 1} : Axes{0, 2, 1};
            if (m.attrs<Transpose>(before).permutation != to_last ||
                m.attrs<Transpose>(after).permutation != inverse(to_last))
              return decline("the images are not channels-first");
            if (provably_at_most(m.result().dim(-1), kShortestLine - 1))
              return decline("the lines are short");
            return m.builder().add(PlanarPool{pool}, {m[x]});
          }};
}

KernelTable planar_pool_kernels() { return {{PlanarPool::def, bind_planar_pool}}; }

}  // namespace sardonyx::cpu

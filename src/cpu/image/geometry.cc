#include "cpu/image/geometry.h"

namespace sardonyx::cpu {

Geometry Geometry::of(const Window& window, const Shape& input, std::span<const int64_t> taps) {
  Geometry geometry{.batch = input[0], .channels = input.back()};
  for (int i = 0; i < window.rank(); ++i) {
    const auto [before, after, output] = slide(window, i, input[i + 1], taps[i]);
    geometry.axes.push_back({input[i + 1], output.value(), taps[i], window.strides[i], window.dilations[i],
                             before.value(), after.value()});
  }
  return geometry;
}

bool Geometry::is_pointwise() const { return std::ranges::all_of(axes, &Axis::is_pointwise); }

int64_t Geometry::most_sources() const {
  int64_t count = 1;
  for (size_t i = 0; i + 1 < axes.size(); ++i) count *= std::clamp<int64_t>(axes[i].input, 1, axes[i].taps);
  return count;
}

std::span<const SourceLine> Geometry::sources(int64_t output_line, const Lines& input,
                                              SourceLine* room) const {
  // From the innermost axis outward: each repeats the list so far, once for each of its own taps.
  room[0] = {0, 0};
  int64_t count = 1;
  int64_t line_step = 1;
  uint64_t tap_step = 1;  // may wrap for a pool's huge window, whose taps nothing reads
  for (size_t i = axes.size() - 1; i-- > 0;) {
    const Axis& axis = axes[i];
    const int64_t output = output_line % axis.output;
    output_line /= axis.output;
    const Interval taps = axis.taps_inside(output);
    for (int64_t tap = taps.last - 1; tap >= taps.first; --tap) {
      const int64_t line = (axis.start(output) + tap * axis.dilation) * line_step;
      for (int64_t j = 0; j < count; ++j) {
        room[(tap - taps.first) * count + j] = {room[j].line + line,
                                                static_cast<int64_t>(room[j].tap + tap * tap_step)};
      }
    }
    count *= taps.size();
    line_step *= axis.input;
    tap_step *= axis.taps;
  }
  for (int64_t j = 0; j < count; ++j) {
    room[j].line += output_line * line_step;
    room[j].data = input.at(room[j].line);
  }
  return {room, static_cast<size_t>(count)};
}

}  // namespace sardonyx::cpu

#include "onnx/window.h"

namespace sardonyx::onnx {

Window window_attrs(const Import& n, Val x) {
  require(x.rank() >= 3, "expected an input with a batch, channels and spatial axes, got {}", x.type());
  return window_attrs(n, x.rank() - 2);
}

Window window_attrs(const Import& n, int rank) {
  Window window = Window::plain(rank);
  const auto read = [&](std::string_view name, Shape& values) {
    const Shape given = n.ints_attr(name);
    if (given.empty()) return;
    require(given.size() == values.size(), "expected {} {} for {} spatial axes, got {}", values.size(), name,
            rank, given);
    values = given;
  };
  read("strides", window.strides);
  read("dilations", window.dilations);

  const std::string auto_pad = n.string_attr("auto_pad", "NOTSET");
  if (auto_pad == "NOTSET" || auto_pad.empty()) {
    read("pads", window.pads);
  } else if (auto_pad == "SAME_UPPER") {
    window.padding = Window::Padding::kSameUpper;
  } else if (auto_pad == "SAME_LOWER") {
    window.padding = Window::Padding::kSameLower;
  } else {
    require(auto_pad == "VALID", "auto_pad must be NOTSET, SAME_UPPER, SAME_LOWER or VALID, not '{}'",
            auto_pad);
  }
  window.ceil_mode = window.padding == Window::Padding::kExplicit && n.flag("ceil_mode");
  return window;
}

}  // namespace sardonyx::onnx

#include "interop/onnx/export/operators/window.h"

#include <algorithm>

namespace requant::onnx {

Attributes Window::ToAttributes() const {
  Ints pads = before;
  pads.insert(pads.end(), after.begin(), after.end());
  Attributes attributes{{"kernel_shape", kernel}, {"strides", strides}};
  if (auto_pad.empty()) attributes["pads"] = pads;
  if (!auto_pad.empty()) attributes["auto_pad"] = auto_pad;
  if (is_dilated()) attributes["dilations"] = dilations;
  return attributes;
}

Window WindowOf(const Translation& t) {
  const std::string layout = t.Text("layout");
  if (layout != "None" && layout.compare(0, 2, "NC") != 0) {
    Fail("the layout {} is not supported. Export the model with its channels on axis 1", layout);
  }
  const Ints pad = PerAxis(t, "pad", 0);
  Window window{t.Tuple("kernel"), PerAxis(t, "stride", 1), PerAxis(t, "dilate", 1), pad,
                t.Tuple("pad_end").empty() ? pad : PerAxis(t, "pad_end", 0)};
  if (!t.Has("auto_pad")) return window;
  const bool is_lower = t.Text("auto_pad") == "same_lower";
  // Runtimes take given pads in more cases than automatic ones.
  for (size_t axis = 0; axis < pad.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t extent = t.known_shape(0) ? t.shape(0)[static_cast<int>(axis) + 2] : Shape::kOpen;
    if (t.node.Is("Deconvolution") || (stride > 1 && extent == Shape::kOpen)) {
      window.auto_pad = is_lower ? "SAME_LOWER" : "SAME_UPPER";
    }
    const int64_t total = std::max<int64_t>(window.span(axis) - 1 - (extent - 1) % stride, 0);
    window.before[axis] = (total + (is_lower ? 1 : 0)) / 2;
    window.after[axis] = total - window.before[axis];
  }
  return window;
}

Ints PerAxis(const Translation& t, const std::string& name, int64_t fallback) {
  Ints values = t.node.attrs.count(name) > 0 ? t.Tuple(name) : Ints();
  values.resize(t.Tuple("kernel").size(), fallback);
  return values;
}

}  // namespace requant::onnx

#include "io/onnx/export/window.h"

namespace requant::onnx {

Attributes Window::ToAttributes() const {
  Ints pads = before;
  pads.insert(pads.end(), after.begin(), after.end());
  Attributes attributes{{"kernel_shape", kernel}, {"strides", strides}, {"pads", pads}};
  if (dilations != Ints(kernel.size(), 1)) attributes["dilations"] = dilations;
  return attributes;
}

Window WindowOf(const Translation& t) {
  const std::string layout = t.Text("layout");
  if (layout != "None" && layout.compare(0, 2, "NC") != 0) {
    Fail("the layout {} is not supported. Export the model with its channels on axis 1", layout);
  }
  const Ints pad = PerAxis(t, "pad", 0);
  return {t.Tuple("kernel"), PerAxis(t, "stride", 1), PerAxis(t, "dilate", 1), pad, pad};
}

Ints PerAxis(const Translation& t, const std::string& name, int64_t fallback) {
  Ints values = t.node.attrs.count(name) > 0 ? t.Tuple(name) : Ints();
  values.resize(t.Tuple("kernel").size(), fallback);
  return values;
}

}  // namespace requant::onnx

#include "interop/onnx/export/float_form.h"

#include "format/file/text.h"
#include "operator/quantization/by_rows.h"
#include "requant/error.h"
#include "requant/plugin/parameter.h"

namespace requant::onnx {
namespace {

struct Row {
  const char* op;
  bool then_relu = false;
  Attrs attrs = {};
};

/// Twins that several float operators share, or none.
const std::map<std::string, Row> kSharedTwins{
    {"_contrib_quantized_elemwise_add", {"broadcast_add"}},
    {"_contrib_quantized_elemwise_mul", {"broadcast_mul"}},
    {"_requant_quantized_add_relu", {"broadcast_add", true}},
    {"_requant_quantized_add_scalar", {"_plus_scalar"}},
    {"_requant_quantized_add_scalar_relu", {"_plus_scalar", true}},
    {"_requant_quantized_prelu", {"LeakyReLU", false, {{"act_type", "prelu"}}}},
    {"_requant_quantized_table", {"_requant_function"}},
};

Attrs WithoutRounding(const Attrs& attrs) {
  Attrs kept;
  for (const auto& [key, value] : attrs) {
    if (key != "out_type" && key != "enable_float_output" && !EndsWith(key, "_calib_range") &&
        !StartsWith(key, "__")) {
      kept[key] = value;
    }
  }
  return kept;
}

/// A node of `op` for which `make_twin` gives this twin.
std::optional<Node> Invert(const Op& op, const FQuantizedOp::Type* make_twin, const Node& twin,
                           const Attrs& attrs) {
  if (make_twin == nullptr) return std::nullopt;
  try {
    Node node = Node::Call(op.name, twin.name, attrs);
    const std::optional<Node> made = (*make_twin)(node);
    if (made && made->op == twin.op) return node;
  } catch (const Error&) {
    return std::nullopt;  // It takes other attributes.
  }
  return std::nullopt;
}

}  // namespace

std::optional<FloatForm> FloatFormOf(const Node& twin) {
  Attrs attrs = WithoutRounding(twin.attrs);
  if (const auto* clamp = AttrOf<FClamp>(twin)) {
    const Bounds bounds = (*clamp)(twin).value();
    const bool is_relu = bounds.lower == 0 && bounds.upper == INFINITY;
    const Attrs ends{{"a_min", FieldText(bounds.lower)}, {"a_max", FieldText(bounds.upper)}};
    return {{is_relu ? Node::Call("relu", twin.name, {}) : Node::Call("clip", twin.name, ends)}};
  }
  if (const auto row = kSharedTwins.find(twin.op->name); row != kSharedTwins.end()) {
    attrs.insert(row->second.attrs.begin(), row->second.attrs.end());
    return {{Node::Call(row->second.op, twin.name, attrs), row->second.then_relu}};
  }
  for (const Op* op : Op::All()) {
    for (const auto* make_twin : {op->attr<FQuantizedOp>(), op->attr<FByRowsOp>()}) {
      if (std::optional<Node> node = Invert(*op, make_twin, twin, attrs)) return {{*node}};
    }
  }
  return std::nullopt;
}

}  // namespace requant::onnx

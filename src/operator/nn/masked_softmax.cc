// MXNet 2's softmaxes over the elements that a mask lets through.

#include "operator/common.h"

namespace requant {
namespace {

struct MaskedSoftmaxParam : dmlc::Parameter<MaskedSoftmaxParam> {
  int axis;
  std::optional<float> temperature;

  DMLC_DECLARE_PARAMETER(MaskedSoftmaxParam) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis along which it normalizes.");
    DMLC_DECLARE_FIELD(temperature).set_default({}).describe("The data is first divided by this.");
  }
};
REQUANT_REGISTER_PARAMETER(MaskedSoftmaxParam);

/// `hidden` is the result where the mask is false.
std::function<void(Op&)> Masked(const char* softmax, const char* hidden) {
  const auto spell = [=](GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs) {
    const auto& param = node.param<MaskedSoftmaxParam>();
    const auto fill = [&](const std::string& name, Edge data, const char* value) {
      return graph.Call("_npi_where_rscalar", name, {inputs[1], data},
                        {{"scalar", value}, {"is_int", "False"}});
    };
    const Attrs attrs{{"axis", FieldText(param.axis)},
                      {"temperature", FieldText(param.temperature)}};
    const Edge logits = fill(node.name + "_logits", inputs[0], "-inf");
    return fill(node.name, graph.Call(softmax, node.name + "_" + softmax, {logits}, attrs), hidden);
  };
  return [=](Op& op) {
    op.describe(Format("{} of the elements where the mask is true. The others become {}.", softmax,
                       hidden))
        .alias({"_npx_" + op.name})
        .inputs({"data", "mask"})
        .params<MaskedSoftmaxParam>()
        .ignore_attrs({"normalize"})
        .set_attr<FInferShape>(
            [](const Node&, InputShapes& in) { return Shapes{BroadcastShapes(in[0], in[1])}; })
        .set_attr<FInferType>([](const Node& node, const DTypes& in) {
          RequireType(node, in, 0, {DType::kFloat32});
          return DTypes{DType::kFloat32};
        })
        .family(ShorthandFor(spell));
  };
}

}  // namespace

REQUANT_REGISTER_OP(masked_softmax).family(Masked("softmax", "0"));
REQUANT_REGISTER_OP(masked_log_softmax).family(Masked("log_softmax", "-inf"));

}  // namespace requant

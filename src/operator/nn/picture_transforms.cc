// Gluon's ToTensor and Normalize, which some exports have ahead of their first layer.

#include "operator/common.h"

namespace requant {
namespace {

struct NormalizeParam : dmlc::Parameter<NormalizeParam> {
  std::vector<float> mean;
  std::vector<float> std;

  DMLC_DECLARE_PARAMETER(NormalizeParam) {
    DMLC_DECLARE_FIELD(mean).set_default({0}).describe("One for all channels, or one for each.");
    DMLC_DECLARE_FIELD(std).set_default({1}).describe("Likewise.");
  }
};
REQUANT_REGISTER_PARAMETER(NormalizeParam);

Shape PictureShape(InputShapes& in) {
  if (in[0].rank() != 3 && in[0].rank() != 4) {
    Fail("data is {}, but must be a picture or a batch of them", in[0]);
  }
  return in[0];
}

Edge ToTensor(GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs) {
  Edge edge = graph.Call("Cast", node.name + "_float", inputs, {{"dtype", "float32"}});
  edge = graph.Call("_np_moveaxis", node.name + "_channels_first", {edge},
                    {{"source", "-1"}, {"destination", "-3"}});
  return graph.Call("_div_scalar", node.name, {edge}, {{"scalar", "255"}});
}

Edge Normalize(GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs) {
  const auto by_channel = [&](const char* name, const std::vector<float>& values) {
    const Shape shape{static_cast<int64_t>(values.size()), 1, 1};
    return graph.Parameter(node.name + name, Tensor(shape, values));
  };
  const auto& param = node.param<NormalizeParam>();
  const Edge centred = graph.Call("broadcast_sub", node.name + "_centred",
                                  {inputs[0], by_channel("_mean", param.mean)});
  return graph.Call("broadcast_div", node.name, {centred, by_channel("_std", param.std)});
}

}  // namespace

REQUANT_REGISTER_OP(_image_to_tensor)
    .describe("Moves the channels of pictures from the last axis to the front, and divides by 255.")
    .alias({"_npx__image_to_tensor"})
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      Shape shape = PictureShape(in);
      std::rotate(shape.end() - 3, shape.end() - 1, shape.end());
      return Shapes{shape};
    })
    .set_attr<FInferType>([](const Node&, const DTypes&) { return DTypes{DType::kFloat32}; })
    .family(ShorthandFor(ToTensor));

REQUANT_REGISTER_OP(_image_normalize)
    .describe("(x - mean) / std, for pictures whose channels come before their rows.")
    .alias({"_npx__image_normalize"})
    .params<NormalizeParam>()
    .set_attr<FInferShape>([](const Node&, InputShapes& in) { return Shapes{PictureShape(in)}; })
    .set_attr<FInferType>(FloatTypes)
    .family(ShorthandFor(Normalize));

}  // namespace requant

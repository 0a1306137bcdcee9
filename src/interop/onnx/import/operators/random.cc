// The random operators. SeedRandomNodes has given each its seeds, as inputs from the second on.

#include "interop/onnx/import/operators/lists.h"

namespace requant::onnx {
namespace {

Edge Draw(NodeImport& node, const char* distribution, Edge shape) {
  Edges inputs{shape};
  for (int key = 1; key < node.num_inputs(); ++key) inputs.push_back(node.input(key));
  return node.Emit("_requant_random", inputs,
                   {{"distribution", distribution},
                    {"seed", node.RequireAttr<float>("seed")},
                    {"num_keys", inputs.size() - 1}});
}

void ReturnDrawn(NodeImport& node, Edge result, DType usual_type) {
  const auto type = node.attr<int64_t>("dtype", ElementType(usual_type));
  node.SetOutput(0, node.EmitOnnx("Cast", {result}, {{"to", type}}));
}

void ReturnNoise(NodeImport& node, const char* distribution, double offset, double scale) {
  const bool is_like = node.op_type().find("Like") != std::string::npos;
  Edge noise = Draw(node, distribution,
                    is_like ? node.Emit("shape_array", {node.input(0)})
                            : node.Vector(node.RequireAttr<Ints>("shape")));
  if (scale != 1) noise = node.Emit("_mul_scalar", {noise}, {{"scalar", scale}});
  if (offset != 0) noise = node.Emit("_plus_scalar", {noise}, {{"scalar", offset}});
  ReturnDrawn(node, noise, is_like ? node.dtype(node.input(0)) : DType::kFloat32);
}

void RandomNormal(NodeImport& node) {
  ReturnNoise(node, "normal", node.attr("mean", 0.0F), node.attr("scale", 1.0F));
}

void RandomUniform(NodeImport& node) {
  const double low = node.attr("low", 0.0F);
  ReturnNoise(node, "uniform", low, node.attr("high", 1.0F) - low);
}

void Bernoulli(NodeImport& node) {
  const Edge chances = node.input(0);
  const Edge noise = Draw(node, "uniform", node.Emit("shape_array", {chances}));
  const Edge hits = node.EmitOnnx("Less", {node.EmitOnnx("CastLike", {noise, chances}), chances});
  ReturnDrawn(node, hits, node.dtype(chances));
}

/// With Gumbel noise added to the logits, each class is the largest with its own probability.
void Multinomial(NodeImport& node) {
  const Edge logits = node.Emit("expand_dims", {node.input(0)}, {{"axis", 1}});
  const Edge shape = JoinLists(
      node, {ExtentList(node, logits, 0, 1), node.Vector({node.attr<int64_t>("sample_size", 1)}),
             ExtentList(node, logits, 2, 3)});
  const Edge waits = node.Emit("negative", {node.Emit("log", {Draw(node, "uniform", shape)})});
  const Edge noisy = node.Emit("broadcast_sub", {logits, node.Emit("log", {waits})});
  ReturnDrawn(node, node.Emit("_npi_argmax", {noisy}, {{"axis", 2}}), DType::kInt32);
}

const ImportTable kRandomImports{
    {"RandomNormal", RandomNormal},   {"RandomNormalLike", RandomNormal},
    {"RandomUniform", RandomUniform}, {"RandomUniformLike", RandomUniform},
    {"Bernoulli", Bernoulli},         {"Multinomial", Multinomial}};

}  // namespace
}  // namespace requant::onnx

// Functions of one value. Where an activation takes several operators, a pass merges them again.

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

Edge WithScalar(NodeImport& node, const char* op, Edge x, float scalar) {
  return node.Emit(op, {x}, {{"scalar", scalar}});
}

Edge Times(NodeImport& node, Edge x, float factor) {
  return factor == 1 ? x : WithScalar(node, "_mul_scalar", x, factor);
}

Edge Leaky(NodeImport& node, const char* kind, Edge x, float slope) {
  return node.Emit("LeakyReLU", {x}, {{"act_type", kind}, {"slope", slope}});
}

Translation WithSlope(const char* kind, float usual) {
  return [=](NodeImport& node) {
    node.SetOutput(0, Leaky(node, kind, node.input(0), node.attr("alpha", usual)));
  };
}

void Selu(NodeImport& node) {
  const Edge elu = Leaky(node, "elu", node.input(0), node.attr("alpha", 1.67326319F));
  node.SetOutput(0, Times(node, elu, node.attr("gamma", 1.05070102F)));
}

void Celu(NodeImport& node) {
  const float alpha = node.attr("alpha", 1.0F);
  if (!(alpha > 0)) Fail("alpha is {}, but must be positive", alpha);
  const Edge elu = Leaky(node, "elu", Times(node, node.input(0), 1 / alpha), 1);
  node.SetOutput(0, Times(node, elu, alpha));
}

void HardSigmoid(NodeImport& node) {
  node.Return("hard_sigmoid", node.inputs(),
              {{"alpha", node.attr("alpha", 0.2F)}, {"beta", node.attr("beta", 0.5F)}});
}

void Gelu(NodeImport& node) {
  const auto approximate = node.attr<std::string>("approximate", "none");
  if (approximate != "none" && approximate != "tanh") {
    Fail("approximate is '{}', but must be none or tanh", approximate);
  }
  node.Return("LeakyReLU", {node.input(0)},
              {{"act_type", approximate == "tanh" ? "gelu_tanh" : "gelu"}});
}

Edge Swish(NodeImport& node) {
  const Edge x = node.input(0);
  const Edge gate = node.Emit("sigmoid", {Times(node, x, node.attr("alpha", 1.0F))});
  return node.Emit("elemwise_mul", {x, gate});
}

void ThresholdedRelu(NodeImport& node) {
  const Edge x = node.input(0);
  node.Return("_npi_where_rscalar",
              {WithScalar(node, "_npi_greater_scalar", x, node.attr("alpha", 1.0F)), x},
              {{"scalar", 0}});
}

void Shrink(NodeImport& node) {
  const Edge x = node.EmitOnnx("CastLike", {node.input(0), node.Scalar(0)});
  const float limit = node.attr("lambd", 0.5F);
  const float bias = node.attr("bias", 0.0F);
  const Edge above = node.Emit("_npi_where_rscalar",
                               {WithScalar(node, "_npi_greater_scalar", x, limit),
                                WithScalar(node, "_minus_scalar", x, bias)},
                               {{"scalar", 0}});
  const Edge shrunk = node.Emit("_npi_where", {WithScalar(node, "_npi_less_scalar", x, -limit),
                                               WithScalar(node, "_plus_scalar", x, bias), above});
  node.SetOutput(0, node.EmitOnnx("CastLike", {shrunk, node.input(0)}));
}

const ImportTable kFunctionImports{
    {"Abs", Direct("abs")},
    {"Neg", Direct("negative")},
    {"Sign", Direct("sign")},
    {"Reciprocal", Direct("reciprocal")},
    {"Sqrt", Direct("sqrt")},
    {"Exp", Direct("exp")},
    {"Expm1", Direct("expm1")},
    {"Log", Direct("log")},
    {"Log1p", Direct("log1p")},
    {"Erf", Direct("erf")},
    {"Floor", Direct("floor")},
    {"Ceil", Direct("ceil")},
    {"Round", Direct("_npi_around")},
    {"Sin", Direct("sin")},
    {"Cos", Direct("cos")},
    {"Tan", Direct("tan")},
    {"Sinh", Direct("sinh")},
    {"Cosh", Direct("cosh")},
    {"Tanh", Direct("tanh")},
    {"Asin", Direct("arcsin")},
    {"Acos", Direct("arccos")},
    {"Atan", Direct("arctan")},
    {"Asinh", Direct("arcsinh")},
    {"Acosh", Direct("arccosh")},
    {"Atanh", Direct("arctanh")},
    {"Relu", Direct("relu")},
    {"Sigmoid", Direct("sigmoid")},
    {"Softsign", Direct("softsign")},
    {"Softplus", Direct("Activation", {{"act_type", "softrelu"}})},
    {"Mish", Direct("mish")},
    {"LeakyRelu", WithSlope("leaky", 0.01F)},
    {"Elu", WithSlope("elu", 1)},
    {"Selu", Selu},
    {"Celu", Celu},
    {"HardSigmoid", HardSigmoid},
    {"HardSwish", Direct("_requant_function", {{"function", "hard_swish #0"}})},
    {"Swish", [](NodeImport& node) { node.SetOutput(0, Swish(node)); }},
    {"SwiGLU",
     [](NodeImport& node) {
       node.Return("elemwise_mul", {Swish(node), node.input(1)});
     }},
    {"Gelu", Gelu},
    {"ThresholdedRelu", ThresholdedRelu},
    {"Shrink", Shrink},
};

}  // namespace
}  // namespace requant::onnx

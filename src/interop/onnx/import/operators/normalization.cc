// Normalizations, softmax and PRelu.

#include <algorithm>
#include <cfloat>
#include <numeric>

#include "interop/onnx/import/node_import.h"
#include "interop/onnx/import/operators/softmax.h"

namespace requant::onnx {
namespace {

float Epsilon(NodeImport& node) { return node.attr("epsilon", 1e-5F); }

Edge Filled(NodeImport& node, int64_t count, float value) {
  return node.Constant(Tensor({count}, std::vector(count, value)).As(node.dtype(node.input(0))));
}

void InstanceNormalization(NodeImport& node) {
  node.Return("InstanceNorm", node.inputs(), {{"eps", Epsilon(node)}});
}

void GroupNormalization(NodeImport& node) {
  node.Ignore({"stash_type"});
  const auto groups = node.RequireAttr<int64_t>("num_groups");
  const std::optional<Shape> scale = node.usual_shape(node.input(1));
  if (!scale) {
    Fail(ErrorKind::kInvalidOption,
         "the scale's shape must be known at load. Give the inputs' with {}",
         OptionName("LoadOptions::shapes"));
  }
  const int64_t count = scale->size();
  if (groups < 1 || count == 0 || count % groups != 0) {
    Fail("{} scales do not split into {} groups", count, groups);
  }
  const Edge data = node.input(0);
  const Edge grouped = node.Emit("Reshape", {data}, {{"shape", Ints{0, groups, -1}}});
  // Before opset 21 the scale and the bias are for the groups, and since then for the channels.
  const bool by_group = count == groups;
  const Edge normal = node.Emit("InstanceNorm",
                                {grouped, by_group ? node.input(1) : Filled(node, groups, 1),
                                 by_group ? node.input(2) : Filled(node, groups, 0)},
                                {{"eps", Epsilon(node)}});
  const Edge restored = node.Emit("reshape_like", {normal, data});
  if (by_group) return node.SetOutput(0, restored);
  node.Return(
      "BatchNorm",
      {restored, node.input(1), node.input(2), Filled(node, count, 0), Filled(node, count, 1)},
      {{"eps", 0}, {"fix_gamma", false}});
}

/// The axes from `axis` on, counted from the end.
Ints AxesFrom(const NodeImport& node, Edge data, int64_t axis) {
  const int64_t first = axis < 0 ? axis : axis - node.RequireRank(data);
  if (first >= 0 || first < -Shape::kMaxRank) Fail("the input has no axis {}", axis);
  Ints axes(-first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Edge MeanOver(NodeImport& node, Edge data, const Ints& axes) {
  return node.Emit("mean", {data}, {{"axis", axes}, {"keepdims", true}});
}

Edge RootMeanSquare(NodeImport& node, Edge data, const Ints& axes, float epsilon) {
  const Edge mean = MeanOver(node, node.Emit("square", {data}), axes);
  return node.Emit("sqrt", {node.Emit("_plus_scalar", {mean}, {{"scalar", epsilon}})});
}

/// Training mode takes the batch's own statistics. Some networks standardize their weights so.
void BatchNormalization(NodeImport& node) {
  const float momentum = node.attr("momentum", 0.9F);
  // Then the parameters may have a value for each element of a sample. MXNet's exporter wrote this
  // beside ordinary ones.
  if (!node.flag("spatial", true) && node.RequireRank(node.input(1)) > 1) {
    const Edge variance = node.Emit("_plus_scalar", {node.input(4)}, {{"scalar", Epsilon(node)}});
    const Edge gain = node.Emit("broadcast_div", {node.input(1), node.Emit("sqrt", {variance})});
    const Edge centred = node.Emit("broadcast_sub", {node.input(0), node.input(3)});
    return node.Return("broadcast_add",
                       {node.Emit("broadcast_mul", {centred, gain}), node.input(2)});
  }
  Edges inputs = node.inputs();
  if (node.opset() < 14 ? node.num_outputs() > 1 : node.flag("training_mode")) {
    const Edge data = inputs[0];
    Ints axes(std::max(node.RequireRank(data) - 1, 1));
    std::iota(axes.begin() + 1, axes.end(), 2);
    const Edge mean = MeanOver(node, data, axes);
    const Edge squares = node.Emit("square", {node.Emit("broadcast_sub", {data, mean})});
    int input = 3;
    for (const Edge statistic : {mean, MeanOver(node, squares, axes)}) {
      const Edge old = node.Emit("_mul_scalar", {node.input(input)}, {{"scalar", momentum}});
      inputs[input] = node.Emit("Reshape", {statistic}, {{"shape", Ints{-1}}});
      const Edge added = node.Emit("_mul_scalar", {inputs[input]}, {{"scalar", 1 - momentum}});
      node.SetOutput(input++ - 2, node.Emit("elemwise_add", {old, added}));
    }
  }
  node.Return("BatchNorm", inputs, {{"eps", Epsilon(node)}, {"fix_gamma", false}});
}

/// The data of a normalization, and the axes that it goes over. Where those cannot be counted from
/// the end, they are flattened into one.
struct NormalizedRows {
  NormalizedRows(NodeImport& node, bool keeps_shape) : data(node.input(0)) {
    const auto axis = node.attr<int64_t>("axis", -1);
    is_flattened = axis >= 0 && !keeps_shape && !node.rank(data);
    if (is_flattened) data = node.EmitOnnx("Flatten", {data}, {{"axis", axis}});
    axes = AxesFrom(node, data, is_flattened ? -1 : axis);
  }

  /// Divides, and multiplies by the node's scale in the shape of its input.
  Edge Scaled(NodeImport& node, Edge values, Edge divisor) const {
    Edge normal = node.Emit("broadcast_div", {values, divisor});
    if (is_flattened) normal = node.Emit("reshape_like", {normal, node.input(0)});
    return node.Emit("broadcast_mul", {normal, node.input(1)});
  }

  Edge data;
  Ints axes;
  bool is_flattened;
};

void LayerNormalization(NodeImport& node) {
  node.Ignore({"stash_type"});
  const bool gives_statistics = node.needs_output(1) || node.needs_output(2);
  const NormalizedRows rows(node, gives_statistics);
  const Edge data = rows.data;
  const Ints& axes = rows.axes;
  const std::optional<Shape> scale = node.usual_shape(node.input(1));
  const bool is_plain = axes.size() == 1 && scale && scale->rank() == 1 && scale->size() > 1 &&
                        (!node.has_input(2) || node.usual_shape(node.input(2)) == scale);
  if (is_plain && !gives_statistics && !rows.is_flattened) {
    const Edge bias = node.has_input(2) ? node.input(2) : Filled(node, scale->size(), 0);
    return node.Return("LayerNorm", {data, node.input(1), bias}, {{"eps", Epsilon(node)}});
  }
  const Edge mean = MeanOver(node, data, axes);
  const Edge centred = node.Emit("broadcast_sub", {data, mean});
  const Edge deviation = RootMeanSquare(node, centred, axes, Epsilon(node));
  const Edge scaled = rows.Scaled(node, centred, deviation);
  node.SetOutput(0,
                 node.has_input(2) ? node.Emit("broadcast_add", {scaled, node.input(2)}) : scaled);
  node.SetOutput(1, mean);
  node.SetOutput(2, node.Emit("_rdiv_scalar", {deviation}, {{"scalar", 1}}));
}

void RmsNormalization(NodeImport& node) {
  node.Ignore({"stash_type"});
  const NormalizedRows rows(node, false);
  const Edge root = RootMeanSquare(node, rows.data, rows.axes, Epsilon(node));
  node.SetOutput(0, rows.Scaled(node, rows.data, root));
}

void MeanVarianceNormalization(NodeImport& node) {
  const Ints axes = node.attr<Ints>("axes", {0, 2, 3});
  const Edge centred =
      node.Emit("broadcast_sub", {node.input(0), MeanOver(node, node.input(0), axes)});
  const Edge deviation = RootMeanSquare(node, centred, axes, 0);
  node.Return("broadcast_div", {centred, node.Emit("_plus_scalar", {deviation},
                                                   {{"scalar", node.attr("epsilon", 1e-9F)}})});
}

void LpNormalization(NodeImport& node) {
  const int64_t power = node.attr<int64_t>("p", 2);
  if (power != 1 && power != 2) Fail("p is {}, but must be 1 or 2", power);
  const Edge data = node.input(0);
  Edge norm = node.Emit("sum", {node.Emit(power == 1 ? "abs" : "square", {data})},
                        {{"axis", Ints{node.attr<int64_t>("axis", -1)}}, {"keepdims", true}});
  if (power == 2) norm = node.Emit("sqrt", {norm});
  // Zeros stay zeros.
  node.Return("broadcast_div", {data, node.Emit("_maximum_scalar", {norm}, {{"scalar", FLT_MIN}})});
}

void Lrn(NodeImport& node) {
  const auto size = node.RequireAttr<int64_t>("size");
  if (size % 2 == 0)
    Fail(ErrorKind::kUnsupported, "size is {}, but only an odd one is supported", size);
  node.Return("LRN", {node.input(0)},
              {{"nsize", size},
               {"alpha", node.attr("alpha", 1e-4F)},
               {"beta", node.attr("beta", 0.75F)},
               {"knorm", node.attr("bias", 1.0F)}});
}

/// Before opset 13, all axes from `axis` on count as one.
Translation Softmax(const std::string& op) {
  return [op](NodeImport& node) {
    const int64_t axis = node.attr<int64_t>("axis", node.opset() < 13 ? 1 : -1);
    node.SetOutput(0, EmitSoftmax(node, op, node.input(0), axis, node.opset()));
  };
}

/// ONNX aligns the slopes with the last axes. For us, a list of slopes is for axis 1.
void PRelu(NodeImport& node) {
  const Edge data = node.input(0);
  Edge slopes = node.input(1);
  const std::optional<Shape> shape =
      node.is_constant(slopes) ? node.usual_shape(slopes) : std::nullopt;
  if (shape && shape->size() == 1) {
    const auto slope = static_cast<float>(node.RequireScalar(1));
    return node.Return("LeakyReLU", {data}, {{"act_type", "leaky"}, {"slope", slope}});
  }
  const std::optional<int> rank = node.rank(data);
  const int channel_axis = shape && rank ? shape->rank() - *rank + 1 : -1;
  if ((channel_axis == 0 || channel_axis == 1) && *rank > 1 &&
      (*shape)[channel_axis] == shape->size()) {
    slopes = node.Emit("Reshape", {slopes}, {{"shape", Ints{-1}}});
  } else if (!rank && node.rank(slopes).value_or(1) == 1) {
    const Edge is_negative = node.Emit("_npi_less_scalar", {data}, {{"scalar", 0}});
    return node.Return("_npi_where",
                       {is_negative, node.Emit("broadcast_mul", {data, slopes}), data});
  } else if (node.RequireRank(slopes) == 1 && rank != 1) {
    slopes = node.Emit("expand_dims", {slopes}, {{"axis", 0}});
  }
  node.Return("LeakyReLU", {data, slopes}, {{"act_type", "prelu"}});
}

const ImportTable kNormalizationImports{
    {"BatchNormalization", BatchNormalization},
    {"InstanceNormalization", InstanceNormalization},
    {"GroupNormalization", GroupNormalization},
    {"LayerNormalization", LayerNormalization},
    {"RMSNormalization", RmsNormalization},
    {"SimplifiedLayerNormalization", RmsNormalization},
    {"MeanVarianceNormalization", MeanVarianceNormalization},
    {"LpNormalization", LpNormalization},
    {"LRN", Lrn},
    {"Softmax", Softmax("softmax")},
    {"LogSoftmax", Softmax("log_softmax")},
    {"PRelu", PRelu},
};

}  // namespace
}  // namespace requant::onnx

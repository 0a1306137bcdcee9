#include "interop/mxnet/stock_kernels.h"

#include "operator/elementwise/elementwise.h"

namespace requant::mxnet {
namespace {

template <class T>
T AttributeOr(const Node& node, const char* key, T fallback) {
  std::optional<T> value;
  const auto found = node.attrs.find(key);
  if (found != node.attrs.end()) ParseField(found->second, value);
  return value.value_or(fallback);
}

bool IsPlainMaxPooling(const Node& node) {
  return !AttributeOr(node, "global_pool", false) &&
         AttributeOr(node, "kernel", Shape()).rank() == 2 &&
         SharesRangeWithInputs(CallLike(node, "_contrib_quantized_pooling"));
}

}  // namespace

bool HasInt8Kernel(const Node& node) {
  if (node.Is("Convolution")) {
    // MXNet scales the weights by group, and the sums by channel.
    const int groups = AttributeOr(node, "num_group", 1);
    return groups == 1 || groups == AttributeOr(node, "num_filter", 0);
  }
  // Its int8 average and batch norm lose bits that the float ones keep, and its functions are few.
  if (node.Is("Pooling")) return IsPlainMaxPooling(node);
  if (node.Is("Concat")) return AttributeOr(node, "dim", 1) == 1;
  if (const auto unary = UnaryOf(node); unary && unary->name() == "leaky")
    return unary->alpha() > 0;
  if (const std::optional<Bounds> bounds = ClampOf(node)) {
    return bounds->lower == 0 && bounds->upper > 0;
  }
  return node.Is("FullyConnected") || node.Is("elemwise_add") || node.Is("Flatten");
}

bool GivesFloat(const Node& product) { return !product.Is("Convolution"); }

WeightGrid GridOf(const Node& layer, const WeightMatrix& /*matrix*/, DType data) {
  // A file holds the codes of a fully connected layer, but only floats for a convolution.
  if (!layer.Is("_contrib_quantized_conv")) return {true};
  // Without VNNI, MXNet halves those codes if the data is int8.
  return {false, data == DType::kInt8 ? kHalvedTop : INT8_MAX, true};
}

}  // namespace requant::mxnet

// GroupNorm, as an InstanceNorm whose channels are the groups.

#include "graph/node_error.h"
#include "operator/common.h"

namespace requant {
namespace {

enum GroupNormInput { kGroupData, kGroupGamma, kGroupBeta };

struct GroupNormParam : dmlc::Parameter<GroupNormParam> {
  int num_groups;
  float eps;

  DMLC_DECLARE_PARAMETER(GroupNormParam) {
    DMLC_DECLARE_FIELD(num_groups).set_default(1).set_lower_bound(1).describe("Of channels.");
    DMLC_DECLARE_FIELD(eps).set_default(1e-5F).describe("Added to the variance.");
  }
};
REQUANT_REGISTER_PARAMETER(GroupNormParam);

Shapes GroupNormShapes(const Node& node, InputShapes& in) {
  const int64_t groups = node.param<GroupNormParam>().num_groups;
  const int64_t channels = in[kGroupData][ResolveAxis(1, in[kGroupData])];
  if (channels % groups != 0) Fail("{} channels do not split into {} groups", channels, groups);
  if (!in.known(kGroupGamma) || in[kGroupGamma] != Shape{channels})
    in.Expect(kGroupGamma, {groups});
  in.Expect(kGroupBeta, in[kGroupGamma]);
  return {in[kGroupData]};
}

Edge SpellOut(GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs) {
  const auto& param = node.param<GroupNormParam>();
  const auto filled = [&](const Shape& shape, double value) {
    constexpr int64_t kMostChannels = 1 << 20;
    if (shape.size() > kMostChannels) {
      throw NodeError(node, Format("it has more than {} groups or channels", kMostChannels));
    }
    const Tensor tensor(DType::kFloat32, shape);
    Fill(tensor, value);
    return graph.Parameter(node.name + "_constant", tensor);
  };
  const auto standardized = [&](const std::string& name, Edge gamma, Edge beta) {
    const Edge groups = graph.Call("Reshape", node.name + "_groups", {inputs[kGroupData]},
                                   {{"shape", FieldText(Shape{0, param.num_groups, -1})}});
    const Edge result = graph.Call("InstanceNorm", node.name + "_norm", {groups, gamma, beta},
                                   {{"eps", FieldText(param.eps)}});
    return graph.Call("reshape_like", name, {result, inputs[kGroupData]});
  };
  const Shape by_group{param.num_groups};
  const Shape given = graph.producer(inputs[kGroupGamma]).shape.value_or(by_group);
  if (given == by_group) return standardized(node.name, inputs[kGroupGamma], inputs[kGroupBeta]);
  // With these statistics, a BatchNorm only applies gamma and beta.
  return graph.Call("BatchNorm", node.name,
                    {standardized(node.name + "_plain", filled(by_group, 1), filled(by_group, 0)),
                     inputs[kGroupGamma], inputs[kGroupBeta], filled(given, 0), filled(given, 1)},
                    {{"eps", "0"}, {"fix_gamma", "False"}});
}

}  // namespace

REQUANT_REGISTER_OP(GroupNorm)
    .describe("Standardizes groups of channels. gamma and beta are by group, or by channel (2.0).")
    .alias({"_npx_group_norm"})
    .inputs({"data", "gamma", "beta"})
    .params<GroupNormParam>()
    .ignore_attrs({"output_mean_var"})
    .set_attr<FInferShape>(GroupNormShapes)
    .set_attr<FInferType>(FloatTypes)
    .family(ShorthandFor(SpellOut));

}  // namespace requant

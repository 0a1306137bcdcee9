// Deformable convolutions. Each is a gathering of patches and then a 1x1 Convolution, which takes a
// BatchNorm and runs in int8 like any other.

#include "kernel/vision/sampling.h"
#include "operator/nn/window_attrs.h"

namespace requant {
namespace {

enum Input { kData, kOffset, kMask };

struct DeformedWindowParam : dmlc::Parameter<DeformedWindowParam>, WindowAttrs {
  int num_deformable_group;

  DMLC_DECLARE_PARAMETER(DeformedWindowParam) {
    DMLC_DECLARE_FIELD(kernel).describe("The window's height and width.");
    DMLC_DECLARE_FIELD(stride).set_default({}).describe("Default: 1 on each axis.");
    DMLC_DECLARE_FIELD(dilate).set_default({}).describe("Default: 1 on each axis.");
    DMLC_DECLARE_FIELD(pad).set_default({}).describe("At both ends of each axis. Default: 0.");
    DMLC_DECLARE_FIELD(layout).set_default("None").describe("Channels must be on axis 1.");
    DMLC_DECLARE_FIELD(num_deformable_group)
        .set_default(1)
        .set_lower_bound(1)
        .describe("Groups of channels that have offsets of their own.");
  }
};
REQUANT_REGISTER_PARAMETER(DeformedWindowParam);

struct PatchesParam : dmlc::Parameter<PatchesParam> {
  bool with_mask;
  bool hard_edge;

  DMLC_DECLARE_PARAMETER(PatchesParam) {
    DMLC_DECLARE_FIELD(with_mask).set_default(false).describe("Takes a factor for each tap.");
    DMLC_DECLARE_FIELD(hard_edge).set_default(false).describe("The image does not fade out.");
  }
};
REQUANT_REGISTER_PARAMETER(PatchesParam);

struct FiltersParam : dmlc::Parameter<FiltersParam> {
  int num_filter;
  int num_group;
  bool no_bias;

  DMLC_DECLARE_PARAMETER(FiltersParam) {
    DMLC_DECLARE_FIELD(num_filter).set_lower_bound(1).describe("Output channels.");
    DMLC_DECLARE_FIELD(num_group).set_default(1).set_lower_bound(1).describe("Groups of channels.");
    DMLC_DECLARE_FIELD(no_bias).set_default(false).describe("Takes no bias.");
  }
};
REQUANT_REGISTER_PARAMETER(FiltersParam);

bool HasMask(const Node& node) {
  const auto* patches = node.find_param<PatchesParam>();
  return patches != nullptr ? patches->with_mask : !node.Is("_contrib_DeformableConvolution");
}

Names InputsOf(const Node& node) {
  Names names{"data", "offset"};
  if (HasMask(node)) names.emplace_back("mask");
  if (const auto* filters = node.find_param<FiltersParam>()) {
    names.emplace_back("weight");
    if (!filters->no_bias) names.emplace_back("bias");
  }
  return names;
}

/// The offsets give the result's size, which covers padding that differs between the two ends.
kernel::Window WindowOf(const Node& node, const Shape& data, const Shape& offset) {
  const auto& param = node.param<DeformedWindowParam>();
  if (param.kernel.rank() != 2) Fail("kernel is {}, but needs two values", param.kernel);
  kernel::Window window = param.Over(data);
  if (offset.rank() != 4) Fail("offset is {}, but needs four axes", offset);
  window.y.out = offset[2];
  window.x.out = offset[3];
  return window;
}

Shapes PatchesShape(const Node& node, InputShapes& in) {
  const Shape data = in.symbolic(kData, 4);
  const kernel::Window window = WindowOf(node, data, in.symbolic(kOffset, 4));
  const int64_t groups = node.param<DeformedWindowParam>().num_deformable_group;
  if (LeavesRemainder(data[1], groups)) {
    Fail("{} channels do not split into {} groups", data[1], groups);
  }
  in.Expect(kOffset, OutputShape(window, 2 * groups * window.taps(), 2));
  if (HasMask(node)) in.Expect(kMask, OutputShape(window, groups * window.taps(), 2));
  return {OutputShape(window, MultiplyExtents(data[1], window.taps()), 2)};
}

void GatherPatches(const OpCall& call) {
  const auto& param = call.node.param<PatchesParam>();
  kernel::SampleDeformed(WindowOf(call.node, call.in[kData].shape(), call.in[kOffset].shape()),
                         param.hard_edge, call.in[kData], call.in[kOffset],
                         param.with_mask ? call.in[kMask].data<float>() : nullptr, call.out[0]);
}

int WeightInput(const Node& node) { return HasMask(node) ? kMask + 1 : kMask; }

Shapes ConvolutionShape(const Node& node, InputShapes& in) {
  const auto& filters = node.param<FiltersParam>();
  const Shape& kernel = node.param<DeformedWindowParam>().kernel;
  Shape shape = PatchesShape(node, in)[0];
  shape[1] = filters.num_filter;
  in.Expect(WeightInput(node), {shape[1], DivideExtent(in.symbolic(kData, 4)[1], filters.num_group),
                                kernel[0], kernel[1]});
  if (!filters.no_bias) in.Expect(WeightInput(node) + 1, {shape[1]});
  return {shape};
}

Edge SpellOutConvolution(GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs) {
  const auto weight = inputs.begin() + WeightInput(node);
  Attrs gathering = node.attrs;
  gathering["with_mask"] = FieldText(HasMask(node));
  gathering["hard_edge"] = FieldText(!HasMask(node));
  Attrs convolving{{"kernel", "(1, 1)"}};
  for (const char* key : {"num_filter", "num_group", "no_bias"}) {
    convolving.insert(gathering.extract(key));
  }
  std::vector<Edge> operands{
      graph.Call("_requant_deformed_patches", node.name + "_patches", {inputs.begin(), weight},
                 gathering),
      graph.Call("Reshape", node.name + "_taps", {*weight}, {{"shape", "(0, -1, 1, 1)"}})};
  operands.insert(operands.end(), weight + 1, inputs.end());
  return graph.Call("Convolution", node.name, operands, convolving);
}

void Deforms(Op& op) {
  op.params<DeformedWindowParam>()
      .ignore_attrs({"workspace", "im2col_step"})
      .set_attr<FInferType>(FloatTypes);
}

void Convolves(Op& op) {
  op.family(Deforms)
      .params<FiltersParam>()
      .set_attr<FInferShape>(ConvolutionShape)
      .family(ShorthandFor(SpellOutConvolution));
}

}  // namespace

REQUANT_REGISTER_OP(_requant_deformed_patches)
    .describe("What the taps of a window read when offsets move them: a channel for each tap.")
    .inputs({"data", "offset"}, InputsOf)
    .family(Deforms)
    .params<PatchesParam>()
    .set_attr<FInferShape>(PatchesShape)
    .set_attr<FChannelsLast>(DataInput)
    .set_attr<FCompute>(GatherPatches);

REQUANT_REGISTER_OP(_contrib_DeformableConvolution)
    .describe("A convolution whose taps are moved by offsets.")
    .alias({"DeformableConvolution", "_npx_deformable_convolution"})
    .inputs({"data", "offset", "weight", "bias"}, InputsOf)
    .family(Convolves);

REQUANT_REGISTER_OP(_contrib_ModulatedDeformableConvolution)
    .describe("A convolution whose taps are moved by offsets, and multiplied by a mask.")
    .alias({"ModulatedDeformableConvolution", "_npx_modulated_deformable_convolution"})
    .inputs({"data", "offset", "mask", "weight", "bias"}, InputsOf)
    .family(Convolves);

}  // namespace requant

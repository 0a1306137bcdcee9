#include "operator/quantization/grouped.h"

#include <array>

#include "kernel/grouped/product.h"
#include "operator/common.h"

namespace requant {
namespace {

/// In the order of kernel::GridForm.
constexpr std::array kGridFormNames{"compact", "scales", "full"};

struct WeightGroupParam : dmlc::Parameter<WeightGroupParam> {
  int num_rows;
  int row_length;
  int weight_bits;
  int group_size;
  int grid_form;

  kernel::GridForm form() const { return static_cast<kernel::GridForm>(grid_form); }

  DMLC_DECLARE_PARAMETER(WeightGroupParam) {
    DMLC_DECLARE_FIELD(num_rows).set_lower_bound(1).describe("The rows of the weight matrix.");
    DMLC_DECLARE_FIELD(row_length).set_lower_bound(1).describe("The weights in a row.");
    DMLC_DECLARE_FIELD(weight_bits).describe("4 or 8.");
    DMLC_DECLARE_FIELD(group_size)
        .describe("So many weights share a scale and a zero point: 16, 32, 64, 128 or 256.");
    DMLC_DECLARE_FIELD(grid_form)
        .add_enum(kGridFormNames[0], 0)
        .add_enum(kGridFormNames[1], 1)
        .add_enum(kGridFormNames[2], 2)
        .describe("What grids holds for a group: both in 16 bits, a float scale, or two floats.");
  }
};
REQUANT_REGISTER_PARAMETER(WeightGroupParam);

struct GroupedLayerParam : dmlc::Parameter<GroupedLayerParam> {
  bool no_bias;
  bool flatten;

  DMLC_DECLARE_PARAMETER(GroupedLayerParam) {
    DMLC_DECLARE_FIELD(no_bias).set_default(false).describe("Takes no bias.");
    DMLC_DECLARE_FIELD(flatten).set_default(true).describe(
        "A row is all axes after the first, and not only the last.");
  }
};
REQUANT_REGISTER_PARAMETER(GroupedLayerParam);

kernel::GroupedWeights WeightsOfCall(const OpCall& call) {
  return {GroupShapeOf(call.node), call.node.param<WeightGroupParam>().form(), call.in[1],
          call.in.back()};
}

kernel::GroupShape ExpectGroupedWeights(const Node& node, InputShapes& in) {
  const kernel::GroupShape shape = GroupShapeOf(node);
  in.Expect(1, shape.OfCodes());
  in.Expect(in.size() - 1, shape.OfGrids(node.param<WeightGroupParam>().form()));
  return shape;
}

DTypes GroupedTypes(const Node& node, const DTypes& in) {
  RequireType(node, in, 1, {DType::kUint8});
  RequireType(node, in, static_cast<int>(in.size()) - 1,
              {kernel::TypeOfGrids(node.param<WeightGroupParam>().form())});
  return {DType::kFloat32};
}

Shapes GroupedLayerShapes(const Node& node, InputShapes& in) {
  const auto& param = node.param<GroupedLayerParam>();
  const kernel::GroupShape weights = ExpectGroupedWeights(node, in);
  if (!param.no_bias) in.Expect(2, {weights.rows});
  const Shape data = param.flatten ? in.symbolic(0, 2) : in.symbolic(0);
  if (data.rank() == 0) Fail("data is a scalar, but needs at least one axis");
  const int start = param.flatten ? 1 : data.rank() - 1;
  const int64_t length = CountElements(data, start);
  if (!IsOpen(length) && length != weights.cols) {
    Fail("a row of the data has {} values, but the weights take {}", length, weights.cols);
  }
  Shape result(data.begin(), data.begin() + start);
  result.push_back(weights.rows);
  return {result};
}

int64_t RowsOfGroupedCall(const OpCall& call) {
  return call.in[0].size() / call.node.param<WeightGroupParam>().row_length;
}

size_t GroupedLayerScratch(const OpCall& call) {
  return kernel::GroupedScratchBytes(GroupShapeOf(call.node), RowsOfGroupedCall(call));
}

void RunGroupedLayer(const OpCall& call) {
  const bool has_bias = call.in.size() > 3;
  kernel::MultiplyGrouped(kernel::ChooseGroupedKernel(kernel::ActiveIsa()), WeightsOfCall(call),
                          has_bias ? call.in[2].data<float>() : nullptr, call.in[0].data<float>(),
                          RowsOfGroupedCall(call), call.out[0].data<float>(), call.scratch);
}

/// There is nothing to pack. It only tells a profile of the kernel and its work.
class PreparedGroupedLayer final : public PreparedOp {
 public:
  bool Absorbs(int /*input*/) const override { return false; }

  Step Bind(const OpCall& call) const override {
    const kernel::GroupShape shape = GroupShapeOf(call.node);
    return {RunGroupedLayer, GroupedLayerScratch(call),
            std::string(kernel::ChooseGroupedKernel(kernel::ActiveIsa()).name) +
                (shape.bits == 4 ? " on 4-bit groups" : " on 8-bit groups"),
            call.in[0].size() * shape.rows};
  }
};

void EmbedGrouped(const OpCall& call) {
  const kernel::GroupedWeights table = WeightsOfCall(call);
  const int64_t count = call.in[0].size();
  auto* rows = ScratchPieces(call.scratch).Take<int64_t>(count);
  ConvertElements(call.in[0].raw(), call.in[0].dtype(), rows, DType::kInt64, count);
  ParallelFor(count, GrainFor(table.shape.cols), [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      table.DequantizeRow(std::clamp<int64_t>(rows[i], 0, table.shape.rows - 1),
                          call.out[0].data<float>() + i * table.shape.cols);
    }
  });
}

void TakesGroups(Op& op) {
  op.params<WeightGroupParam>()
      .set_attr<FQuantized>(QuantizedFrom::kFloats)
      .set_attr<FQuantizedInput>(
          [](const Node&, int) { return QuantizedInput{/*stays_float=*/true}; });
}

}  // namespace

bool IsGrouped(const Node& node) { return node.find_param<WeightGroupParam>() != nullptr; }

bool HasGroupedForm(const Node& node) { return node.Is("FullyConnected") || node.Is("Embedding"); }

Node GroupedFormOf(const Node& node, const kernel::GroupedWeights& weights, bool has_bias) {
  const kernel::GroupShape& shape = weights.shape;
  Attrs attrs{{"num_rows", std::to_string(shape.rows)},
              {"row_length", std::to_string(shape.cols)},
              {"weight_bits", std::to_string(shape.bits)},
              {"group_size", std::to_string(shape.group)},
              {"grid_form", kGridFormNames.at(static_cast<size_t>(weights.form))}};
  if (AttrOf<FWeights>(node) == nullptr) {
    return Node::Call("_requant_grouped_embedding", node.name, std::move(attrs));
  }
  attrs["no_bias"] = FieldText(!has_bias);
  attrs["flatten"] = FieldText(WeightInfoOf(node).result_rank.has_value());
  return Node::Call("_requant_grouped_fully_connected", node.name, std::move(attrs));
}

kernel::GroupShape GroupShapeOf(const Node& node) {
  const auto& param = node.param<WeightGroupParam>();
  if (param.weight_bits != 4 && param.weight_bits != 8) {
    Fail("weight_bits is {}, but must be 4 or 8", param.weight_bits);
  }
  if (!kernel::IsGroupSize(param.group_size)) {
    Fail("group_size is {}, but must be 16, 32, 64, 128 or 256", param.group_size);
  }
  return {param.num_rows, param.row_length, param.weight_bits, param.group_size};
}

int LeastWeightBits(const Graph& graph) {
  int bits = 8;
  for (const Node& node : graph.nodes) {
    if (IsGrouped(node)) bits = std::min(bits, node.param<WeightGroupParam>().weight_bits);
  }
  return bits;
}

std::optional<kernel::GroupedWeights> GroupedWeightsOf(const Graph& graph, const Node& node) {
  const kernel::GroupShape shape = GroupShapeOf(node);
  const kernel::GridForm form = node.param<WeightGroupParam>().form();
  const Tensor& codes = graph.producer(node.inputs[1]).value;
  const Tensor& grids = graph.producer(node.inputs.back()).value;
  if (!codes.has_data() || codes.dtype() != DType::kUint8 || codes.shape() != shape.OfCodes() ||
      !grids.has_data() || grids.dtype() != kernel::TypeOfGrids(form) ||
      grids.shape() != shape.OfGrids(form)) {
    return std::nullopt;
  }
  return kernel::GroupedWeights{shape, form, codes, grids.As(Layout::kRowMajor)};
}

REQUANT_REGISTER_OP(_requant_grouped_fully_connected)
    .describe(
        "Rounds float rows to 8 bits in blocks, and multiplies them by weights of 4 or 8 bits in "
        "groups, into floats.")
    .family(TakesGroups)
    .params<GroupedLayerParam>()
    .inputs({"data", "weight", "bias", "grids"},
            [](const Node& node) {
              return node.param<GroupedLayerParam>().no_bias
                         ? Names{"data", "weight", "grids"}
                         : Names{"data", "weight", "bias", "grids"};
            })
    .set_attr<FInferShape>(GroupedLayerShapes)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireType(node, in, 0, {DType::kFloat32});
      if (in.size() > 3) RequireType(node, in, 2, {DType::kFloat32});
      return GroupedTypes(node, in);
    })
    .set_attr<FWeights>([](const Node& node) {
      const auto& param = node.param<GroupedLayerParam>();
      return WeightInfo{!param.no_bias, 1, false, param.flatten ? std::optional(2) : std::nullopt};
    })
    .set_attr<FFloatOp>([](const Node& node) {
      const auto& param = node.param<GroupedLayerParam>();
      return std::vector{Node::Call("FullyConnected", node.name,
                                    {{"num_hidden", node.attrs.at("num_rows")},
                                     {"no_bias", FieldText(param.no_bias)},
                                     {"flatten", FieldText(param.flatten)}})};
    })
    .set_attr<FResourceRequest>(GroupedLayerScratch)
    .set_attr<FCompute>(RunGroupedLayer)
    .set_attr<FPrepare>([](const Node&, const std::vector<Tensor>&) {
      return std::make_unique<PreparedGroupedLayer>();
    });

REQUANT_REGISTER_OP(_requant_grouped_embedding)
    .describe("Embedding with weights of 4 or 8 bits in groups. It gives floats.")
    .family(TakesGroups)
    .inputs({"data", "weight", "grids"})
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      const int64_t length = ExpectGroupedWeights(node, in).cols;
      Shape shape = in.symbolic(0);
      shape.push_back(length);
      return Shapes{shape};
    })
    .set_attr<FInferType>(GroupedTypes)
    .set_attr<FInputUse>(OnInput(0, InputUse::kIndices))
    .set_attr<FFloatOp>([](const Node& node) {
      return std::vector{Node::Call(
          "Embedding", node.name,
          {{"input_dim", node.attrs.at("num_rows")}, {"output_dim", node.attrs.at("row_length")}})};
    })
    .set_attr<FResourceRequest>([](const OpCall& call) {
      return ScratchPieces::BytesFor<int64_t>(call.in[0].size());
    })
    .set_attr<FCompute>(EmbedGrouped);

}  // namespace requant

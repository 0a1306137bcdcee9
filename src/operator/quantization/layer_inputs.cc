#include "operator/quantization/layer_inputs.h"

#include "core/last_use.h"
#include "operator/nn/layer.h"
#include "operator/nn/weight_matrix.h"

namespace requant {
namespace {

int ResidualInput(const Node& node) { return LayerPorts(node).residual(); }

Names InputNames(const Node& node) {
  Names names{"data", "weight", "min_data", "max_data", "min_weight", "max_weight"};
  if (LayerPorts(node).has_bias) {
    names.insert(names.begin() + 2, "bias");
    names.insert(names.end(), {"min_bias", "max_bias"});
  }
  if (HasResidual(node)) names.insert(names.end(), {"residual", "min_residual", "max_residual"});
  return names;
}

/// A large weight is read in pieces, each of which can go before the next is copied.
std::vector<int8_t> WeightRowsOf(const Tensor& weight, WeightInfo info) {
  Shape piece = weight.shape();
  const int64_t row_bytes = weight.size() / piece[0];
  // The rows of a transposed layer lie across the first axis.
  const int64_t piece_rows =
      info.transposed ? piece[0] : CeilDiv<int64_t>(kReleasedPieceBytes, row_bytes);
  if (!info.transposed) info.groups = 1;
  std::vector<int8_t> rows;
  rows.reserve(weight.size());
  for (int64_t row = 0; row < weight.shape()[0]; row += piece_rows) {
    piece[0] = std::min(piece_rows, weight.shape()[0] - row);
    const size_t first = rows.size();
    rows.resize(first + piece.size());
    WeightMatrix(piece, info)
        .ToRows(Tensor::View(weight.data<int8_t>() + first, DType::kInt8, piece), &rows[first]);
    if (weight.bytes() > kReleasedPieceBytes) LastUse::DoneWith(weight, first, piece.size());
  }
  return rows;
}

}  // namespace

LayerPorts::LayerPorts(const Node& node) : has_bias(WeightInfoOf(node).has_bias) {}

void DescribeIntegerLayer(Op& op, const Op& float_op) {
  DescribeLayer(op, std::any_cast<Layer>(*float_op.attr<FFamily>()), ResidualInput);
  op.params_of(float_op).inputs({"data", "weight", "bias", "min_data", "max_data", "min_weight",
                                 "max_weight", "min_bias", "max_bias"},
                                InputNames);
}

void ExpectParameterRanges(const Node& node, InputShapes& in) {
  const LayerPorts ports(node);
  const WeightMatrix matrix(in[1], WeightInfoOf(node));
  const int weight_range = ports.weight_range();
  if (in.known(weight_range) && in[weight_range].size() != 1) {
    if (in[weight_range] != Shape{matrix.rows()}) in.Expect(weight_range, matrix.RangeShape());
    in.Expect(weight_range + 1, in[weight_range]);
  } else {
    ExpectOneRange(in, weight_range);
  }
  if (!ports.has_bias) return;
  in.Expect(2, {matrix.rows()});
  ExpectRanges(in, ports.bias_range(), in[2]);
}

void RequireLayerTypes(const Node& node, const DTypes& in, const DTypes& data_types) {
  const LayerPorts ports(node);
  RequireQuantized(node, in, 0, ports.data_range(), data_types);
  RequireQuantized(node, in, 1, ports.weight_range(), {DType::kInt8});
  if (ports.has_bias) RequireQuantized(node, in, 2, ports.bias_range(), kCodeTypes);
}

kernel::Filter FilterOf(const Node& node, const Tensor& weight) {
  const WeightInfo info = WeightInfoOf(node);
  const WeightMatrix matrix(weight.shape(), info);
  kernel::Filter filter{info.groups, matrix.rows(), matrix.taps(), matrix.group_inputs(),
                        WeightRowsOf(weight, info)};
  if (kernel::SumBound(filter) > INT32_MAX - (info.has_bias ? kBiasLimit : 0)) {
    Fail(ErrorKind::kUnsupported,
         "a sum of {} products with these weights could overflow int32. Quantize the float model "
         "with requant, which leaves headroom, or exclude this node",
         matrix.cols());
  }
  if (LayerOf(node).window(node, std::nullopt).taps() != matrix.taps()) {
    Fail("weight {} does not match the kernel. Check that the parameter file is this model's",
         weight.shape());
  }
  return filter;
}

double RealBias(const OpCall& call, int64_t channel) {
  const LayerPorts ports(call.node);
  if (!ports.has_bias) return 0;
  const Quantized bias = Quantized::In(call, 2, ports.bias_range());
  const DType dtype = bias.data.dtype();
  double code = 0;
  ConvertElements(static_cast<std::byte*>(bias.data.raw()) + channel * SizeOf(dtype), dtype, &code,
                  DType::kFloat64, 1);
  const Encoding encoding = ChannelEncoding(bias, channel);
  return (code - encoding.zero_point) * StepOf(encoding);
}

}  // namespace requant

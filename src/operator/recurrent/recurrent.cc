// One recurrent layer, with float or with int8 weights.

#include "operator/recurrent/recurrent.h"

#include <array>
#include <set>

#include "graph/forward.h"
#include "graph/recurrent_layers.h"

namespace requant {

REQUANT_REGISTER_PARAMETER(RecurrentParam);

std::optional<int> FindInput(const Node& node, const std::string& name) {
  const Names names = node.op->InputNames(node);
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) return std::nullopt;
  return static_cast<int>(found - names.begin());
}

std::vector<float> RowScales(const Quantized& matrix) {
  std::vector<float> scales(matrix.min.size());
  for (int64_t row = 0; row < matrix.min.size(); ++row) scales[row] = StepOf(matrix.encoding(row));
  return scales;
}

namespace {

bool IsLstm(const Node& node) {
  return node.param<RecurrentParam>().kind() == kernel::CellKind::kLstm;
}

DType InputType(const Node& node, const std::string& name) {
  const bool is_matrix =
      std::count(kRecurrentMatrices.begin(), kRecurrentMatrices.end(), name) != 0;
  const bool stays_float = name == "weight" && node.param<RecurrentParam>().float_weight;
  return is_matrix && !stays_float ? *AttrOf<FRecurrentWeights>(node) : DType::kFloat32;
}

Names InputNames(const Node& node) {
  Names names{"data", "weight", "hidden_weight"};
  std::set<std::string> allowed{"bias", "sequence_length", "state"};
  if (IsLstm(node)) allowed.insert({"state_cell", "peephole", "projection_weight"});
  for (const std::string& name : Words(node.param<RecurrentParam>().optional_inputs)) {
    if (allowed.erase(name) == 0) Fail("it takes no input '{}', or not twice", name);
    names.push_back(name);
  }
  for (const std::string& matrix : kRecurrentMatrices) {
    if (InputType(node, matrix) == DType::kInt8 &&
        std::count(names.begin(), names.end(), matrix) != 0) {
      names.insert(names.end(), {"min_" + matrix, "max_" + matrix});
    }
  }
  return names;
}

Names OutputNames(const Node& node) {
  Names names{"output", "state_output"};
  if (IsLstm(node)) names.emplace_back("statecell_output");
  return names;
}

/// The extents that follow from the two matrices which every layer has.
struct Sizes {
  Sizes(const Node& node, const Shape& weight, const Shape& hidden) {
    const auto& param = node.param<RecurrentParam>();
    if (weight.rank() != 3 || hidden.rank() != 3 || weight.size() == 0 || hidden.size() == 0 ||
        hidden[1] % param.mode != 0) {
      Fail("weight {} and hidden_weight {} must each be [directions, {} * units, inputs]", weight,
           hidden, param.mode);
    }
    directions = param.directions();
    inputs = weight[2];
    width = hidden[1];
    units = width / param.mode;
    state = FindInput(node, "projection_weight") ? hidden[2] : units;
  }

  /// Of the inputs that do not depend on the data.
  std::map<std::string, Shape> WeightShapes() const {
    std::map<std::string, Shape> shapes{{"weight", {directions, width, inputs}},
                                        {"hidden_weight", {directions, width, state}},
                                        {"projection_weight", {directions, state, units}},
                                        {"bias", {directions, 2 * width}},
                                        {"peephole", {directions, 3 * units}}};
    for (const std::string& matrix : kRecurrentMatrices) {
      shapes["min_" + matrix] = shapes["max_" + matrix] = {directions, shapes[matrix][1], 1};
    }
    return shapes;
  }

  int64_t directions, inputs, width, units, state;
};

Shapes RecurrentShapes(const Node& node, InputShapes& in) {
  const Sizes sizes(node, in[1], in[2]);
  const Shape data = in.symbolic(0, 3);
  if (data.rank() != 3) Fail("data is {}, but must be [steps, batch, inputs]", data);
  const int64_t steps = data[0];
  const int64_t batch = data[1];
  std::map<std::string, Shape> shapes = sizes.WeightShapes();
  shapes.insert({{"data", {steps, batch, sizes.inputs}},
                 {"sequence_length", {batch}},
                 {"state", {sizes.directions, batch, sizes.state}},
                 {"state_cell", {sizes.directions, batch, sizes.units}}});
  const Names names = InputNames(node);
  for (int input = 0; input < in.size(); ++input) in.Expect(input, shapes[names[input]]);
  Shapes out{{steps, batch, sizes.directions * sizes.state}, shapes["state"], shapes["state_cell"]};
  out.resize(node.num_outputs);
  return out;
}

DTypes RecurrentTypes(const Node& node, const DTypes& in) {
  const Names names = InputNames(node);
  for (int input = 0; input < static_cast<int>(names.size()); ++input) {
    RequireType(node, in, input,
                names[input] == "sequence_length"
                    ? DTypes{DType::kInt32, DType::kInt64, DType::kFloat32}
                    : DTypes{InputType(node, names[input])});
  }
  return DTypes(node.num_outputs, DType::kFloat32);
}

/// Nothing if one is no constant, or does not fit: inference has the words for that.
std::optional<kernel::RecurrentWeights> WeightsOf(const Node& node, const std::vector<Tensor>& in) {
  if (!in[1].has_data() || !in[2].has_data()) return std::nullopt;
  std::map<std::string, Tensor> given;
  for (const auto& [name, shape] : Sizes(node, in[1].shape(), in[2].shape()).WeightShapes()) {
    const std::optional<int> input = FindInput(node, name);
    if (!input) continue;
    const Tensor& tensor = given[name] = in[*input];
    if (!tensor.has_data() || tensor.shape() != shape || tensor.dtype() != InputType(node, name)) {
      return std::nullopt;
    }
  }
  const auto matrix = [&](const std::string& name) {
    const Quantized codes{given[name], given["min_" + name], given["max_" + name]};
    return kernel::WeightRows{codes.data,
                              codes.range_is_known() ? RowScales(codes) : std::vector<float>()};
  };
  return kernel::RecurrentWeights{matrix("weight"), matrix("hidden_weight"),
                                  matrix("projection_weight"), given["bias"], given["peephole"]};
}

class PreparedRecurrent final : public PreparedOp {
 public:
  PreparedRecurrent(const Node& node, const kernel::RecurrentWeights& weights)
      : lengths_(FindInput(node, "sequence_length")),
        first_states_{FindInput(node, "state"), FindInput(node, "state_cell")},
        weight_count_(
            weights.input.values.size() + weights.hidden.values.size() +
            (weights.projection.values.has_data() ? weights.projection.values.size() : 0)) {
    const auto& param = node.param<RecurrentParam>();
    directions_.reserve(param.directions());
    for (int64_t direction = 0; direction < param.directions(); ++direction) {
      directions_.emplace_back(CellOf(param, direction), weights, direction);
    }
  }

  bool Absorbs(int input) const override { return input == 1 || input == 2; }

  Step Bind(const OpCall& call) const override {
    const Shape& data = call.in[0].shape();
    size_t scratch_bytes = 0;
    for (const kernel::Recurrence& direction : directions_) {
      scratch_bytes = std::max(scratch_bytes, direction.ScratchBytes(data[0], data[1]));
    }
    return {[this](const OpCall& now) { Run(now); }, scratch_bytes, directions_[0].name(),
            data.size(0, 2) * weight_count_};
  }

 private:
  void Run(const OpCall& call) const {
    const Shape& data = call.in[0].shape();
    const std::vector<int32_t> lengths =
        lengths_ ? call.in[*lengths_].ToVector<int32_t>() : std::vector<int32_t>();
    for (const int32_t length : lengths) {
      if (length < 0 || length > data[0]) {
        Fail("a sequence's length is {}, but the data has {} steps", length, data[0]);
      }
    }
    for (size_t out = 1; out < call.out.size(); ++out) {
      const std::optional<int>& first = first_states_[out - 1];
      first ? Copy(call.in[*first], call.out[out]) : Fill(call.out[out], 0);
    }
    const kernel::Sequences sequences{data[0],
                                      data[1],
                                      call.in[0].data<float>(),
                                      lengths_ ? lengths.data() : nullptr,
                                      call.out[1].data<float>(),
                                      call.out.back().data<float>(),
                                      call.out[0].data<float>()};
    for (const kernel::Recurrence& direction : directions_) direction.Run(sequences, call.scratch);
  }

  std::optional<int> lengths_;
  std::array<std::optional<int>, 2> first_states_;
  int64_t weight_count_;
  std::vector<kernel::Recurrence> directions_;
};

std::unique_ptr<PreparedOp> Prepare(const Node& node, const std::vector<Tensor>& in) {
  const std::optional<kernel::RecurrentWeights> weights = WeightsOf(node, in);
  return weights ? std::make_unique<PreparedRecurrent>(node, *weights) : nullptr;
}

void DescribeRecurrent(Op& op) {
  op.params<RecurrentParam>()
      .inputs({"data", "weight", "hidden_weight"}, InputNames)
      .outputs({"output", "state_output", "statecell_output"}, OutputNames)
      .set_attr<FInferShape>(RecurrentShapes)
      .set_attr<FInferType>(RecurrentTypes)
      .set_attr<FPrepare>(Prepare)
      .set_attr<FCompute>([](const OpCall& call) {
        const auto prepared = Prepare(call.node, call.in);
        RunOnce(prepared->Bind(call), call);
      });
}

}  // namespace

REQUANT_REGISTER_OP(_requant_recurrent)
    .describe(
        "One layer of an LSTM, a GRU or a plain recurrent network, with ONNX's weights. The output "
        "is [steps, batch, directions * state].")
    .family(DescribeRecurrent)
    .set_attr<FRecurrentWeights>(DType::kFloat32)
    .set_attr<FQuantizable>(QuantizeType::kMust)
    .set_attr<FDependsOnCpu>(Always);

REQUANT_REGISTER_OP(_requant_quantized_recurrent)
    .describe(
        "_requant_recurrent with int8 matrices, each with a range for each row. Data and states "
        "are float, and are rounded row by row for each product.")
    .family(DescribeRecurrent)
    .set_attr<FRecurrentWeights>(DType::kInt8);

}  // namespace requant

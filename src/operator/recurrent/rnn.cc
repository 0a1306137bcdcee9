// MXNet's RNN. It is defined by the layers into which it splits, which compiling does once.

#include "operator/recurrent/rnn.h"

#include "graph/edge_map.h"
#include "graph/forward.h"
#include "graph/recurrent_layers.h"
#include "operator/recurrent/recurrent.h"

namespace requant {
namespace {

enum Mode { kRelu, kTanh, kLstm, kGru };

struct RnnParam : dmlc::Parameter<RnnParam> {
  int mode;
  int state_size;
  int num_layers;
  bool bidirectional;
  bool state_outputs;
  bool use_sequence_length;
  std::optional<int> projection_size;
  std::optional<float> lstm_state_clip_min;
  std::optional<float> lstm_state_clip_max;

  DMLC_DECLARE_PARAMETER(RnnParam) {
    DMLC_DECLARE_FIELD(mode)
        .add_enum("rnn_relu", kRelu)
        .add_enum("rnn_tanh", kTanh)
        .add_enum("lstm", kLstm)
        .add_enum("gru", kGru)
        .describe("The kind of cell.");
    DMLC_DECLARE_FIELD(state_size).set_range(1, 1 << 20).describe("The units of a cell.");
    DMLC_DECLARE_FIELD(num_layers).set_range(1, 1 << 10).describe("How many layers are stacked.");
    DMLC_DECLARE_FIELD(bidirectional).set_default(false).describe("Each also runs backwards.");
    DMLC_DECLARE_FIELD(state_outputs).set_default(false).describe("Puts out the last states too.");
    DMLC_DECLARE_FIELD(use_sequence_length)
        .set_default(false)
        .describe("Takes each sequence's length. Later steps put out zeros, and change no state.");
    DMLC_DECLARE_FIELD(projection_size)
        .set_default({})
        .describe("An LSTM's state is projected to this size.");
    DMLC_DECLARE_FIELD(lstm_state_clip_min)
        .set_default({})
        .describe("An LSTM's cell is raised to this.");
    DMLC_DECLARE_FIELD(lstm_state_clip_max).set_default({}).describe("And lowered to this.");
  }
};
REQUANT_REGISTER_PARAMETER(RnnParam);

/// The parameters are one vector: for each layer and direction the matrices for the data, for the
/// state and for a projection; after all those, for each the biases for the data and for the state.
struct Stack {
  explicit Stack(const Node& node)
      : param(node.param<RnnParam>()),
        directions(param.bidirectional ? 2 : 1),
        cells(directions * param.num_layers),
        units(param.state_size),
        state(param.projection_size.value_or(param.state_size)),
        gates(param.mode == kLstm  ? std::vector{0, 3, 1, 2}
              : param.mode == kGru ? std::vector{1, 0, 2}
                                   : std::vector{0}),
        width(units * static_cast<int64_t>(gates.size())) {
    if (param.projection_size && (param.mode != kLstm || state < 1 || state > 1 << 20)) {
      Fail("projection_size is {}, but only an LSTM takes one, and it must be positive", state);
    }
  }

  int64_t ParameterCount(int64_t inputs) const {
    const int64_t all_inputs = inputs + (param.num_layers - 1) * directions * state;
    return Shape{directions, width, all_inputs}.size() +
           cells * (width * (state + 2) + (param.projection_size ? state * units : 0));
  }

  int64_t InputsFor(const Shape& parameters) const {
    const int64_t inputs = (parameters.size() - ParameterCount(0)) / (directions * width);
    if (inputs < 1 || parameters != Shape{ParameterCount(inputs)}) {
      Fail("parameters {} fit no size of data. Check that the parameter file is this model's",
           parameters);
    }
    return inputs;
  }

  /// Moves `from` past the rows of all gates, which it appends in ONNX's order.
  void TakeGates(const float*& from, int64_t cols, std::vector<float>& to) const {
    for (const int gate : gates) {
      to.insert(to.end(), from + gate * units * cols, from + (gate + 1) * units * cols);
    }
    from += width * cols;
  }

  const RnnParam& param;
  int64_t directions, cells, units, state;
  std::vector<int> gates;  ///< MXNet's place for each of ONNX's.
  int64_t width;
};

int StateCount(const Node& node) { return node.param<RnnParam>().mode == kLstm ? 2 : 1; }

Names RnnInputs(const Node& node) {
  Names names{"data", "parameters", "state", "state_cell"};
  names.resize(2 + StateCount(node));
  if (node.param<RnnParam>().use_sequence_length) names.emplace_back("sequence_length");
  return names;
}

Names RnnOutputs(const Node& node) {
  Names names{"output", "state_output", "statecell_output"};
  names.resize(node.param<RnnParam>().state_outputs ? 1 + StateCount(node) : 1);
  return names;
}

Shapes RnnShapes(const Node& node, InputShapes& in) {
  const Stack stack(node);
  const Shape data = in.symbolic(0, 3);
  if (data.rank() != 3) Fail("data is {}, but must be [steps, batch, inputs]", data);
  Shapes out{{data[0], data[1], stack.directions * stack.state},
             {stack.cells, data[1], stack.state},
             {stack.cells, data[1], stack.units}};
  in.Expect(1, {IsOpen(data[2]) ? kUnknownExtent : stack.ParameterCount(data[2])});
  for (int state = 0; state < StateCount(node); ++state) in.Expect(2 + state, out[1 + state]);
  if (stack.param.use_sequence_length) in.Expect(in.size() - 1, {data[1]});
  out.resize(node.num_outputs);
  return out;
}

DTypes RnnTypes(const Node& node, const DTypes& in) {
  for (int input = 0; input < 2 + StateCount(node); ++input) {
    RequireType(node, in, input, {DType::kFloat32});
  }
  return DTypes(node.num_outputs, DType::kFloat32);
}

Attrs LayerAttrs(const Node& rnn) {
  const auto& param = rnn.param<RnnParam>();
  std::string inputs = param.mode == kLstm ? "bias state state_cell" : "bias state";
  if (param.use_sequence_length) inputs += " sequence_length";
  if (param.projection_size) inputs += " projection_weight";
  Attrs attrs{{"mode", param.mode == kLstm ? "lstm" : (param.mode == kGru ? "gru" : "rnn")},
              {"direction", param.bidirectional ? "bidirectional" : "forward"},
              {"optional_inputs", inputs}};
  if (param.mode == kRelu) attrs["activations"] = param.bidirectional ? "Relu Relu" : "Relu";
  if (param.mode == kGru) attrs["linear_before_reset"] = "True";
  if (param.lstm_state_clip_min) attrs["cell_min"] = FieldText(param.lstm_state_clip_min);
  if (param.lstm_state_clip_max) attrs["cell_max"] = FieldText(param.lstm_state_clip_max);
  return attrs;
}

void Compute(const OpCall& call) {
  GraphBuilder builder;
  std::vector<Edge> inputs;
  inputs.reserve(call.in.size());
  for (const Tensor& input : call.in) inputs.push_back(builder.Parameter("", input));
  std::vector<Output> outputs;
  for (const Edge edge : AddLayersOfRnn(builder, call.node, inputs)) outputs.push_back({"", edge});
  const Graph layers = std::move(builder).Finish(std::move(outputs));

  EdgeMap<Tensor> values(layers);
  for (int id = 0; id < layers.size(); ++id) {
    const Node& node = layers.nodes[id];
    const std::vector<Tensor> results =
        node.is_parameter ? std::vector{node.value} : Evaluate(node, values.Gather(node.inputs));
    for (int index = 0; index < node.num_outputs; ++index) values[{id, index}] = results[index];
  }
  for (size_t i = 0; i < call.out.size(); ++i) Copy(values[layers.outputs[i].edge], call.out[i]);
}

}  // namespace

std::vector<Edge> AddLayersOfRnn(GraphBuilder& builder, const Node& rnn,
                                 const std::vector<Edge>& inputs) {
  const Stack stack(rnn);
  const Attrs attrs = LayerAttrs(rnn);
  const int layers = stack.param.num_layers;
  const Tensor parameters = builder.producer(inputs[1]).value;
  int64_t cols = stack.InputsFor(parameters.shape());
  const float* weights = parameters.data<float>();
  const float* biases = weights + parameters.size() - stack.cells * 2 * stack.width;

  std::vector<Edge> first_states(inputs.begin() + 2, inputs.begin() + 2 + StateCount(rnn));
  for (Edge& state : first_states) {
    if (layers == 1) break;
    state = builder.Call("SliceChannel", rnn.name + "_first_state", {state},
                         {{"axis", "0"}, {"num_outputs", FieldText(layers)}});
  }
  std::vector<Edge> stacked;
  for (int layer = 0; layer < layers; ++layer) {
    std::vector<float> weight, hidden, projection, bias;
    for (int64_t direction = 0; direction < stack.directions; ++direction) {
      stack.TakeGates(weights, cols, weight);
      stack.TakeGates(weights, stack.state, hidden);
      const int64_t projected = stack.param.projection_size ? stack.state * stack.units : 0;
      projection.insert(projection.end(), weights, weights + projected);
      weights += projected;
      stack.TakeGates(biases, 1, bias);
      stack.TakeGates(biases, 1, bias);
    }
    const std::string name = layers == 1 ? rnn.name : Format("{}_l{}", rnn.name, layer);
    const auto constant = [&](const char* what, const Shape& shape, const auto& values) {
      return builder.Parameter(Format("{}_{}", name, what), Tensor(shape, values));
    };
    std::vector<Edge> in{
        layer == 0 ? inputs[0] : stacked.back(),
        constant("weight", {stack.directions, stack.width, cols}, weight),
        constant("hidden_weight", {stack.directions, stack.width, stack.state}, hidden),
        constant("bias", {stack.directions, 2 * stack.width}, bias)};
    for (const Edge state : first_states) in.push_back({state.node, state.index + layer});
    if (stack.param.use_sequence_length) in.push_back(inputs.back());
    if (stack.param.projection_size) {
      in.push_back(
          constant("projection_weight", {stack.directions, stack.state, stack.units}, projection));
    }
    stacked.push_back(builder.Call(kRecurrentOp, name, in, attrs));
    cols = stack.directions * stack.state;
  }

  std::vector<Edge> outputs{stacked.back()};
  for (int index = 1; index < rnn.num_outputs; ++index) {
    for (Edge& layer : stacked) layer.index = index;
    outputs.push_back(layers == 1 ? stacked[0]
                                  : builder.Call("Concat", rnn.name + "_last_state", stacked,
                                                 {{"dim", "0"}, {"num_args", FieldText(layers)}}));
  }
  return outputs;
}

REQUANT_REGISTER_OP(RNN)
    .describe("A stack of LSTM, GRU or plain recurrent layers, over data [steps, batch, inputs].")
    .params<RnnParam>()
    .ignore_attrs({"p", "lstm_state_clip_nan"})
    .inputs({"data", "parameters", "state", "state_cell"}, RnnInputs)
    .outputs({"output"}, RnnOutputs)
    .set_attr<FInferShape>(RnnShapes)
    .set_attr<FInferType>(RnnTypes)
    .set_attr<FCompute>(Compute)
    .set_attr<FRecurrentWeights>(DType::kFloat32)
    .set_attr<FQuantizable>(QuantizeType::kMust)
    .set_attr<FDependsOnCpu>(Always);

// Gluon gathers a layer's parameters with it. It differs only in inferring their shapes.
REQUANT_EXTEND_OP(Concat).alias({"_rnn_param_concat", "_npi_rnn_param_concat"});

}  // namespace requant

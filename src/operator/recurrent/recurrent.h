#pragma once

// One recurrent layer, laid out as in ONNX. MXNet's RNN is a stack of them.

#include "kernel/recurrent/recurrence.h"
#include "operator/quantization/ranges.h"

namespace requant {

inline constexpr const char* kRecurrentOp = "_requant_recurrent";
inline constexpr const char* kQuantizedRecurrentOp = "_requant_quantized_recurrent";

/// The inputs that are matrices. The quantized layer has a range for each that it takes, after its
/// other inputs and in this order.
inline const Names kRecurrentMatrices{"weight", "hidden_weight", "projection_weight"};

/// The optional inputs that ONNX has too, in its order.
inline const Names kOnnxRecurrentInputs{"bias", "sequence_length", "state", "state_cell",
                                        "peephole"};

struct RecurrentParam : dmlc::Parameter<RecurrentParam> {
  enum Direction { kForward, kReverse, kBidirectional };

  int mode;
  int direction;
  std::string optional_inputs;
  std::string activations;
  std::vector<float> activation_alpha;
  std::vector<float> activation_beta;
  std::optional<float> clip;
  bool input_forget;
  bool linear_before_reset;
  std::optional<float> cell_min;
  std::optional<float> cell_max;
  bool float_weight;

  kernel::CellKind kind() const { return static_cast<kernel::CellKind>(mode); }
  int64_t directions() const { return direction == kBidirectional ? 2 : 1; }

  DMLC_DECLARE_PARAMETER(RecurrentParam) {
    DMLC_DECLARE_FIELD(mode)
        .add_enum("rnn", static_cast<int>(kernel::CellKind::kPlain))
        .add_enum("gru", static_cast<int>(kernel::CellKind::kGru))
        .add_enum("lstm", static_cast<int>(kernel::CellKind::kLstm))
        .describe("The kind of cell.");
    DMLC_DECLARE_FIELD(direction)
        .add_enum("forward", kForward)
        .add_enum("reverse", kReverse)
        .add_enum("bidirectional", kBidirectional)
        .set_default(kForward)
        .describe("The order in which the steps are taken.");
    DMLC_DECLARE_FIELD(optional_inputs)
        .set_default("")
        .describe(
            "The inputs after the first three, between blanks: any of bias, sequence_length and "
            "state, "
            "and for an LSTM state_cell, peephole and projection_weight.");
    DMLC_DECLARE_FIELD(activations)
        .set_default("")
        .describe("ONNX's names of the functions, between blanks, if they are not the usual ones.");
    DMLC_DECLARE_FIELD(activation_alpha)
        .set_default({})
        .describe("The first constants of the functions that take one.");
    DMLC_DECLARE_FIELD(activation_beta).set_default({}).describe("Likewise the second ones.");
    DMLC_DECLARE_FIELD(clip).set_default({}).describe("A bound on the size of what enters a gate.");
    DMLC_DECLARE_FIELD(input_forget)
        .set_default(false)
        .describe("An LSTM's forget gate is 1 less its input gate.");
    DMLC_DECLARE_FIELD(linear_before_reset)
        .set_default(false)
        .describe("A GRU's reset gate scales the product with the state, and not the state.");
    DMLC_DECLARE_FIELD(cell_min).set_default({}).describe("An LSTM's cell is raised to this.");
    DMLC_DECLARE_FIELD(cell_max).set_default({}).describe("And lowered to this.");
    DMLC_DECLARE_FIELD(float_weight)
        .set_default(false)
        .describe("In a quantized layer, the matrix for the data is float and has no range.");
  }
};

/// The words of a list between blanks.
Names Words(const std::string& text);

/// The place of the input with this name, if the node takes it.
std::optional<int> FindInput(const Node& node, const std::string& name);

/// The real size of a step in each row of an int8 matrix.
std::vector<float> RowScales(const Quantized& matrix);

/// What the attributes say of one direction.
kernel::Cell CellOf(const RecurrentParam& param, int64_t direction);

}  // namespace requant

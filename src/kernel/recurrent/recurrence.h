#pragma once

// One direction of an LSTM, a GRU or a plain recurrent layer. Gates are in ONNX's order: input,
// output, forget and cell in an LSTM; update, reset and candidate in a GRU.

#include <cmath>
#include <optional>

#include "kernel/elementwise/function.h"
#include "kernel/matmul/weight_product.h"

namespace requant::kernel {

/// Each is its number of gates.
enum class CellKind { kPlain = 1, kGru = 3, kLstm = 4 };

struct Cell {
  CellKind kind = CellKind::kPlain;
  bool runs_backwards = false;
  /// For the gates, for the candidate, and for an LSTM's cell on its way out.
  std::vector<Function> activations;
  bool forgets_as_it_adds = false;    ///< An LSTM's forget gate is 1 less its input gate.
  bool resets_after_product = false;  ///< A GRU's reset gate scales the product, and not the state.
  float cell_min = -INFINITY;
  float cell_max = INFINITY;
};

/// The first axis of each counts directions. The last three may have no data.
struct RecurrentWeights {
  WeightRows input;       ///< (directions, gates * units, inputs)
  WeightRows hidden;      ///< (directions, gates * units, state)
  WeightRows projection;  ///< (directions, state, units)
  Tensor bias;            ///< (directions, 2 * gates * units): the input's, then the state's.
  Tensor peephole;        ///< (directions, 3 * units)
};

/// The data of one run.
struct Sequences {
  int64_t steps = 0;
  int64_t batch = 0;
  const float* data = nullptr;       ///< (steps, batch, inputs)
  const int32_t* lengths = nullptr;  ///< If given, later steps put out zeros and change no state.
  float* state = nullptr;            ///< (directions, batch, state): the first, and then the last.
  float* cell = nullptr;             ///< (directions, batch, units), likewise.
  float* output = nullptr;           ///< (steps, batch, directions * state)
};

class Recurrence {
 public:
  Recurrence(Cell cell, const RecurrentWeights& weights, int64_t direction);

  std::string name() const { return hidden_.name(); }
  size_t ScratchBytes(int64_t steps, int64_t batch) const;
  /// Writes this direction's part of the states and of the output.
  void Run(const Sequences& sequences, std::byte* scratch) const;

 private:
  void MultiplyData(const float* data, int64_t rows, float* out, std::byte* scratch) const;
  /// Each takes one row's two products, and may overwrite the first.
  void PlainStep(float* gates, const float* from_state, float* next) const;
  void LstmStep(float* gates, const float* from_state, float* cell, float* next) const;
  void GruGates(float* gates, const float* from_state) const;
  void GruStep(float* gates, const float* product, const float* state, float* next) const;

  Cell cell_;
  int64_t direction_;
  int64_t directions_;
  int64_t width_;  ///< Of all gates together.
  int64_t units_;
  int64_t state_size_;
  WeightProduct input_;
  WeightProduct hidden_;
  std::optional<WeightProduct> after_reset_;
  std::optional<WeightProduct> projection_;
  std::vector<float> peephole_;
  /// Of a float matrix for the data in an int8 layer: the bias, and then each input's weights.
  std::vector<float> columns_;
};

}  // namespace requant::kernel

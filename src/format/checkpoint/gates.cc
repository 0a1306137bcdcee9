#include "format/checkpoint/gates.h"

#include <algorithm>

#include "format/file/text.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant::mxnet {
namespace {

/// The arrays between a stem such as "lstm_i2h" and an ending such as "_weight", in the order in
/// which MXNet packs them: those of an LSTM, of a GRU, or the one of a plain cell.
Names GateArrays(const std::string& stem, const std::string& ending, const ArraysByName& arrays) {
  for (Names names : {Names{"_i", "_f", "_c", "_o"}, Names{"_r", "_z", "_o"}, Names{""}}) {
    for (std::string& name : names) name = Format("{}{}{}", stem, name, ending);
    const auto is_stored = [&](const std::string& name) { return arrays.count(name) > 0; };
    if (std::all_of(names.begin(), names.end(), is_stored)) return names;
  }
  return {};
}

/// Those of a FusedRNNCell: the weights of every layer and direction, and then their biases.
Names FusedCellArrays(const std::string& prefix, const ArraysByName& arrays) {
  Names cells;
  const auto add_if_stored = [&](const std::string& cell) {
    const bool is_stored = !GateArrays(cell + "_i2h", "_weight", arrays).empty();
    if (is_stored) cells.push_back(cell);
    return is_stored;
  };
  for (int layer = 0; add_if_stored(Format("{}l{}", prefix, layer)); ++layer) {
    add_if_stored(Format("{}r{}", prefix, layer));
  }
  Names names;
  for (const char* ending : {"_weight", "_bias"}) {
    for (const std::string& cell : cells) {
      for (const char* side : {"_i2h", "_h2h"}) {
        const Names gates = GateArrays(cell + side, ending, arrays);
        if (gates.empty()) return {};
        names.insert(names.end(), gates.begin(), gates.end());
      }
    }
  }
  return names;
}

Names ArraysOfVariable(const std::string& variable, bool is_fused, const ArraysByName& arrays) {
  if (is_fused) return FusedCellArrays(WithoutEnd(variable, "parameters"), arrays);
  for (const char* ending : {"_weight", "_bias"}) {
    const std::string stem = WithoutEnd(variable, ending);
    if (stem != variable && (EndsWith(stem, "i2h") || EndsWith(stem, "h2h"))) {
      return GateArrays(stem, ending, arrays);
    }
  }
  return {};
}

}  // namespace

std::optional<Tensor> TakeGates(const std::string& variable, ArraysByName& arrays) {
  const bool is_fused = EndsWith(variable, "parameters");
  const Names names = ArraysOfVariable(variable, is_fused, arrays);
  if (names.empty()) return std::nullopt;
  Shape shape = arrays.at(names[0]).shape();
  std::vector<float> values;
  for (const std::string& name : names) {
    const Tensor gate = arrays.extract(name).mapped();
    if (!is_fused && (gate.shape() != shape || shape.rank() == 0)) {
      Fail("the gates '{}' {} and '{}' {} do not fit together. Save the checkpoint again", names[0],
           shape, name, gate.shape());
    }
    const std::vector<float> more = gate.ToVector<float>();
    values.insert(values.end(), more.begin(), more.end());
  }
  if (is_fused) return Tensor({static_cast<int64_t>(values.size())}, values);
  shape[0] *= static_cast<int64_t>(names.size());
  return Tensor(shape, values);
}

}  // namespace requant::mxnet

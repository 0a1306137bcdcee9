// From a recurrent layer's attributes to the functions of its cells.

#include <array>
#include <cctype>
#include <sstream>

#include "operator/recurrent/recurrent.h"

namespace requant {
namespace {

/// A kernel::Function's steps, with {0} for alpha and {1} for beta, and the defaults of those that
/// it takes.
struct Activation {
  const char* steps;
  std::vector<float> defaults = {};
};

const Activation& FindActivation(std::string name) {
  static const std::map<std::string, Activation> kActivations{
      {"affine", {"mul #1 {0};add #2 {1}", {1, 0}}},
      {"elu", {"elu #1 {0}", {1}}},
      {"hardsigmoid", {"hard_sigmoid #1 {0} {1}", {0.2F, 0.5F}}},
      {"leakyrelu", {"leaky #1 {0}", {0.01F}}},
      {"relu", {"relu #1"}},
      {"scaledtanh", {"mul #1 {1};tanh #2;mul #3 {0}", {1, 1}}},
      {"sigmoid", {"sigmoid #1"}},
      {"softplus", {"softrelu #1"}},
      {"softsign", {"softsign #1"}},
      {"tanh", {"tanh #1"}},
      {"thresholdedrelu", {"greater #1 {0};mul #1 #2", {1}}},
  };
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  const auto found = kActivations.find(name);
  if (found == kActivations.end()) Fail("there is no activation '{}'", name);
  return found->second;
}

Names UsualActivations(kernel::CellKind kind) {
  if (kind == kernel::CellKind::kLstm) return {"sigmoid", "tanh", "tanh"};
  return kind == kernel::CellKind::kGru ? Names{"sigmoid", "tanh"} : Names{"tanh"};
}

}  // namespace

Names Words(const std::string& text) {
  std::istringstream stream(text);
  Names words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

kernel::Cell CellOf(const RecurrentParam& param, int64_t direction) {
  kernel::Cell cell{param.kind(),
                    param.direction == RecurrentParam::kReverse || direction == 1,
                    {},
                    param.input_forget,
                    param.linear_before_reset,
                    param.cell_min.value_or(-INFINITY),
                    param.cell_max.value_or(INFINITY)};
  if (param.clip && !(*param.clip > 0)) Fail("clip is {}, but must be positive", *param.clip);
  Names names = UsualActivations(cell.kind);
  const size_t count = names.size();
  size_t first = 0;
  if (!param.activations.empty()) {
    names = Words(param.activations);
    first = direction * count;
    if (names.size() < count * param.directions()) {
      Fail("it names {} activations, but takes {} for each direction", names.size(), count);
    }
  }

  // Each list of constants has entries only for the functions that take such a constant.
  const std::array given{&param.activation_alpha, &param.activation_beta};
  std::array<size_t, 2> used{};
  for (size_t index = 0; index < first + count; ++index) {
    const Activation& activation = FindActivation(names[index]);
    std::array<float, 2> constants{};
    for (size_t i = 0; i < activation.defaults.size(); ++i) {
      constants[i] = used[i] < given[i]->size() ? (*given[i])[used[i]++] : activation.defaults[i];
    }
    if (index < first) continue;
    const bool is_clipped = param.clip && index - first < 2;
    const float bound = is_clipped ? *param.clip : INFINITY;
    cell.activations.push_back(kernel::Function::Parse(Format(
        "clip #0 {} {};{}", -bound, bound, Format(activation.steps, constants[0], constants[1]))));
  }
  return cell;
}

}  // namespace requant

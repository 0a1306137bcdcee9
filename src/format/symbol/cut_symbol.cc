// Where a symbol ends at inference. docs/mxnet.md states the rule for training graphs.

#include "format/symbol/cut_symbol.h"

#include <algorithm>
#include <array>
#include <set>

#include "format/file/text.h"
#include "format/output_names.h"
#include "graph/forward.h"
#include "requant/error.h"
#include "requant/plugin/op.h"

namespace requant::mxnet {
namespace {

/// Before this version, axis -1 of argmax and argmin meant all elements.
constexpr int64_t kHasNegativeAxes = 905;

/// A note for training: `__lr_mult__` today, `lr_mult` or `weight_lr_mult` in old files.
bool IsTrainingNote(const std::string& key) {
  if (StartsWith(key, "__") && EndsWith(key, "__")) return !StartsWith(key, "__requant");
  constexpr std::array kBareKeys = {"ctx_group", "lr_mult", "wd_mult", "force_mirroring",
                                    "mirror_stage"};
  return std::any_of(kBareKeys.begin(), kBareKeys.end(), [&](const std::string& bare) {
    return key == bare || EndsWith(key, "_" + bare);
  });
}

/// A choice of GPU kernel. NVIDIA's builds of MXNet write more of these than the stock one knows.
bool IsGpuHint(const std::string& key) {
  return StartsWith(key, "cudnn_") || StartsWith(key, "cublas_");
}

/// One flag for each node.
using Marks = std::vector<bool>;

/// The node without its inputs. Nothing for one that this version cannot read, which is an error
/// only if the cut leaves it in.
std::optional<Node> TryCall(const SymbolNode& node, int64_t version) {
  if (Op::Find(node.op) == nullptr) return std::nullopt;
  try {
    return Node::Call(node.op, node.name, InferenceAttrs(node, version));
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Returns them.
std::vector<Edge> DropTrainingInputs(SymbolNode& node, int64_t version) {
  // At inference, this operator of an MXNet plugin is a softmax.
  if (node.op == "WarpCTC") {
    node.op = "SoftmaxOutput";
    node.attrs = {{"preserve_shape", "True"}};
  }
  const Op* op = Op::Find(node.op);
  if (op == nullptr || op->training_input_names().empty()) return {};
  const std::optional<Node> call = TryCall(node, version);
  const size_t kept = call ? op->InputNames(*call).size() : node.inputs.size();
  const size_t extra = node.inputs.size() - std::min(kept, node.inputs.size());
  if (extra == 0 || extra > op->training_input_names().size()) return {};
  std::vector<Edge> dropped(node.inputs.end() - static_cast<std::ptrdiff_t>(extra),
                            node.inputs.end());
  node.inputs.resize(kept);
  return dropped;
}

/// Whether the node compares a prediction with labels.
bool ReadsLabels(const SymbolNode& node) {
  static const std::set<std::string> kOperators = {"CTCLoss",
                                                   "ctc_loss",
                                                   "_contrib_CTCLoss",
                                                   "_contrib_ctc_loss",
                                                   "_npx_ctc_loss",
                                                   "MultiBoxTarget",
                                                   "_contrib_MultiBoxTarget",
                                                   "_npx_multibox_target",
                                                   "softmax_cross_entropy"};
  return kOperators.count(node.op) != 0;
}

bool IsLoss(const SymbolNode& node) {
  return ReadsLabels(node) || node.op == "MakeLoss" || node.op == "make_loss";
}

bool HasWeights(const SymbolNode& node) {
  const Op* op = Op::Find(node.op);
  const Names inputs = op != nullptr ? op->Info().inputs : Names{};
  return std::any_of(inputs.begin(), inputs.end(), [](const std::string& name) {
    return name == "weight" || name == "gamma" || name == "parameters";
  });
}

/// Marks what the marked nodes are computed from.
Marks WithSources(const Symbol& symbol, Marks marks) {
  for (size_t id = marks.size(); id-- > 0;) {
    if (!marks[id]) continue;
    for (const Edge input : symbol.nodes[id].inputs) marks[input.node] = true;
  }
  return marks;
}

Marks NeededBy(const Symbol& symbol, const std::vector<Edge>& heads) {
  Marks marks(symbol.nodes.size());
  for (const Edge head : heads) marks[head.node] = true;
  return WithSources(symbol, std::move(marks));
}

bool AnyInput(const SymbolNode& node, const Marks& marks) {
  return std::any_of(node.inputs.begin(), node.inputs.end(),
                     [&](Edge input) { return marks[input.node]; });
}

/// Marks what is computed from the marked nodes.
Marks WithResults(const Symbol& symbol, Marks marks) {
  for (size_t id = 0; id < marks.size(); ++id) {
    marks[id] = marks[id] || AnyInput(symbol.nodes[id], marks);
  }
  return marks;
}

template <class Test>
Marks NodesThat(const Symbol& symbol, const Test& test) {
  Marks marks;
  for (const SymbolNode& node : symbol.nodes) marks.push_back(test(node));
  return marks;
}

bool Calls(const SymbolNode& node, std::initializer_list<const char*> names) {
  const Op* op = Op::Find(node.op);
  return op != nullptr && std::find(names.begin(), names.end(), op->name) != names.end();
}

bool IsNamedLabel(const SymbolNode& node) {
  return node.is_variable() && EndsWith(node.name, "label");
}

/// The nodes that hold a prediction against one of the `free` variables, and all that follow them.
/// MakeLoss alone does not say so, since it also ends graphs that just mask or shift a result.
Marks FindComparisons(const Symbol& symbol, const Marks& free, Marks found) {
  const Marks reads_free = WithResults(symbol, free);
  const Marks differences =
      WithResults(symbol, NodesThat(symbol, [&](const SymbolNode& node) {
                    return Calls(node, {"elemwise_sub", "broadcast_sub", "_npi_subtract"}) &&
                           AnyInput(node, reads_free);
                  }));
  // A cross entropy multiplies with a logarithm, and a hinge with the label.
  const Marks factors =
      WithResults(symbol, NodesThat(symbol, [](const SymbolNode& node) {
                    return Calls(node, {"log", "log_softmax"}) || IsNamedLabel(node);
                  }));
  for (size_t id = 0; id < found.size(); ++id) {
    const SymbolNode& node = symbol.nodes[id];
    const bool measures =
        differences[id] && Calls(node, {"square", "abs", "smooth_l1", "norm", "_power_scalar"});
    const bool multiplies = Calls(node, {"elemwise_mul", "broadcast_mul", "_npi_multiply"});
    const bool squares = multiplies && differences[id] && node.inputs.front() == node.inputs.back();
    const bool is_unknown = !node.is_variable() && Op::Find(node.op) == nullptr;
    const bool compares =
        measures || squares || (multiplies && factors[id]) || is_unknown || Calls(node, {"pick"});
    if (ReadsLabels(node) || (compares && reads_free[id])) found[id] = true;
  }
  return WithResults(symbol, std::move(found));
}

/// The labels, and all that is computed from them. `stated` are what operators took as labels.
Marks FindTrainingNodes(const Symbol& symbol, const std::vector<Edge>& stated) {
  const Marks layers = NodesThat(symbol, HasWeights);
  const Marks follows_layer = WithResults(symbol, layers);
  // What SoftmaxOutput and its like read is a prediction, whatever goes into it.
  const Marks predicts = WithSources(
      symbol, NodesThat(symbol, [](const SymbolNode& node) {
        const Op* op = Op::Find(node.op);
        return HasWeights(node) || (op != nullptr && !op->training_input_names().empty());
      }));
  Marks free;
  Marks is_stated = NeededBy(symbol, stated);
  for (size_t id = 0; id < layers.size(); ++id) {
    const SymbolNode& node = symbol.nodes[id];
    const bool is_learned = node.attrs.count("__lr_mult__") + node.attrs.count("__init__") != 0;
    free.push_back(node.is_variable() && !predicts[id] && !is_learned);
    is_stated[id] = is_stated[id] && free[id];
  }
  const Marks compares = FindComparisons(symbol, free, is_stated);
  std::vector<Edge> plain_heads;
  std::vector<Edge> predicting_heads;
  for (const Edge head : symbol.heads) {
    if (IsLoss(symbol.nodes[head.node]) && compares[head.node]) continue;
    plain_heads.push_back(head);
    if (follows_layer[head.node] && !compares[head.node]) predicting_heads.push_back(head);
  }
  const Marks feeds_plain_head = NeededBy(symbol, plain_heads);
  const Marks feeds_prediction = NeededBy(symbol, predicting_heads);

  Marks training(layers.size());
  for (size_t id = 0; id < training.size(); ++id) {
    const SymbolNode& node = symbol.nodes[id];
    const bool is_label = !feeds_plain_head[id] || (IsNamedLabel(node) && !feeds_prediction[id]);
    training[id] = ReadsLabels(node) || (free[id] && is_label);
  }
  return WithResults(symbol, std::move(training));
}

/// The heads that need no label. Then each tensor that a loss compares with labels, if it comes
/// from a layer that nothing before it shows.
std::vector<Edge> FindPredictions(const Symbol& symbol, const std::vector<Edge>& labels) {
  const Marks training = FindTrainingNodes(symbol, labels);
  const Marks needed = NeededBy(symbol, symbol.heads);
  std::vector<Edge> heads;
  std::copy_if(symbol.heads.begin(), symbol.heads.end(), std::back_inserter(heads),
               [&](Edge head) { return !training[head.node]; });
  // Any layer among the nodes that were seen is shown by a head.
  Marks seen = NeededBy(symbol, heads);
  const auto shows_new_layer = [&](Edge tensor) {
    bool is_new = false;
    for (std::vector<Edge> open{tensor}; !open.empty();) {
      const int id = open.back().node;
      open.pop_back();
      if (seen[id]) continue;
      seen[id] = true;
      const SymbolNode& node = symbol.nodes[id];
      is_new = is_new || HasWeights(node);
      open.insert(open.end(), node.inputs.begin(), node.inputs.end());
    }
    return is_new;
  };
  std::set<Edge> compared;
  for (size_t id = 0; id < training.size(); ++id) {
    if (!training[id] || !needed[id]) continue;
    for (const Edge input : symbol.nodes[id].inputs) {
      if (!training[input.node]) compared.insert(input);
    }
  }
  // From the last on, so that a prediction goes before the features that it is computed from.
  const auto kept = static_cast<std::ptrdiff_t>(heads.size());
  for (auto tensor = compared.rbegin(); tensor != compared.rend(); ++tensor) {
    if (shows_new_layer(*tensor)) heads.insert(heads.begin() + kept, *tensor);
  }
  return heads.empty() ? symbol.heads : heads;
}

NodeNames NamesOfNode(const SymbolNode& node, int64_t version) {
  if (node.is_variable()) return {node.name, {node.name}};
  const std::optional<Node> call = TryCall(node, version);
  Names tensors = call ? call->op->OutputNames(*call) : Names{"output"};
  if (call) tensors.resize(DataOutputCount(*call));
  for (std::string& tensor : tensors) tensor.insert(0, node.name + "_");
  return {node.name, tensors};
}

/// MXNet's predictor adds "_output" to each name. Others, such as those of ONNX outputs, stay.
Names AsTensorNames(Names wanted, const std::vector<NodeNames>& nodes,
                    const std::vector<Output>& own) {
  std::set<std::string> tensors;
  for (const NodeNames& node : nodes) tensors.insert(node.tensors.begin(), node.tensors.end());
  for (const Output& output : own) {
    tensors.insert(output.name);
    if (!EndsWith(output.name, "_output")) tensors.erase(output.name + "_output");
  }
  for (std::string& name : wanted) {
    if (tensors.count(name + "_output") != 0) name += "_output";
  }
  return wanted;
}

bool CanComputeHeads(const Symbol& symbol) {
  const Marks unknown =
      WithResults(symbol, NodesThat(symbol, [&](const SymbolNode& node) {
                    return !node.is_variable() && !TryCall(node, symbol.mxnet_version);
                  }));
  return std::none_of(symbol.heads.begin(), symbol.heads.end(),
                      [&](Edge head) { return unknown[head.node]; });
}

void CutAt(Symbol& symbol, const Ends& ends) {
  std::vector<NodeNames> names;
  names.reserve(symbol.nodes.size());
  for (const SymbolNode& node : symbol.nodes) {
    names.push_back(NamesOfNode(node, symbol.mxnet_version));
  }
  std::vector<Output> own;
  for (size_t index = 0; symbol.stamp && index < symbol.heads.size(); ++index) {
    own.push_back({symbol.stamp->output_names[index], symbol.heads[index]});
  }
  const Names wanted =
      ends.as_in_predictor ? AsTensorNames(ends.outputs, names, own) : ends.outputs;
  symbol.heads.clear();
  if (symbol.stamp) symbol.stamp->output_names.clear();
  for (auto& [name, edge, shape, axis_names] : FindOutputs(wanted, names, own)) {
    // Codes mean nothing without their range.
    const std::optional<Node> call = TryCall(symbol.nodes[edge.node], symbol.mxnet_version);
    if (const int range = call ? DataOutputCount(*call) : 0; call && range < call->num_outputs) {
      SymbolNode real;
      real.op = "_contrib_dequantize";
      real.name = call->name + "_dequantize";
      real.inputs = {edge, {edge.node, range}, {edge.node, range + 1}};
      edge = {static_cast<int>(symbol.nodes.size()), 0};
      symbol.nodes.push_back(std::move(real));
    }
    symbol.heads.push_back(edge);
    if (symbol.stamp) symbol.stamp->output_names.push_back(name);
  }
}

}  // namespace

Attrs InferenceAttrs(const SymbolNode& node, int64_t version) {
  Attrs attrs;
  for (const auto& [key, value] : node.attrs) {
    const bool means_all = version < kHasNegativeAxes && key == "axis" && value == "-1" &&
                           (node.op == "argmax" || node.op == "argmin");
    if (!means_all && !IsTrainingNote(key) && !IsGpuHint(key)) attrs[key] = value;
  }
  return attrs;
}

void CutSymbol(Symbol& symbol, const Ends& ends) {
  std::vector<Edge> labels;
  for (SymbolNode& node : symbol.nodes) {
    for (const Edge label : DropTrainingInputs(node, symbol.mxnet_version)) labels.push_back(label);
  }
  if (!ends.outputs.empty()) return CutAt(symbol, ends);
  const bool trains =
      !labels.empty() || std::any_of(symbol.nodes.begin(), symbol.nodes.end(), IsLoss);
  if (trains && !symbol.stamp && !(ends.as_in_predictor && CanComputeHeads(symbol))) {
    symbol.heads = FindPredictions(symbol, labels);
  }
}

}  // namespace requant::mxnet

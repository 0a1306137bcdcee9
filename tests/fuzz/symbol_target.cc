// MXNet's symbol files, with parameters made to fit.

#include <sstream>

#include "format/checkpoint/checkpoint.h"
#include "format/file/text.h"
#include "fuzz/json_mutator.h"
#include "fuzz/target.h"
#include "graph/inference/inference.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"
#include "support/file_bytes.h"

namespace requant::fuzz {
namespace {

using Json = nlohmann::json;

// ---- Reading ----

/// A name such as "w=1,2" gives the values, which repeat.
Tensor ValuesOf(const std::string& name, const Shape& shape) {
  std::vector<float> cycle;
  if (!ParseField(name.substr(name.find('=') + 1), cycle) || cycle.empty()) cycle = {1, 2, 0};
  std::vector<float> values(shape.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = cycle[i % cycle.size()];
  return {shape, values};
}

void Read(const std::string& bytes) {
  constexpr int64_t kLargest = 1 << 12;
  LoadOptions options;
  options.allow_missing_params = true;
  const Model bare = Load(Store("x-symbol.json", bytes), options);
  const auto shapes = InferShapes(bare.graph());
  test::NamedBytes records;
  for (int id = 0; id < bare.graph().size(); ++id) {
    const Node& node = bare.graph().nodes[id];
    const std::optional<Shape>& shape = shapes[{id, 0}];
    if (!node.is_parameter || !shape || shape->size() > kLargest) continue;
    const Tensor value = ValuesOf(node.name, *shape).As(node.dtype.value_or(DType::kFloat32));
    // A fused layer's codes are named after its float weights, which are what the file holds.
    const std::string name = WithoutEnd(node.name, "_quantize");
    const Tensor stored = name == node.name ? value : value.As(DType::kFloat32);
    records.emplace_back(
        name, test::MxRecord({shape->begin(), shape->end()}, static_cast<int>(stored.dtype()),
                             {static_cast<char*>(stored.raw()), stored.bytes()}));
  }
  if (records.empty()) return Exercise(bare);
  const std::string params = test::MxParams(records);
  std::string text = bytes;
  constexpr std::string_view kChecksum = "\"params_crc32\":";
  if (const size_t at = text.find(std::string(kChecksum) + "0"); at != std::string::npos) {
    text.replace(at + kChecksum.size(), 1, std::to_string(test::Crc32(params)));
  }
  Exercise(Model(mxnet::ParseCheckpoint({text, params}, {})));
}

// ---- Mutating ----

/// A wild value may lie at any edge. The others are meant to pass.
class Speller {
 public:
  Speller(Dice& dice, bool is_wild) : dice_(dice), is_wild_(is_wild) {}

  std::string Integer() { return std::to_string(is_wild_ ? dice_.Integer() : dice_.Small()); }
  std::string Real() { return is_wild_ ? FieldText(dice_.Real()) : Integer(); }

  std::string Tuple(int count, bool of_reals = false) {
    std::string text = "(";
    for (int i = 0; i < count; ++i) {
      Speller item(dice_, is_wild_ && dice_.OneIn(2));
      text += (of_reals ? item.Real() : item.Integer()) + ",";
    }
    return text + ")";
  }

  std::string Value(const OperatorAttribute& attribute) {
    static const Names kTexts = {"add #0 3;clip #1 0 6;mul #0 #2",
                                 "hard_swish #0",
                                 "ij,jk->ik",
                                 "...i,...i",
                                 "ii->i",
                                 "Sigmoid Tanh Tanh",
                                 "bias state",
                                 "float32",
                                 "int64",
                                 "NCHW",
                                 "None"};
    const std::string type = attribute.type.substr(0, attribute.type.find("optional"));
    const auto has = [&](const char* word) { return type.find(word) != std::string::npos; };
    if (has("{")) return Choice(type);
    if (has("tuple")) return Tuple(dice_.OneIn(2) ? 2 : dice_.Below(5), has("float"));
    if (has("boolean")) return dice_.OneIn(2) ? "True" : "False";
    if (has("float") || has("double")) return Real();
    return has("string") ? dice_.Pick(kTexts) : Integer();
  }

 private:
  /// From a list such as {'avg', 'max'}.
  std::string Choice(const std::string& list) {
    Names pieces;
    std::istringstream stream(list);
    for (std::string piece; std::getline(stream, piece, '\'');) pieces.push_back(piece);
    return pieces[2 * dice_.Below(pieces.size() / 2) + 1];
  }

  Dice& dice_;
  bool is_wild_;
};

const std::vector<OperatorInfo>& Operators() {
  static const std::vector<OperatorInfo> operators = ListOperators();
  return operators;
}

void MakeConstant(Json& variable, Dice& dice) {
  variable["attrs"]["__lr_mult__"] = variable["attrs"]["__wd_mult__"] = "1";
  variable["name"] =
      Format("v{}={}", dice.Below(1000), Speller(dice, true).Tuple(dice.Small(), true));
}

/// Types that the node accepts, if a few tries find some.
DTypes TypesFor(const Node& node, const Names& inputs, Dice& dice) {
  static const DTypes kTypes = {DType::kFloat32, DType::kInt64, DType::kInt8,
                                DType::kUint8,   DType::kInt32, DType::kBool};
  DTypes types(inputs.size(), DType::kFloat32);
  for (int attempt = 0; attempt < 20; ++attempt) {
    try {
      if (const auto* infer = AttrOf<FInferType>(node)) (*infer)(node, types);
      break;
    } catch (const Error&) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        const bool is_range = StartsWith(inputs[i], "min") || StartsWith(inputs[i], "max") ||
                              EndsWith(inputs[i], "_min") || EndsWith(inputs[i], "_max");
        types[i] = is_range ? DType::kFloat32 : kTypes[dice.Below(dice.OneIn(4) ? 6 : 3)];
      }
    }
  }
  return types;
}

/// Appends a call of the operator with new variables, and makes it the output.
void AddCall(Json& symbol, const OperatorInfo& op, Dice& dice) {
  Speller speller(dice, false);
  Attrs attrs;
  for (const OperatorAttribute& attribute : op.attributes) {
    if (attribute.type.find("required") != std::string::npos || dice.OneIn(5)) {
      attrs[attribute.name] = speller.Value(attribute);
    }
  }
  const Node node = Node::Call(op.name, "call", attrs);
  const Names names = node.op->InputNames(node);
  const DTypes types = TypesFor(node, names, dice);
  const std::string usual_shape = speller.Tuple(dice.OneIn(2) ? 4 : dice.Small());
  Json& nodes = symbol["nodes"];
  Json inputs = Json::array();
  if (!nodes.empty() && !names.empty()) inputs.push_back({nodes.size() - 1, 0});
  for (size_t i = inputs.size(); i < names.size(); ++i) {
    Json variable{{"op", "null"}, {"inputs", Json::array()}};
    variable["name"] = Format("v{}{}", nodes.size(), StartsWith(names[i], "min") ? "=-1" : "");
    variable["attrs"]["__dtype__"] = ToString(types[i]);
    if (i == 0 || !mxnet::IsWeightSlot(names[i])) {
      const bool is_range = StartsWith(names[i], "min") || StartsWith(names[i], "max");
      variable["attrs"]["__shape__"] = is_range        ? "(1,)"
                                       : dice.OneIn(4) ? speller.Tuple(dice.Small())
                                                       : usual_shape;
    }
    if (types[i] == DType::kInt64) MakeConstant(variable, dice);
    inputs.push_back({nodes.size(), 0});
    nodes.push_back(variable);
  }
  symbol["heads"] = {{nodes.size(), 0}};
  nodes.push_back({{"op", op.name}, {"name", "call"}, {"attrs", attrs}, {"inputs", inputs}});
}

void MutateNode(Json& node, Dice& dice) {
  Speller speller(dice, true);
  if (node.contains("subgraphs") && dice.OneIn(2)) {
    Json& inner = node.at("subgraphs").at(0).at("nodes");
    if (!inner.empty()) MutateNode(dice.Pick(inner), dice);
  } else if (const Op* op = Op::Find(node.at("op"))) {
    const std::vector<OperatorAttribute> attributes = op->Info().attributes;
    if (attributes.empty()) return;
    const OperatorAttribute& attribute = dice.Pick(attributes);
    node["attrs"][attribute.name] = speller.Value(attribute);
  } else if (dice.OneIn(3)) {
    MakeConstant(node, dice);
  } else if (dice.OneIn(5)) {
    node["attrs"]["__dtype__"] = std::to_string(dice.Below(13));
  } else if (Shape shape; ParseField(node["attrs"].value("__shape__", ""), shape)) {
    if (shape.rank() > 0) shape[dice.Below(shape.rank())] = dice.Integer();
    node["attrs"]["__shape__"] = dice.OneIn(4) ? speller.Tuple(dice.Below(9)) : FieldText(shape);
  }
}

std::optional<std::string> Mutate(const std::string& bytes, Dice& dice) try {
  Json symbol = Json::parse(bytes);
  Json& nodes = symbol.at("nodes");
  if (nodes.empty() || dice.OneIn(8)) {
    MutateJson(symbol, dice);
  } else if (dice.OneIn(8)) {
    if (dice.OneIn(2)) nodes.clear();
    AddCall(symbol, dice.Pick(Operators()), dice);
  } else {
    MutateNode(dice.OneIn(3) ? nodes.back() : dice.Pick(nodes), dice);
  }
  return symbol.dump();
} catch (const Json::exception&) {
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

// ---- Seeds ----

constexpr const char* kLoop = R"-({"nodes": [
  {"op": "null", "name": "x", "inputs": [], "attrs": {"__shape__": "(3, 2)"}},
  {"op": "_zeros", "name": "s", "inputs": [], "attrs": {"shape": "(0,)"}},
  {"op": "_foreach", "name": "loop", "inputs": [[0, 0], [1, 0]],
   "attrs": {"in_data_locs": "[0]", "in_state_locs": "[1]", "remain_locs": "[]"},
   "subgraphs": [{"nodes": [{"op": "null", "name": "a", "inputs": []},
                            {"op": "null", "name": "b", "inputs": []},
                            {"op": "elemwise_add", "name": "sum", "inputs": [[0, 0], [1, 0]]}],
                  "heads": [[2, 0], [2, 0]]}]}],
  "heads": [[2, 0], [2, 1]], "attrs": {"mxnet_version": ["int", 10901]}})-";

constexpr const char* kFused = R"-({"nodes": [
  {"op": "null", "name": "x", "inputs": [], "attrs": {"__shape__": "(1, 2, 3, 3)"}},
  {"op": "_contrib_quantize_v2", "name": "q", "inputs": [[0, 0]],
   "attrs": {"min_calib_range": "-1", "max_calib_range": "2", "out_type": "auto"}},
  {"op": "null", "name": "w", "inputs": [], "attrs": {"__shape__": "(2, 2, 1, 1)"}},
  {"op": "_sg_mkldnn_conv", "name": "conv", "inputs": [[1, 0], [2, 0], [1, 1], [1, 2]],
   "attrs": {"quantized": "true", "min_calib_range": "0", "max_calib_range": "6"},
   "subgraphs": [{"nodes": [{"op": "null", "name": "a", "inputs": []},
                            {"op": "null", "name": "b", "inputs": []},
                            {"op": "Convolution", "name": "c", "inputs": [[0, 0], [1, 0]],
                             "attrs": {"kernel": "(1, 1)", "num_filter": "2", "no_bias": "True"}},
                            {"op": "relu", "name": "r", "inputs": [[2, 0]]}],
                  "heads": [[3, 0]]}]},
  {"op": "_contrib_dequantize", "name": "y", "inputs": [[3, 0], [3, 1], [3, 2]]}],
  "heads": [[4, 0]], "attrs": {"mxnet_version": ["int", 10600]}})-";

constexpr const char* kOldTrainingGraph = R"-({"nodes": [
  {"op": "null", "name": "x", "inputs": [], "attr": {"__shape__": "(2, 3)"}},
  {"op": "BatchNorm", "name": "norm", "inputs": [[0, 0]], "param": {"lr_mult": "1"}},
  {"op": "null", "name": "label", "inputs": []},
  {"op": "SoftmaxOutput", "name": "p", "inputs": [[1, 0], [2, 0]]},
  {"op": "elemwise_sub", "name": "miss", "inputs": [[1, 0], [2, 0]]},
  {"op": "MakeLoss", "name": "loss", "inputs": [[4, 0]]}],
  "heads": [[5, 0], [3, 0]]})-";

constexpr const char* kStamped = R"-({"nodes": [
  {"op": "null", "name": "x", "inputs": [],
   "attrs": {"__shape__": "(0, 3)", "__requant_input__": "True"}},
  {"op": "null", "name": "w", "inputs": [], "attrs": {"__shape__": "(3,)"}},
  {"op": "broadcast_mul", "name": "y", "inputs": [[0, 0], [1, 0]]}],
  "heads": [[2, 0]], "attrs": {"mxnet_version": ["int", 10901]},
  "requant": {"format_version": 1, "outputs": ["y"], "params_crc32": 0}})-";

/// A model of one call: the first of a few tries whose shapes fit, or else the last.
std::string SeedFor(const OperatorInfo& op, Dice& dice) {
  LoadOptions options;
  options.allow_missing_params = true;
  std::string text;
  for (int attempt = 0; attempt < 6; ++attempt) {
    try {
      Json symbol{{"nodes", Json::array()},
                  {"attrs", {{"mxnet_version", {"int", 10901}}, {"is_np_shape", {"int", 1}}}}};
      AddCall(symbol, op, dice);
      text = symbol.dump();
      if (Load(Store("x-symbol.json", text), options).outputs()[0].shape) break;
    } catch (const Error&) {
      continue;
    }
  }
  return text;
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const char* text : {kLoop, kFused, kOldTrainingGraph, kStamped}) {
    seeds.push_back(Json::parse(text).dump());
  }
  Dice dice(1);
  for (const OperatorInfo& op : Operators()) seeds.push_back(SeedFor(op, dice));
  return seeds;
}

const Registration kSymbol({"symbol", Read, Seeds, Mutate});

}  // namespace
}  // namespace requant::fuzz

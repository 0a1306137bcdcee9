#include "requant/model.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"
#include "support/errors.h"
#include "support/file_bytes.h"
#include "support/temp_folder.h"

namespace requant::test {
namespace {

using testing::ElementsAre;
using testing::Not;

std::string Call(const std::string& op, const std::string& name, const std::string& inputs,
                 const std::string& attrs = "", const std::string& attrs_key = "attrs") {
  return Format(R"({{"op": "{}", "name": "{}", "inputs": [{}], "{}": {{{}}}}})", op, name, inputs,
                attrs_key, attrs);
}

std::string Variable(const std::string& name, const std::string& attrs = "") {
  return Call("null", name, "", attrs);
}

constexpr const char* kRecent = R"(, "attrs": {"mxnet_version": ["int", 10901]})";

/// The last node is the output.
std::string SymbolOf(const Names& nodes, const std::string& rest = kRecent) {
  std::string list;
  for (const std::string& node : nodes) list += (list.empty() ? "" : ",") + node;
  return Format(R"({{"nodes": [{}], "heads": [[{}, 0]]{}}})", list, nodes.size() - 1, rest);
}

/// Two features in, one out.
std::string Dense(const std::string& data_attrs = "", const std::string& weight_attrs = "") {
  return SymbolOf({Variable("data", data_attrs), Variable("w", weight_attrs),
                   Call("FullyConnected", "fc", "[0,0,0], [1,0,0]",
                        R"("num_hidden": "1", "no_bias": "True")")});
}

Names InputNames(const Model& model) {
  Names names;
  for (const TensorInfo& input : model.inputs()) names.push_back(input.name);
  return names;
}

class LoadTest : public testing::Test {
 protected:
  Model Open(const std::string& text) { return Load(folder.Write("x-symbol.json", text), options); }
  std::string ErrorFor(const std::string& text) {
    return ErrorOf([&] { Open(text); });
  }
  void Store(const NamedBytes& records) { folder.Write("x-0000.params", MxParams(records)); }

  const TempFolder folder;
  const std::string weight = MxRecord({1, 2}, 0, Bytes<float>({3, 4}));
  LoadOptions options;
};

TEST_F(LoadTest, BindsArraysUnderAnyPrefix) {
  for (const char* name : {"arg:w", "aux:w", "w"}) {
    Store({{"unused", weight}, {name, weight}});
    const Model model = Open("\xEF\xBB\xBF" + Dense());
    EXPECT_THAT(InputNames(model), ElementsAre("data"));
    EXPECT_THAT(model.graph().nodes[1].value.ToVector<float>(), ElementsAre(3, 4));
    EXPECT_EQ(model.outputs()[0].name, "fc_output");
  }
}

TEST_F(LoadTest, MakesWeightsFloat32WhateverIsDeclared) {
  for (const std::string& record :
       {MxRecord({1, 2}, 1, Bytes<double>({3, -4})), MxRecord({1, 2}, 5, "\3\xFC"),
        MxRecord({1, 2}, 2, Bytes<uint16_t>({0x4200, 0xC400})),
        MxRecord({1, 2}, 12, Bytes<uint16_t>({0x4040, 0xC080}))}) {
    Store({{"w", record}});
    const Node w = Open(Dense("", R"-("__dtype__": "5", "__shape__": "(7, 0)")-")).graph().nodes[1];
    EXPECT_EQ(w.dtype, DType::kFloat32);
    EXPECT_EQ(w.shape, (Shape{1, 2}));
    EXPECT_THAT(w.value.ToVector<float>(), ElementsAre(3, -4));
  }
}

TEST_F(LoadTest, MergesOldAttributeSpellingsAndDropsTrainingNotes) {
  const Model model = Open(
      SymbolOf({Variable("data", R"("lr_mult": "0.2")"),
                R"({"op": "Activation", "name": "a", "inputs": [[0, 0]], "backward_source_id": -1,
           "param": {"act_type": "tanh"}, "attr": {"act_type": "relu", "ctx_group": "g",
           "weight_lr_mult": "2", "cublas_off": "0", "__wd_mult__": "0"}})"},
               ""));
  EXPECT_EQ(model.graph().nodes[1].attrs, (Attrs{{"act_type", "relu"}}));
}

TEST_F(LoadTest, AddsAuxiliaryStatesOnlyToOldFiles) {
  options.allow_missing_params = true;
  const Names nodes = {Variable("data"), Variable("g"), Variable("b"),
                       Call("BatchNorm", "bn", "[0,0], [1,0], [2,0]", "", "param")};
  const Graph graph = Open(SymbolOf(nodes, "")).graph();
  EXPECT_EQ(graph.producer(graph.nodes.back().inputs.at(3)).name, "bn_moving_mean");
  EXPECT_EQ(graph.producer(graph.nodes.back().inputs.at(4)).name, "bn_moving_var");
  EXPECT_THAT(ErrorFor(SymbolOf(nodes)), Mentions("x-symbol.json", "'bn'", "3 inputs"));
}

TEST_F(LoadTest, CutsLabelsAndWhatOnlyTheyNeed) {
  const Model model =
      Open(SymbolOf({Variable("stray"), Variable("data"), Variable("label"),
                     Call("NoSuchOp", "smooth", "[2,0]"), Call("Softmax", "p", "[1,0], [3,0]")}));
  EXPECT_THAT(InputNames(model), ElementsAre("data"));
  EXPECT_EQ(model.graph().size(), 2);
}

TEST_F(LoadTest, VariablesOfOneNameAreOne) {
  const Model model =
      Open(SymbolOf({Variable("x"), Variable("x"), Call("_Plus", "sum", "[0,0], [1,0]")}));
  EXPECT_THAT(model.graph().nodes.at(1).inputs, ElementsAre(Edge{0, 0}, Edge{0, 0}));
}

TEST_F(LoadTest, ListsAllUnknownOperatorsAtOnce) {
  Names nodes = {Variable("data"), Call("Unreached", "u", "[0,0]"), Call("Odd0", "n", "[0,0]")};
  for (int i = 1; i < 12; ++i) {
    nodes.push_back(Call(Format("Odd{}", i), "n", Format("[{},0]", i + 1)));
  }
  const std::string error = ErrorFor(SymbolOf(nodes));
  EXPECT_THAT(error, Mentions("x-symbol.json", "ListOperators()", "LoadPlugin()"));
  for (int i = 0; i < 12; ++i) EXPECT_THAT(error, Mentions(Format("'Odd{}'", i)));
  EXPECT_THAT(error, Not(Mentions("Unreached")));
}

TEST_F(LoadTest, ReadsDeclaredShapesByTheFilesRules) {
  const std::string data = Variable("data", R"-("__shape__": "(0, -1, 3L)", "__dtype__": "3")-");
  const TensorInfo classic = Open(SymbolOf({data})).inputs()[0];
  EXPECT_EQ(classic.shape, (Shape{Shape::kOpen, Shape::kOpen, 3}));
  EXPECT_EQ(classic.dtype, DType::kUint8);
  EXPECT_EQ(Open(SymbolOf({data}, R"(, "attrs": {"is_np_shape": ["int", 1]})")).inputs()[0].shape,
            (Shape{0, Shape::kOpen, 3}));
}

TEST_F(LoadTest, ChecksRequestedShapes) {
  Store({{"w", weight}});
  options.shapes = {{"data", {5, 2}}};
  EXPECT_EQ(Open(Dense(R"-("__shape__": "(1, 9)")-")).outputs()[0].shape, (Shape{5, 1}));
  options.shapes = {{"data", {5, 3}}};
  EXPECT_THAT(ErrorFor(Dense()), Mentions("x-0000.params", "data=[5,3]", "'fc'"));
  options.shapes = {{"image", {5, 2}}};
  EXPECT_THAT(ErrorFor(Dense()), Mentions("'image'", "inputs are 'data'"));
}

TEST_F(LoadTest, BlamesParametersThatDoNotFitADeclaredShape) {
  Store({{"w", weight}});
  EXPECT_THAT(ErrorFor(Dense(R"-("__shape__": "(0, 9)")-")), Mentions("x-0000.params", "[1,9]"));
}

TEST_F(LoadTest, DropsADeclaredShapeThatNoParametersWouldFit) {
  const Model model = Open(SymbolOf({Variable("data", R"-("__shape__": "(1, 5)")-"),
                                     Call("Reshape", "r", "[0,0]", R"-("shape": "(2, 3)")-")}));
  EXPECT_EQ(model.inputs()[0].shape, std::nullopt);
}

TEST_F(LoadTest, ExplainsMissingWeights) {
  EXPECT_THAT(ErrorFor(Dense()),
              Mentions("'w'", "missing", "x-0000.params", "LoadOptions::params"));
  folder.Write("a.params", MxParams({{"other", weight}}));
  EXPECT_THAT(ErrorFor(Dense()), Mentions("a.params", "no array for 'w'", "LoadOptions::params"));
  folder.Write("b.params", MxParams({{"w", weight}}));
  EXPECT_THAT(ErrorFor(Dense()),
              Mentions("a.params", "b.params", "Choose one with LoadOptions::params"));
  options.params = folder / "b.params";
  EXPECT_TRUE(Open(Dense()).graph().nodes[1].is_constant());
}

TEST_F(LoadTest, AWeightWithoutArrayIsAnInputOrEmptyOnRequest) {
  options.allow_missing_params = true;
  const Node w = Open(Dense()).graph().nodes[1];
  EXPECT_TRUE(w.is_parameter && !w.is_constant());
  options = {"", {{"w", {1, 2}}}, false};
  EXPECT_THAT(InputNames(Open(Dense())), ElementsAre("data", "w"));
}

TEST_F(LoadTest, RefusesMalformedSymbols) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "empty"},
      {Dense().substr(0, 50), "cut off"},
      {"[1, 2]", "no list 'nodes'"},
      {std::string(1000000, '['), "nests"},
      {std::string("\xFF\xFE{\0}\0", 6), "UTF-16"},
      {R"({"nodes": [7], "heads": []})", "node 0"},
      {R"({"nodes": [], "heads": [[0, 0]]})", "missing"},
      {R"({"requant": {"format_version": 2}})", "format version 2"},
      {SymbolOf({Call("Flatten", "a", "[1,0]"), Call("Flatten", "b", "[0,0]")}), "cycle"},
      {SymbolOf({Variable("x"), Call("Flatten", "f", "[-1,0]")}), "not [node, output"},
      {SymbolOf({Variable("x"), Call("Flatten", "f", "[0,1]")}), "output 1 of 'x'"},
      {SymbolOf({Variable("x", R"("__dtype__": "99")")}), "'99'"},
      {SymbolOf({Variable("x", R"("__dtype__": 0)")}), "in quotes"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(ErrorFor(text), Mentions("x-symbol.json", cause));
  }
}

TEST_F(LoadTest, LoadsALongChain) {
  Names nodes = {Variable("data", R"-("__shape__": "(1, 2)")-")};
  for (int i = 0; i < 100000; ++i) nodes.push_back(Call("Flatten", "f", Format("[{},0]", i)));
  EXPECT_EQ(Open(SymbolOf(nodes)).graph().size(), 100001);
}

}  // namespace
}  // namespace requant::test

#include "requant/model.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"
#include "support/errors.h"
#include "support/file_bytes.h"
#include "support/file_size_limit.h"
#include "support/temp_folder.h"

namespace requant::test {
namespace {

using testing::ElementsAre;
using testing::Not;

Tensor Filled(const Shape& shape, float value) {
  return {shape, std::vector<float>(shape.size(), value)};
}

/// Batch normalization and softmax, on so many channels.
Model Classifier(const std::string& output_name = "", float gamma = 1, int channels = 2) {
  GraphBuilder builder;
  std::vector<Edge> inputs = {
      builder.Add(Node::Input("data", DType::kFloat32, Shape{Shape::kOpen, channels}))};
  for (const char* name : {"g", "b", "mean", "var"}) {
    inputs.push_back(builder.Parameter(name, Filled({channels}, gamma)));
  }
  const Edge out = builder.Call("SoftmaxOutput", "prob", {builder.Call("BatchNorm", "bn", inputs)});
  return Model(std::move(builder).Finish({{output_name, out}}));
}

Model Passthrough(const std::string& name) {
  GraphBuilder builder;
  const Edge input = builder.Add(Node::Input(name));
  return Model(std::move(builder).Finish({{"", input}}));
}

class SaveTest : public testing::Test {
 protected:
  const TempFolder folder;
  const std::string path = folder / "x-symbol.json";
};

TEST_F(SaveTest, WritesWhatStockMxnetNeeds) {
  EXPECT_THAT(Save(Classifier(), path), ElementsAre(path, folder / "x-0000.params"));
  EXPECT_THAT(folder.Read("x-symbol.json"),
              Mentions(R"("name": "prob_label")", R"("inputs": [[5, 0, 0], [6, 0, 0]])",
                       R"("arg_nodes": [0, 1, 2, 3, 4, 6])", R"("mxnet_version": ["int", 10901])",
                       R"-("__shape__": "(0, 2)")-", R"("__dtype__": "0")",
                       R"-("name": "g", "attrs": {"__shape__": "(2,)"})-"));
  EXPECT_THAT(folder.Read("x-symbol.json"), Not(Mentions("\"requant\"")));
  EXPECT_THAT(folder.Read("x-0000.params"), Mentions("arg:g", "arg:b", "aux:mean", "aux:var"));
}

TEST_F(SaveTest, ALoadedModelSavesToTheSameBytes) {
  for (const char* output_name : {"", "scores"}) {
    Save(Classifier(output_name), path);
    Save(Load(path), folder / "y-symbol.json");
    EXPECT_EQ(folder.Read("y-symbol.json"), folder.Read("x-symbol.json"));
    EXPECT_EQ(folder.Read("y-0000.params"), folder.Read("x-0000.params"));
  }
}

TEST_F(SaveTest, KeepsTheOrderOfInputsAndThoseThatLookLikeNone) {
  GraphBuilder builder;
  const Edge weight = builder.Add(Node::Input("weight"));
  builder.Add(Node::Input("unread"));
  const Edge data = builder.Add(Node::Input("data"));
  const Edge out = builder.Call("FullyConnected", "fc", {data, weight},
                                {{"num_hidden", "1"}, {"no_bias", "True"}});
  Save(Model(std::move(builder).Finish({{"", out}})), path);
  Names names;
  for (const TensorInfo& input : Load(path).inputs()) names.push_back(input.name);
  EXPECT_THAT(names, ElementsAre("weight", "unread", "data"));
}

TEST_F(SaveTest, WritesOnlyTheEscapesThatMxnetKnows) {
  Save(Passthrough("a/\u00e9\"\\\n"), path);
  EXPECT_THAT(folder.Read("x-symbol.json"), Mentions("\"a/\u00e9\\\"\\\\\\n\""));
  for (const char* name : {"bell\a", "latin\xE9"}) {
    EXPECT_THAT(ErrorOf([&] { Save(Passthrough(name), path); }), Mentions(path, "UTF-8"));
  }
}

TEST_F(SaveTest, AStampNamesTheOutputsAndTiesTheFilesTogether) {
  Save(Classifier("scores"), path);
  EXPECT_THAT(
      folder.Read("x-symbol.json"),
      Mentions(
          Format(R"("requant": {{"format_version": 1, "outputs": ["scores"], "params_crc32": {}}})",
                 Crc32(folder.Read("x-0000.params")))));
  EXPECT_EQ(Load(path).outputs()[0].name, "scores");
  Save(Classifier("scores", 2), folder / "y-symbol.json");
  folder.Write("x-0000.params", folder.Read("y-0000.params"));
  EXPECT_THAT(ErrorOf([&] { Load(path); }), Mentions("x-0000.params", "checksum", path));
}

TEST_F(SaveTest, AQuantizedModelIsStampedAndKeepsItsCodes) {
  GraphBuilder builder;
  const Edge codes = builder.Add(Node::Input("data", DType::kUint8));
  const Edge weight = builder.Parameter("w", Tensor({1, 2}, std::vector<int8_t>{-127, 5}));
  const Edge min = builder.Parameter("min", Filled({1}, -1));
  const Edge max = builder.Parameter("max", Filled({1}, 1));
  const Edge out =
      builder.Call("_contrib_quantized_fully_connected", "fc", {codes, weight, min, max, min, max},
                   {{"num_hidden", "1"}, {"no_bias", "True"}});
  Save(Model(std::move(builder).Finish({{"", out}})), path);
  EXPECT_THAT(folder.Read("x-symbol.json"), Mentions(R"("requant": {"format_version": 1)"));
  const Tensor loaded = Load(path).graph().nodes[1].value;
  EXPECT_EQ(loaded.dtype(), DType::kInt8);
  EXPECT_THAT(loaded.ToVector<int8_t>(), ElementsAre(-127, 5));

  std::remove((folder / "x-0000.params").c_str());
  EXPECT_EQ(Load(path, {"", {}, true}).inputs().size(), 1);
}

TEST_F(SaveTest, AStaleEpochNeverShadowsTheSavedOne) {
  folder.Write("x-0010.params", "stale");
  EXPECT_THAT(ErrorOf([&] { Save(Classifier(), path); }), Mentions("x-0010.params", "Move"));
  EXPECT_THAT(folder.List(), ElementsAre("x-0010.params"));
  Save(Classifier("scores", 3), path);
  EXPECT_THAT(Load(path).graph().nodes[1].value.ToVector<float>(), ElementsAre(3, 3));
}

TEST_F(SaveTest, AFullDiskLeavesTheOldModel) {
  Save(Classifier(), path);
  // The first fails at the parameters, the second at the symbol.
  for (const int channels : {10000, 1}) {
    const std::string error = ErrorOf([&] {
      const FileSizeLimit limit(400);
      Save(Classifier("", 2, channels), path);
    });
    EXPECT_THAT(error, Mentions("Make room"));
    EXPECT_THAT(folder.List(), ElementsAre("x-0000.params", "x-symbol.json"));
    EXPECT_THAT(Load(path).graph().nodes[1].value.ToVector<float>(), ElementsAre(1, 1));
  }
}

TEST_F(SaveTest, RefusesAModelWithoutItsParameters) {
  Save(Classifier(), path);
  std::remove((folder / "x-0000.params").c_str());
  const Model bare = Load(path, {"", {}, true});
  EXPECT_THAT(ErrorOf([&] { Save(bare, path); }), Mentions("'g' has no value"));
}

TEST_F(SaveTest, ChecksThePathBeforehand) {
  const auto error_for = [&](const char* name) {
    return ErrorOf([&] { CheckSavePath(folder / name); });
  };
  EXPECT_THAT(error_for("no/x.onnx"), Mentions("Make its folder"));
  EXPECT_THAT(error_for("x.bin"), Mentions("not supported by this version", "-symbol.json"));
  EXPECT_THAT(error_for("no/x-symbol.json"), Mentions("Make its folder"));
  CheckSavePath(path);
  EXPECT_THAT(folder.List(), ElementsAre());
}

}  // namespace
}  // namespace requant::test

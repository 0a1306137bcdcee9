#include "requant/model.h"
#include "requant/plugin/graph.h"
#include "support/errors.h"
#include "support/shared_data.h"
#include "support/temp_folder.h"

namespace requant::test {
namespace {

struct RealModel {
  std::string path;
  Shape input;
  Shape output;
};

TEST(RealModels, LoadAndSurviveARoundTrip) {
  REQUIRE_SHARED_DATA();
  const std::vector<RealModel> models = {
      {"mnist_lenet_2015/mnist-lenet-0", {1, 1, 28, 28}, {1, 10}},
      {"mnist_lenet_small/LeNet-symbol.json", {1, 1, 28, 28}, {1, 10}},
      {"cifar_resnet20_v1/cifar_resnet20_v1", {2, 3, 32, 32}, {2, 10}},
      {"cifar_resnet20_v2/cifar_resnet20_v2", {2, 3, 32, 32}, {2, 10}},
      {"imagenet_mobilenet05_int8w/mobilenet05", {1, 3, 224, 224}, {1, 1000}}};
  const TempFolder folder;
  for (const auto& [path, input, output] : models) {
    SCOPED_TRACE(path);
    const Model model = Load(SharedData("mxnet/pretrained/" + path), {"", {{"data", input}}});
    EXPECT_EQ(model.inputs().size(), 1);
    EXPECT_EQ(model.outputs().at(0).shape, output);
    Save(model, folder / "a-symbol.json");
    Save(Load(folder / "a"), folder / "b-symbol.json");
    EXPECT_TRUE(folder.Read("a-symbol.json") == folder.Read("b-symbol.json"));
    EXPECT_TRUE(folder.Read("a-0000.params") == folder.Read("b-0000.params"));
  }
}

TEST(RealModels, NumpyShapeFilesLoad) {
  REQUIRE_SHARED_DATA();
  const LoadOptions options = {SharedData("mxnet/records/ndarray/npshape_v3_my_mlp-0000.params"),
                               {{"data", {1, 512}}}};
  EXPECT_EQ(Load(SharedData("mxnet/symbols/mx19_npshape_mlp"), options).outputs().at(0).shape,
            (Shape{1, 2}));
}

TEST(RealModels, AnotherModelsParametersAreRefused) {
  REQUIRE_SHARED_DATA();
  const std::string folder = SharedData("mxnet/pretrained/");
  const LoadOptions options = {folder + "mtcnn_det1/det1-0001.params", {}};
  EXPECT_THAT(ErrorOf([&] { Load(folder + "mnist_lenet_small/LeNet", options); }),
              Mentions("det1-0001.params", "LeNet-symbol.json", "LoadOptions::params"));
}

}  // namespace
}  // namespace requant::test

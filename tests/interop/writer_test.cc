#include "interop/onnx/file/writer.h"

#include "requant/session.h"
#include "support/errors.h"
#include "support/file_bytes.h"
#include "support/file_size_limit.h"
#include "support/temp_folder.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

using testing::ElementsAre;

/// y = a + b, for two constants of 1200 bytes.
onnx::ModelProto SumOfConstants() {
  onnx::GraphProto graph{"sum",
                         {{"Add", "add", {"a", "b"}, {"y"}}},
                         {{"a", Evenly(0, 299, 300)}, {"b", Evenly(0, 598, 300)}},
                         {},
                         {{"y", DType::kFloat32, Shape{300}}}};
  return {graph, {{"", 17}}, {}};
}

TEST(OnnxWriter, PutsWeightsPastTheLimitIntoAFileBeside) {
  const TempFolder folder;
  const std::string path = folder / "x.onnx";
  EXPECT_THAT(onnx::WriteModel(SumOfConstants(), path, 2400), ElementsAre(path));
  EXPECT_THAT(onnx::WriteModel(SumOfConstants(), path, 2399), ElementsAre(path, path + ".data"));

  EXPECT_LT(folder.Read("x.onnx").size(), 1200);
  EXPECT_EQ(folder.Read("x.onnx.data").substr(4096), Bytes(Evenly(0, 598, 300).ToVector<float>()));
  EXPECT_TRUE(SameBits(Session(Load(path)).Run({})[0].tensor, Evenly(0, 897, 300)));
}

TEST(OnnxWriter, LeavesNeitherFileIfOneDoesNotFit) {
  const TempFolder folder;
  const std::string error = ErrorOf([&] {
    const FileSizeLimit limit(2000);
    onnx::WriteModel(SumOfConstants(), folder / "x.onnx", 0);
  });
  EXPECT_THAT(error, Mentions("x.onnx.data", "Make room"));
  EXPECT_THAT(folder.List(), ElementsAre());
}

}  // namespace
}  // namespace requant::test

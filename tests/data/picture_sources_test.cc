#include <filesystem>

#include "requant/plugin/format.h"
#include "support/data_fixture.h"
#include "support/file_bytes.h"
#include "support/network.h"
#include "support/picture_bytes.h"
#include "support/shared_data.h"

namespace requant::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;

constexpr uint32_t kRecordMagic = 0xCED7230A;

std::string Dot(uint8_t level) { return Png(1, 1, {{level}}); }

std::string Chunk(const std::string& payload, uint32_t part = 0) {
  return U32(kRecordMagic) + U32(part << 29 | payload.size()) + payload +
         std::string(-payload.size() % 4, '\0');
}

std::string Record(float label, const std::vector<float>& labels, const std::string& picture) {
  return Chunk(U32(labels.size()) + Bytes<float>({label}) + U64(0) + U64(0) + Bytes(labels) +
               picture);
}

class PictureData : public DataFixture {
 protected:
  PictureData() { model = ModelWithInputs({"data"}, Shape{1, 1, Shape::kOpen, Shape::kOpen}); }

  Tensor Sample(const std::string& picture) {
    return ReadAll(folder.Write("x.png", picture)).at(0).feed.at("data");
  }

  PictureOptions& pictures = options.pictures;
};

TEST_F(PictureData, AFolderIsReadInOrderWithoutStrayFiles) {
  folder.Write("b/z.jpg", Dot(2));  // The content decides, not the ending.
  folder.Write("c.JPEG", FlatJpeg(1, 1, {3}));
  folder.Write("a.PNG", Dot(1));
  for (const char* stray : {"Thumbs.db", "._a.PNG", ".cache/a.png", "mean.npy"}) {
    folder.Write(stray, "?");
  }
  std::filesystem::create_directory_symlink("..", folder / "b/loop");
  options.labels = folder.Write("labels.csv", "c.JPEG,30\na.PNG,10\nb/z.jpg,20\n");
  options.batch_size = 2;
  const auto batches = ReadAll(folder.path());
  ASSERT_EQ(batches.size(), 2);
  EXPECT_THAT(ValuesOf(batches[0]), ElementsAre(1, 2));
  EXPECT_THAT(batches[0].labels, ElementsAre(10, 20));
  EXPECT_THAT(ValuesOf(batches[1]), ElementsAre(3));
  EXPECT_EQ(batches[1].origin, folder / "c.JPEG");
}

TEST_F(PictureData, NamesThePictureAtFault) {
  folder.Write("a.png", Dot(1));
  folder.Write("b.png", Dot(1).substr(0, 40));
  options.batch_size = 2;
  EXPECT_THAT(ErrorFor(folder.path()), Mentions(folder / "b.png", "cut off"));
  folder.Write("b.png", Png(1, 2, {{1, 2}}));
  EXPECT_THAT(ErrorFor(folder.path()),
              Mentions("b.png", "1 by 2", "a.png", "PictureOptions::resize"));
}

TEST_F(PictureData, NormalizesInTheModelsChannelOrder) {
  model = ModelWithInputs({"data"});
  pictures.bgr = true;
  pictures.mean = {10, 4, 0};
  pictures.std = {2};
  const Tensor sample = Sample(Png(1, 2, {{10, 20, 30, 12, 22, 32}}, {PngFormat::kRgb}));
  EXPECT_EQ(sample.shape(), (Shape{1, 3, 1, 2}));
  EXPECT_THAT(sample.ToVector<float>(), ElementsAre(10, 11, 8, 9, 5, 6));
}

TEST_F(PictureData, FollowsTheDeclaredShape) {
  model = ModelWithInputs({"data"}, Shape{32, 1, 1, 2});
  EXPECT_THAT(Sample(Png(1, 1, {{255, 0, 0}}, {PngFormat::kRgb})).ToVector<float>(),
              ElementsAre(76, 76));
  model = ModelWithInputs({"data"}, Shape{1, 224, 224, 3});
  EXPECT_THAT(ErrorFor(folder.path()), Mentions("[1,224,224,3]", "LoadOptions::shapes"));
  model = ModelWithInputs({"data", "state"});
  EXPECT_THAT(ErrorFor(folder.path()), Mentions("'data' and 'state'", ".npz"));
}

TEST_F(PictureData, AsksTheWeightsHowManyChannelsTheyTake) {
  GraphBuilder builder;
  const Edge data = builder.Add(Node::Input("data"));
  const Edge weight = builder.Parameter("w", Tensor({1, 2}, std::vector<float>{1, 1}));
  const Edge out = builder.Call("FullyConnected", "fc", {data, weight},
                                {{"num_hidden", "1"}, {"no_bias", "True"}});
  model = Model(std::move(builder).Finish({{"", out}}));
  EXPECT_EQ(Sample(FlatJpeg(1, 2, {1, 2, 3})).shape(), (Shape{1, 1, 1, 2}));
  EXPECT_THAT(ErrorOf([&] { Sample(Dot(1)); }),
              Mentions("x.png", "1 by 1", "PictureOptions::resize", "'fc'"));
}

TEST_F(PictureData, ResizesCropsAndLetterboxes) {
  const std::string wide = Png(2, 5, {{1, 2, 3, 4, 5}, {6, 7, 8, 9, 10}});
  pictures.crop = PictureSize{2, 2};
  EXPECT_THAT(Sample(wide).ToVector<float>(), ElementsAre(2, 3, 7, 8));
  EXPECT_THAT(ErrorOf([&] { Sample(Dot(1)); }),
              Mentions("x.png", "too small", "PictureOptions::resize"));
  pictures = {};
  pictures.resize_shorter = 3;
  EXPECT_EQ(Sample(wide).shape(), (Shape{1, 1, 3, 7}));
  pictures = {};
  pictures.letterbox = PictureSize{4, 2};
  EXPECT_THAT(Sample(Dot(9)).ToVector<float>(), ElementsAre(114, 114, 9, 9, 9, 9, 114, 114));
}

TEST_F(PictureData, TheImagenetPresetNeedsAColourModel) {
  pictures = PictureOptions::Preset("imagenet");
  EXPECT_THAT(ErrorOf([&] { Sample(Dot(255)); }),
              Mentions("PictureOptions::mean has 3 values", "grey"));
  model = ModelWithInputs({"data"});
  const Tensor white = Sample(Dot(255));
  ASSERT_EQ(white.shape(), (Shape{1, 3, 224, 224}));
  EXPECT_THAT(white.data<float>()[0], FloatNear((1 - 0.485) / 0.229, 1e-5));
  EXPECT_THAT(white.data<float>()[white.size() / 2], FloatNear((1 - 0.456) / 0.224, 1e-5));
  EXPECT_THAT(white.data<float>()[white.size() - 1], FloatNear((1 - 0.406) / 0.225, 1e-5));
  EXPECT_THAT(ErrorOf([] { PictureOptions::Preset("coco"); }), Mentions("'coco'", "'imagenet'"));
}

TEST_F(PictureData, RefusesOptionsThatMakeNoSense) {
  const std::string path = folder.Write("x.png", Dot(1));
  pictures.std = {0};
  EXPECT_THAT(ErrorFor(path), Mentions("PictureOptions::std holds 0"));
  pictures.crop = pictures.letterbox = PictureSize{1, 1};
  EXPECT_THAT(ErrorFor(path), Mentions("PictureOptions::crop and PictureOptions::letterbox"));
  pictures.resize = PictureSize{4, -4};
  EXPECT_THAT(ErrorFor(path), Mentions("PictureOptions::resize", "-4"));
}

TEST_F(PictureData, RecordsCarryALabelIfTheyHaveExactlyOne) {
  // The third record's id is the magic number, so its writer split it there.
  const std::string split =
      Chunk(U32(0) + Bytes<float>({9}), 1) + Chunk(U32(0) + U64(0) + Dot(3), 3);
  const std::string path = folder.Write(
      "x.rec", Record(7, {}, Dot(1)) + Record(0, {8}, Dot(2)) + split + Record(0, {1, 2}, Dot(4)));
  options.batch_size = 3;
  const auto batches = ReadAll(path);
  ASSERT_EQ(batches.size(), 2);
  EXPECT_THAT(ValuesOf(batches[0]), ElementsAre(1, 2, 3));
  EXPECT_THAT(batches[0].labels, ElementsAre(7, 8, 9));
  EXPECT_THAT(batches[1].labels, ElementsAre());
  options.labels = folder.Write("labels", "1\n2\n3\n4\n");
  options.limit = 2;
  EXPECT_THAT(ReadAll(path).at(0).labels, ElementsAre(1, 2));
}

TEST_F(PictureData, RecordsWithLabelsAloneAreNoSamples) {
  const std::string index = Record(0, {3, 4}, "");
  options.batch_size = 4;
  const auto batches =
      ReadAll(folder.Write("x.rec", index + Record(7, {}, Dot(1)) + Record(8, {}, Dot(2)) + index));
  ASSERT_EQ(batches.size(), 1);
  EXPECT_THAT(ValuesOf(batches[0]), ElementsAre(1, 2));
  EXPECT_THAT(batches[0].labels, ElementsAre(7, 8));
  EXPECT_THAT(ErrorFor(folder.Write("x.rec", index)), Mentions("x.rec", "no record holds"));
}

TEST_F(PictureData, NoPictureIsPassedOver) {
  folder.Write("a.png", Dot(1));
  folder.Write("b", Dot(2));
  folder.Write("BMW.txt", "BMW, Audi and some other cars");
  EXPECT_EQ(ReadAll(folder.path()).size(), 2);
  for (const auto& [name, bytes] :
       {std::pair{"c.PPM", "P6 1 1 255 abc"}, {"d.download", "GIF89a"}}) {
    const std::string path = folder.Write(name, bytes);
    EXPECT_THAT(ErrorOf([&] { OpenData(folder.path(), model); }), Mentions(path, "Convert it"));
    std::filesystem::remove(path);
  }
}

TEST_F(PictureData, SubfoldersGiveTheLabelsIfTheyFitTheModelsClasses) {
  Network net;
  model = net.Done({net.Dense(net.data, net.random.Normal({3, 1}))});
  options.batch_size = 8;
  const auto labels_of = [&](const std::string& root, const std::vector<std::string>& files) {
    for (const std::string& file : files) folder.Write(Format("{}/{}.png", root, file), Dot(1));
    return ReadAll(folder / root).at(0).labels;
  };
  std::filesystem::create_directories(folder / "named/cow");
  EXPECT_THAT(labels_of("named", {"dog/1", "cat/deep/2", "dog/3"}), ElementsAre(0, 2, 2));
  EXPECT_THAT(labels_of("numbered", {"02/1", "1/2"}), ElementsAre(2, 1));
  EXPECT_THAT(labels_of("from_one", {"1/1", "2/2", "3/3"}), ElementsAre(0, 1, 2));
  EXPECT_THAT(labels_of("two_orders", {"1/1", "2/2", "10/3"}), ElementsAre());
  EXPECT_THAT(labels_of("splits", {"train/1", "val/2"}), ElementsAre());
  EXPECT_THAT(labels_of("years", {"2019/1", "2020/2"}), ElementsAre());
  EXPECT_THAT(labels_of("loose", {"a/1", "b/2", "c/3", "4"}), ElementsAre());
}

TEST_F(PictureData, RefusesBrokenRecords) {
  const std::string good = Record(7, {}, Dot(1));
  const auto error_for = [&](const std::string& rest) {
    return ErrorFor(folder.Write("x.rec", good + rest));
  };
  for (size_t length = 1; length < good.size(); ++length) {
    EXPECT_THAT(error_for(good.substr(0, length)), Mentions("x.rec", "cut off")) << length;
  }
  EXPECT_THAT(error_for(Chunk("", 3)), Mentions("damaged at record 2"));
  EXPECT_THAT(error_for(Chunk("short")), Mentions("record 2", "no picture"));
}

TEST_F(PictureData, ReadsRealRecordsAndFolders) {
  REQUIRE_SHARED_DATA();
  const auto lines = ReadAll(SharedData("mxnet/records/cnocr_test.rec"));
  ASSERT_EQ(lines.size(), 8);
  EXPECT_EQ(lines[0].feed.at("data").shape(), (Shape{1, 1, 32, 280}));
  EXPECT_THAT(ErrorFor(SharedData("mxnet/records/nonimage_protobuf_val.rec")),
              Mentions("nonimage_protobuf_val.rec, record 1", "no picture"));
  options.labels = SharedData("pictures/evaluation/labels.tsv");
  options.limit = options.batch_size = 2;
  EXPECT_THAT(ReadAll(SharedData("pictures/evaluation")).at(0).labels, ElementsAre(979, 884));
}

}  // namespace
}  // namespace requant::test

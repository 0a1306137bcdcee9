#include "support/data_fixture.h"
#include "support/file_bytes.h"

namespace requant::test {
namespace {

using testing::ElementsAre;
using ArrayData = DataFixture;

std::string Floats(const std::string& shape, const std::vector<float>& values) {
  return Npy("<f4", shape, Bytes(values));
}

TEST_F(ArrayData, DealsSamplesOutWithTheirLabels) {
  options.batch_size = 2;
  options.limit = 3;
  options.labels = folder.Write("labels.txt", "5\n6\n7\n8\n");
  const std::string row_major = Npy("<f8", "(4, 2)", Bytes<double>({0, 1, 2, 3, 4, 5, 6, 7}));
  const std::string fortran = Npy("<f4", "(4, 2)", Bytes<float>({0, 2, 4, 6, 1, 3, 5, 7}), true);
  for (const std::string& bytes : {row_major, fortran, Zip({{"any.npy", fortran}}, true)}) {
    const auto batches = ReadAll(folder.Write("x", bytes));
    ASSERT_EQ(batches.size(), 2);
    EXPECT_EQ(batches[0].feed.at("data").dtype(), DType::kFloat32);
    EXPECT_THAT(ValuesOf(batches[0]), ElementsAre(0, 1, 2, 3));
    EXPECT_THAT(batches[0].labels, ElementsAre(5, 6));
    EXPECT_EQ(batches[1].feed.at("data").shape(), (Shape{1, 2}));
    EXPECT_THAT(ValuesOf(batches[1]), ElementsAre(4, 5));
    EXPECT_THAT(batches[1].labels, ElementsAre(7));
    EXPECT_EQ(batches[1].origin, folder / "x, sample 2");
  }
}

TEST_F(ArrayData, ReadsFortranOrderThatNeedsSeveralPasses) {
  constexpr size_t kSamples = 5'000'000;
  std::vector<int32_t> values(2 * kSamples);
  values[kSamples - 1] = 3;
  values.back() = 4;
  options.batch_size = kSamples - 1;
  const std::string npy = Npy("<i4", "(5000000, 2)", Bytes(values), true);
  EXPECT_THAT(ValuesOf(ReadAll(folder.Write("x.npz", Zip({{"x.npy", npy}}))).at(1)),
              ElementsAre(3, 4));
}

TEST_F(ArrayData, MatchesArraysToInputsByName) {
  model = ModelWithInputs({"a", "b"});
  const std::string two = Floats("(2,)", {1, 2});
  const auto batches = ReadAll(folder.Write(
      "x.npz", Zip({{"b.npy", Floats("(2,)", {3, 4})}, {"notes.npy", "?"}, {"a.npy", two}}, true)));
  EXPECT_THAT(ValuesOf(batches.at(1), "a"), ElementsAre(2));
  EXPECT_THAT(ValuesOf(batches.at(1), "b"), ElementsAre(4));
  EXPECT_THAT(ErrorFor(folder.Write("x.npz", Zip({{"a.npy", two}, {"c.npy", two}}))),
              Mentions("x.npz", "no array 'b'", "'a' and 'c'"));
  EXPECT_THAT(
      ErrorFor(folder.Write("x.npz", Zip({{"a.npy", two}, {"b.npy", Floats("(1,)", {1})}}))),
      Mentions("array 'b'", "1 samples", "'a' has 2"));
  EXPECT_THAT(ErrorFor(folder.Write("x.npy", two)), Mentions("x.npy", "'a' and 'b'", ".npz"));
}

TEST_F(ArrayData, AFolderHoldsReadyFeeds) {
  folder.Write("2.NPZ", Zip({{"data.npy", Floats("(1, 1)", {9})}}));
  folder.Write("1.npy", Floats("(2, 1)", {1, 2}));
  folder.Write("plot.png", "");
  options.batch_size = 8;
  const auto batches = ReadAll(folder.path());
  ASSERT_EQ(batches.size(), 2);
  EXPECT_THAT(ValuesOf(batches[0]), ElementsAre(1, 2));
  EXPECT_THAT(ValuesOf(batches[1]), ElementsAre(9));

  options.labels = folder.Write("labels.npy", Floats("(2,)", {4, 5}));
  EXPECT_THAT(ErrorFor(folder.path()), Mentions("1.npy", "several samples"));
  folder.Write("1.npy", Floats("(1, 2)", {1, 2}));
  EXPECT_THAT(ReadAll(folder.path()).at(1).labels, ElementsAre(5));
}

TEST_F(ArrayData, RefusesWhatHoldsNoSamples) {
  EXPECT_THAT(ErrorFor(folder.path()), Mentions(folder.path(), "holds no"));
  EXPECT_THAT(ErrorFor(folder / "none.npy"), Mentions("none.npy", "No such file"));
  EXPECT_THAT(ErrorFor(folder.Write("x.npy", Floats("(0, 3)", {}))), Mentions("no samples"));
  EXPECT_THAT(ErrorFor(folder.Write("x.npy", Floats("()", {1}))), Mentions("no samples"));
  EXPECT_THAT(ErrorFor(folder.Write("x.csv", "1,2")), Mentions("x.csv", "known kind"));
}

TEST_F(ArrayData, RefusesOptionsThatCannotApply) {
  const std::string path = folder.Write("x.npy", Floats("(1,)", {1}));
  options.pictures.mean = {128};
  EXPECT_THAT(ErrorFor(path), Mentions(path, "DataOptions::pictures"));
  EXPECT_THAT(ErrorFor(folder.path()), Mentions("DataOptions::pictures"));
  options.limit = 0;
  EXPECT_THAT(ErrorFor(path), Mentions("limit is 0"));
  options.batch_size = 0;
  EXPECT_THAT(ErrorFor(path), Mentions("batch size is 0"));
}

TEST(MemoryData, HandsOutEachBatchOnce) {
  const auto source = OpenData({{{}, {4}, "mine"}, {{}, {5}, ""}});
  EXPECT_EQ(source->size(), 2);
  EXPECT_EQ(source->Next().value().origin, "mine");
  EXPECT_EQ(source->Next().value().origin, "batch 1");
  EXPECT_FALSE(source->Next());
}

}  // namespace
}  // namespace requant::test

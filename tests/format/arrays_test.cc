#include "requant/data.h"
#include "support/errors.h"
#include "support/file_bytes.h"
#include "support/file_size_limit.h"
#include "support/temp_folder.h"

namespace requant::test {
namespace {

using testing::ElementsAre;

class Arrays : public testing::Test {
 protected:
  Tensor Read(const std::string& bytes) {
    return LoadArrays(folder.Write("x", bytes)).at(0).tensor;
  }
  std::string ErrorFor(const std::string& bytes) {
    return ErrorOf([&] { Read(bytes); });
  }

  const TempFolder folder;
  const std::string two_floats = Npy("<f4", "(2,)", Bytes<float>({1.5, -2}));
};

TEST_F(Arrays, ReadsEachVersion) {
  for (const int version : {1, 2, 3}) {
    const Tensor tensor = Read(Npy("<f8", "(1L, 2L)", Bytes<double>({1.5, -2}), false, version));
    EXPECT_EQ(tensor.dtype(), DType::kFloat64);
    EXPECT_EQ(tensor.shape(), (Shape{1, 2}));
    EXPECT_THAT(tensor.ToVector<float>(), ElementsAre(1.5, -2));
  }
}

TEST_F(Arrays, ReadsEachType) {
  const std::vector<std::tuple<std::string, std::string, double>> cases = {
      {"|b1", "\1", 1},        {"|i1", "\xFE", -2},          {"|u1", "\xFE", 254},
      {"<i2", "\xFE\xFF", -2}, {">u2", "\1\2", 258},         {"<f2", {0, 0x3E}, 1.5},
      {"<i4", U32(-2), -2},    {"<u4", U32(-2), 4294967294}, {"<i8", U64(-2), -2},
      {"<u8", U64(7), 7},      {">f4", U32(0xC03F), 1.5}};
  for (const auto& [descr, bytes, value] : cases) {
    EXPECT_THAT(Read(Npy(descr, "()", bytes)).ToVector<double>(), ElementsAre(value)) << descr;
  }
}

TEST_F(Arrays, ReadsFortranOrder) {
  // Element (i, j, k) is 100 i + 10 j + k, and i varies fastest.
  const auto bytes = Bytes<int32_t>({0, 100, 10, 110, 20, 120, 1, 101, 11, 111, 21, 121});
  EXPECT_THAT(Read(Npy("<i4", "(2, 3, 2)", bytes, true)).ToVector<int32_t>(),
              ElementsAre(0, 1, 10, 11, 20, 21, 100, 101, 110, 111, 120, 121));
}

TEST_F(Arrays, RefusesWhatIsNotAPlainArray) {
  EXPECT_THAT(ErrorFor(Npy("|O", "(1,)", "pickle")), Mentions(folder / "x", "pickled"));
  EXPECT_THAT(ErrorFor(Npy("<c8", "(1,)", U64(0))), Mentions("'<c8'", "not supported"));
  EXPECT_THAT(ErrorFor(Npy("<f4", "(-1,)", "")), Mentions("'shape'"));
  EXPECT_THAT(ErrorFor(Npy("<f4", "(1,1,1,1,1,1,1,1,1)", U32(0))),
              Mentions(folder / "x", "8 axes"));
  EXPECT_THAT(ErrorFor(Npy("<f4", "(100000, 100000)", U32(0))), Mentions("cut off"));
  EXPECT_THAT(ErrorFor(two_floats + two_floats), Mentions("one array a file"));
  EXPECT_THAT(ErrorFor("1.0, 2.0, 3.0\n"), Mentions("not a NumPy array"));
  EXPECT_THAT(ErrorFor(Zip({{"cat.jpg", "x"}})), Mentions("no NumPy arrays"));
  EXPECT_THAT(ErrorOf([&] { LoadArrays(folder / "y"); }), Mentions(folder / "y", "No such file"));
}

TEST_F(Arrays, RefusesAFileCutAnywhere) {
  for (const std::string& whole : {two_floats, Zip({{"a.npy", two_floats}})}) {
    for (size_t length = 0; length < whole.size(); ++length) {
      EXPECT_THAT(ErrorFor(whole.substr(0, length)), Mentions(folder / "x", "cut off")) << length;
    }
  }
}

TEST_F(Arrays, ReadsStoredAndDeflatedArchivesInOrder) {
  for (const bool deflated : {false, true}) {
    const auto arrays = LoadArrays(folder.Write(
        "x.npz", Zip({{"z.npy", two_floats}, {"a/b.npy", Npy("|u1", "(1,)", "\7")}}, deflated)));
    ASSERT_EQ(arrays.size(), 2);
    EXPECT_EQ(arrays[0].name, "z");
    EXPECT_THAT(arrays[0].tensor.ToVector<float>(), ElementsAre(1.5, -2));
    EXPECT_EQ(arrays[1].name, "a/b");
    EXPECT_THAT(arrays[1].tensor.ToVector<int32_t>(), ElementsAre(7));
  }
}

TEST_F(Arrays, NoticesAChangedByteInAnArchive) {
  std::string zip = Zip({{"a.npy", two_floats}});
  zip[zip.find(Bytes<float>({1.5, -2}))] ^= 1;
  EXPECT_THAT(ErrorFor(zip), Mentions("array 'a'", "damaged"));
}

TEST_F(Arrays, SavesNamesOrderAndRowMajorElements) {
  const Tensor picture(Shape{1, 2, 1, 2}, std::vector<float>{1, 2, 3, 4});
  SaveArrays({{"z/\u00e9", picture.As(Layout::kChannelsLast)},
              {"a", Tensor(Shape{1}, std::vector<int8_t>{-3})},
              {"none", Tensor(DType::kInt32, {0, 2})}},
             folder / "x.npz");
  const std::string dict = "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2, 1, 2), }";
  EXPECT_THAT(folder.Read("x.npz"),
              Mentions(std::string("\x93NUMPY\1\0\x76\0", 10) + dict +
                           std::string(117 - dict.size(), ' ') + "\n" + Bytes<float>({1, 2, 3, 4}),
                       "{'descr': '|i1', 'fortran_order': False, 'shape': (1,), }"));
  const auto arrays = LoadArrays(folder / "x.npz");
  ASSERT_EQ(arrays.size(), 3);
  EXPECT_EQ(arrays[0].name, "z/\u00e9");
  EXPECT_EQ(arrays[1].name, "a");
  EXPECT_EQ(arrays[2].tensor.shape(), (Shape{0, 2}));
}

TEST_F(Arrays, AFailedSaveLeavesTheOldFile) {
  const std::string path = folder.Write("x.npz", "old");
  const Tensor large(Shape{10000}, std::vector<float>(10000));
  EXPECT_THAT(ErrorOf([&] { SaveArrays({{"a", large}, {"a", large}}, path); }), Mentions("'a'"));
  const std::string error = ErrorOf([&] {
    const FileSizeLimit limit(1000);
    SaveArrays({{"a", large}}, path);
  });
  EXPECT_THAT(error, Mentions(path, "Make room"));
  EXPECT_EQ(folder.Read("x.npz"), "old");
  EXPECT_THAT(folder.List(), ElementsAre("x.npz"));
}

}  // namespace
}  // namespace requant::test

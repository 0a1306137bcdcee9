#include "format/params/params.h"

#include "support/errors.h"
#include "support/file_bytes.h"
#include "support/shared_data.h"
#include "support/temp_folder.h"

namespace requant::test {
namespace {

using testing::ElementsAre;

class Params : public testing::Test {
 protected:
  std::vector<NamedTensor> Read(const std::string& bytes) {
    return mxnet::ReadParams(folder.Write("x.params", bytes));
  }
  Tensor ReadRecord(const std::string& record) {
    return Read(MxParams({{"w", record}})).at(0).tensor;
  }
  std::string ErrorFor(const std::string& bytes) {
    return ErrorOf([&] { Read(bytes); });
  }
  /// Two rows of a 3 x 2 matrix.
  std::string RowSparse(const std::vector<int64_t>& rows) const {
    return U32(0xF993FAC9) + U32(1) + MxShape({2, 2}) + MxShape({3, 2}) + cpu_float32 + U32(6) +
           MxShape({2}) + Bytes<float>({1, 2, 3, 4}) + Bytes(rows);
  }
  /// Two elements of a 2 x 3 matrix, under the stale count of 0 that MXNet may write.
  std::string Csr(const std::vector<int64_t>& starts, const std::vector<int64_t>& columns) const {
    return U32(0xF993FAC9) + U32(2) + MxShape({0}) + MxShape({2, 3}) + cpu_float32 + U32(6) +
           MxShape({3}) + U32(6) + MxShape({2}) + Bytes<float>({5, 6}) + Bytes(starts) +
           Bytes(columns);
  }

  const TempFolder folder;
  const std::string cpu_float32 = U32(1) + U32(0) + U32(0);
};

TEST_F(Params, ReadsEachRecordVersion) {
  for (const std::string& start :
       {U32(2) + U32(1) + U32(2), U32(0xF993FAC8) + MxShape({1, 2}),
        U32(0xF993FAC9) + U32(0) + MxShape({1, 2}), U32(0xF993FACA) + U32(0) + MxShape({1, 2})}) {
    const Tensor tensor = ReadRecord(start + cpu_float32 + Bytes<float>({1.5, -2}));
    EXPECT_EQ(tensor.shape(), (Shape{1, 2}));
    EXPECT_THAT(tensor.ToVector<float>(), ElementsAre(1.5, -2));
  }
}

TEST_F(Params, TellsScalarsFromEmptyArrays) {
  const auto arrays = Read(MxParams(
      {{"legacy", U32(0)},
       {"v2", U32(0xF993FAC9) + U32(-1) + MxShape({})},
       {"v3", U32(0xF993FACA) + U32(-1) + U32(-1)},
       {"scalar", U32(0xF993FACA) + U32(0) + MxShape({}) + cpu_float32 + Bytes<float>({7})}}));
  ASSERT_EQ(arrays.size(), 1);
  EXPECT_EQ(arrays[0].name, "scalar");
  EXPECT_THAT(arrays[0].tensor.ToVector<float>(), ElementsAre(7));
}

TEST_F(Params, MakesSparseArraysDense) {
  EXPECT_THAT(ReadRecord(RowSparse({0, 2})).ToVector<float>(), ElementsAre(1, 2, 0, 0, 3, 4));
  EXPECT_THAT(ReadRecord(Csr({0, 1, 2}, {2, 0})).ToVector<float>(), ElementsAre(0, 0, 5, 6, 0, 0));
  for (const std::string& bad :
       {RowSparse({0, 3}), RowSparse({-1, 0}), Csr({0, 3, 2}, {2, 0}), Csr({0, 1, 2}, {3, 0})}) {
    EXPECT_THAT(ErrorFor(MxParams({{"w", bad}})), Mentions("x.params", "sparse"));
  }
}

TEST_F(Params, ReadsTheArchivesOfMxnet2) {
  const auto arrays = Read(Zip({{"arg:b.npy", Npy("<f4", "(1,)", Bytes<float>({9}))},
                                {"w/data.npy", Npy("<f4", "(1,)", Bytes<float>({5}))},
                                {"w/indptr.npy", Npy("<i8", "(3,)", Bytes<int64_t>({0, 0, 1}))},
                                {"w/indices.npy", Npy("<i8", "(1,)", U64(0))},
                                {"w/format.npy", Npy("|S3", "()", "csr")},
                                {"w/shape.npy", Npy("<i8", "(2,)", U64(2) + U64(2))}}));
  ASSERT_EQ(arrays.size(), 2);
  EXPECT_EQ(arrays[0].name, "arg:b");
  EXPECT_EQ(arrays[1].name, "w");
  EXPECT_THAT(arrays[1].tensor.ToVector<float>(), ElementsAre(0, 0, 5, 0));
}

TEST_F(Params, RefusesAFileCutAnywhere) {
  const std::string whole = MxParams({{"a", MxRecord({1}, 0, U32(0))}, {"b", RowSparse({0, 1})}});
  for (size_t length = 0; length < whole.size(); ++length) {
    EXPECT_THAT(ErrorFor(whole.substr(0, length)), Mentions("x.params", "cut off")) << length;
  }
}

TEST_F(Params, ChecksClaimsBeforeAllocating) {
  const auto error_for_record = [&](const std::string& r) {
    return ErrorFor(MxParams({{"w", r}}));
  };
  EXPECT_THAT(ErrorFor(U64(0x112) + U64(0) + U64(-1)), Mentions("cut off"));
  EXPECT_THAT(error_for_record(MxRecord({1 << 20, 1 << 20}, 0, "")), Mentions("cut off"));
  EXPECT_THAT(error_for_record(MxRecord({INT64_MAX, 4}, 0, "")), Mentions("x.params", "memory"));
  EXPECT_THAT(error_for_record(MxRecord({-2}, 0, "")), Mentions("x.params", "negative"));
  EXPECT_THAT(error_for_record(MxRecord({1}, 13, U32(0))), Mentions("13", "type"));
  EXPECT_THAT(error_for_record(U32(1000)), Mentions("1000 axes"));
  EXPECT_THAT(ErrorFor("{\"nodes\": []}"), Mentions("not an MXNet parameter file"));
}

TEST_F(Params, WritesV2RecordsAndTheirChecksum) {
  OutputFile file(folder / "x.params");
  const uint32_t crc =
      mxnet::WriteParams({{"arg:w", Tensor({2}, std::vector<int8_t>{1, -1})}}, file);
  OutputFile::Commit({&file});
  const std::string expected = MxParams(
      {{"arg:w", U32(0xF993FAC9) + U32(0) + MxShape({2}) + U32(1) + U32(0) + U32(5) + "\1\xFF"}});
  EXPECT_EQ(folder.Read("x.params"), expected);
  EXPECT_EQ(crc, Crc32(expected));
  EXPECT_EQ(mxnet::Crc32OfFile(folder / "x.params"), Crc32(expected));
}

TEST_F(Params, ReadsMxnetsOwnLegacyFile) {
  REQUIRE_SHARED_DATA();
  const auto arrays = mxnet::ReadParams(SharedData("mxnet/records/ndarray/legacy_ndarray.v0"));
  ASSERT_EQ(arrays.size(), 6);  // Each is arange(128).
  EXPECT_EQ(arrays[5].tensor.shape(), Shape{128});
  EXPECT_EQ(arrays[5].tensor.ToVector<float>()[127], 127);
}

}  // namespace
}  // namespace requant::test

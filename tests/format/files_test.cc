#include "format/checkpoint/files.h"

#include "support/errors.h"
#include "support/temp_folder.h"

namespace requant::test {
namespace {

using Names = std::vector<std::string>;

/// The first of `files` is the symbol file.
Names ParamsAmong(const Names& files) {
  const TempFolder folder;
  for (const std::string& name : files) folder.Write(name, "");
  Names found = mxnet::FindParamsFiles(folder / files[0]);
  for (std::string& path : found) path.erase(0, folder.path().size() + 1);
  return found;
}

TEST(FindParamsFiles, PrefersTheHighestEpochThenThePlainName) {
  EXPECT_EQ(ParamsAmong({"x-symbol.json", "x-9999.params", "x-10000.params", "x.params",
                         "x-b-20000.params"}),
            Names{"x-10000.params"});
  EXPECT_EQ(ParamsAmong({"x.json", "x-0000.params", "x.params"}), Names{"x-0000.params"});
  EXPECT_EQ(ParamsAmong({"x.json", "x.params", "x-18.params"}), Names{"x.params"});
}

TEST(FindParamsFiles, FallsBackOnFilesThatNoOtherSymbolClaims) {
  EXPECT_EQ(ParamsAmong({"x.json", "best.params", "._best.params", "y-symbol.json", "y-0000.params",
                         "z-2017.json", "z-2017.params"}),
            Names{"best.params"});
  EXPECT_EQ(ParamsAmong({"x.json", "y-symbol.json", "y-0000.params"}), Names{});
  EXPECT_EQ(ParamsAmong({"x.json", "b.params", "a.params"}), (Names{"a.params", "b.params"}));
}

TEST(FindParamsFiles, ACheckpointOfTheSameNameDoesNotShadowAModel) {
  EXPECT_EQ(ParamsAmong({"x.json", "x.params", "x-symbol.json", "x-0000.params"}),
            Names{"x.params"});
}

TEST(CheckCheckpointPath, ProtectsTheParametersOfAnotherModel) {
  const TempFolder folder;
  folder.Write("x.json", "");
  folder.Write("x-0000.params", "");
  EXPECT_THAT(ErrorOf([&] { mxnet::CheckCheckpointPath(folder / "x-symbol.json"); }),
              Mentions("x-0000.params", "belongs to", "x.json"));
}

TEST(FindSymbolFile, TakesAPathOrAPrefix) {
  const TempFolder folder;
  const std::string checkpoint = folder.Write("a-symbol.json", "");
  const std::string plain = folder.Write("b.json", "");
  EXPECT_EQ(mxnet::FindSymbolFile(checkpoint), checkpoint);
  EXPECT_EQ(mxnet::FindSymbolFile(folder / "a"), checkpoint);
  EXPECT_EQ(mxnet::FindSymbolFile(folder / "b"), plain);
  const auto error_for = [](const std::string& path) {
    return ErrorOf([&] { mxnet::FindSymbolFile(path); });
  };
  EXPECT_THAT(error_for(folder / "c"), Mentions("no such file", "c-symbol.json"));
  EXPECT_THAT(error_for(folder.path()), Mentions("is a folder"));
  EXPECT_THAT(error_for(folder / "a-0000.params"),
              Mentions("is a parameter file", "LoadOptions::params"));
}

}  // namespace
}  // namespace requant::test

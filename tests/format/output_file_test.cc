#include "format/file/output_file.h"

#include <sys/stat.h>

#include <filesystem>

#include "support/errors.h"
#include "support/file_size_limit.h"
#include "support/temp_folder.h"

namespace requant::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

TEST(OutputFile, ReplacesTheOldFileOnlyOnCommit) {
  const TempFolder folder;
  OutputFile file(folder.Write("out", "old"));
  file.Write("new");
  EXPECT_EQ(folder.Read("out"), "old");
  OutputFile::Commit({&file});
  EXPECT_EQ(folder.Read("out"), "new");
  EXPECT_THAT(folder.List(), ElementsAre("out"));
}

TEST(OutputFile, RenamesNeitherFileIfTheSecondDoesNotFit) {
  const TempFolder folder;
  folder.Write("a", "old");
  const std::string error = ErrorOf([&] {
    const FileSizeLimit limit(100);
    OutputFile small(folder / "a");
    OutputFile large(folder / "b");
    small.Write("new");
    large.Write(std::string(200, 'x'));
    OutputFile::Commit({&small, &large});
  });
  EXPECT_THAT(error, Mentions(folder / "b", "Make room"));
  EXPECT_EQ(folder.Read("a"), "old");
  EXPECT_THAT(folder.List(), ElementsAre("a"));
}

TEST(OutputFile, KeepsLinksAndPermissions) {
  const TempFolder folder;
  const fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder.Write("real", "old"), owner_only);
  fs::create_symlink("real", folder / "link");
  OutputFile file(folder / "link");
  file.Write("new");
  OutputFile::Commit({&file});
  EXPECT_EQ(folder.Read("real"), "new");
  EXPECT_EQ(fs::status(folder / "real").permissions(), owner_only);
}

TEST(CheckWritable, NamesTheCauseAndLeavesNothing) {
  const TempFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(ErrorOf([&] { CheckWritable(folder / "no/x"); }),
              Mentions("no/x", "Make its folder"));
  EXPECT_THAT(ErrorOf([&] { CheckWritable(folder.path()); }), Mentions("is a folder"));
  EXPECT_THAT(ErrorOf([&] { CheckWritable(folder / "pipe"); }), Mentions("a pipe"));
  CheckWritable(folder / "fine");
  EXPECT_THAT(folder.List(), ElementsAre("pipe"));
}

}  // namespace
}  // namespace requant::test

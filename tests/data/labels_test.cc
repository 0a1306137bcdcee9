#include "data/labels/labels.h"

#include "support/errors.h"
#include "support/file_bytes.h"
#include "support/temp_folder.h"

namespace requant::test {
namespace {

using testing::ElementsAre;

class Labels : public testing::Test {
 protected:
  std::vector<int64_t> Read(const std::string& bytes) {
    return LabelsOfFiles(folder.Write("labels", bytes), files, "pictures");
  }
  std::string ErrorFor(const std::string& bytes) {
    return ErrorOf([&] { Read(bytes); });
  }

  const TempFolder folder;
  std::vector<std::string> files = {"a.jpg", "sub/b, c.jpg"};
};

TEST_F(Labels, ReadsTablesAsPeopleSaveThem) {
  for (const char* text : {
           "sub/b, c.jpg\t7\na.jpg\t3\nother.jpg\t1",
           "\uFEFFfile\tlabel\r\na.jpg\t3\r\n\r\nsub\\b, c.jpg\t7\r\n\t\r\n",
           "\"file\",\"label\"\r\"a.jpg\",\"3\"\r\"sub/b, c.jpg\",7,\r",
           "./a.jpg; 3\nsub/b, c.jpg; 7.0\n",
           "a.jpg   3\nsub/b, c.jpg 7\n",
           "3\ta.jpg\n7\tsub/b, c.jpg\n",
           "Label;size;File\n3;1;a.jpg\n7;1;sub/b, c.jpg\n",
           "1\t7.000000\tsub/b, c.jpg\n0\t3.000000\ta.jpg\n",
           "/data/val/a.jpg\t3\n/data/val/sub/b, c.jpg\t7\n",
           "a\t3\nb, c.jpg\t7\n",
           "sep=;\nMy labels\nfile;label\na.jpg;3\nsub/b, c.jpg;7\n",
           "3\n7\n",
           "label\n3.0e+00\n7.0e+00\n",
       }) {
    EXPECT_THAT(Read(text), ElementsAre(3, 7)) << text;
  }
}

TEST_F(Labels, ReadsAnArray) {
  EXPECT_THAT(Read(Npy("<i8", "(2,)", U64(3) + U64(7))), ElementsAre(3, 7));
  EXPECT_THAT(Read(Npy("<f4", "(2, 1)", Bytes<float>({3, 7}))), ElementsAre(3, 7));
  EXPECT_THAT(ErrorFor(Npy("<f4", "(2,)", Bytes<float>({3, 0.5}))), Mentions("element 1", "0.5"));
  EXPECT_THAT(ErrorFor(Npy("|u1", "(2, 2)", U32(0))), Mentions("[2,2]", "one-hot"));
}

TEST_F(Labels, NamesTheLineAtFault) {
  const std::vector<std::tuple<std::string, std::string, std::string>> cases = {
      {"3\n7\n9\n", "line 3", "3 labels, but pictures has 2"},
      {"label\n3\n", "line 2", "1 labels, but pictures has 2"},
      {"a.jpg\t3\r\n\r\nb.jpg\tcat\r\n", "line 3", "'cat' is not a class number"},
      {"a.jpg\t-1\n", "line 1", "'-1'"},
      {"file,label\na.jpg,3\nb.jpg\n", "line 3", "'b.jpg' has no label"},
      {"a.jpg,3\nb.jpg,3,4\n", "line 2", "3 columns"},
      {"0\t1\t2\ta.jpg\n", "line 1", "4 columns"},
      {"a.jpg\t3\na.jpg\t4\n", "line 2", "line 1 labels it 3"},
      {"x/a.jpg\t3\ny/a.jpg\t4\n", "line 2", "line 1 labels it 3"},
      {"a.jpg\t3\n", "no line labels", "'sub/b, c.jpg'"},
      {"file,label\n", "holds no labels", "class number"}};
  for (const auto& [text, place, cause] : cases) {
    EXPECT_THAT(ErrorFor(text), Mentions(folder / "labels", place, cause));
  }
}

TEST_F(Labels, AccentsMatchInUtf8AndElseTheErrorNamesThem) {
  files = {"caf\u00e9.jpg"};
  EXPECT_THAT(Read("caf\u00e9.jpg,3"), ElementsAre(3));
  for (const char* text : {"caf\xE9.jpg,3", "cafe\u0301.jpg,3"}) {
    EXPECT_THAT(ErrorFor(text), Mentions("accents", "UTF-8"));
  }
}

TEST_F(Labels, OneLineNeverLabelsTwoFiles) {
  files = {"cat/1.jpg", "dog/1.jpg"};
  EXPECT_THAT(ErrorFor("1.jpg\t3\n"), Mentions("line 1", "cat/1.jpg", "dog/1.jpg"));
}

}  // namespace
}  // namespace requant::test

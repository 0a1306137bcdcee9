#include "data/pictures/picture.h"

#include "support/errors.h"
#include "support/file_bytes.h"
#include "support/picture_bytes.h"

namespace requant::test {
namespace {

using testing::ElementsAre;
using Levels = std::vector<int>;

Levels LevelsOf(const Picture& picture) { return {picture.at(0), picture.at(picture.height())}; }
Levels Decoded(const std::string& bytes) { return LevelsOf(DecodePicture(bytes)); }

std::string Exif(char orientation, bool big_endian) {
  if (big_endian) {
    return std::string("MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0", 19) + orientation + '\0' + '\0';
  }
  return std::string("II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0", 18) + U32(orientation);
}

TEST(DecodePicture, ReadsEachKindOfPng) {
  const std::string palette = PngChunk("PLTE", "\1\2\3\4\5\6") + PngChunk("tRNS", "\7");
  EXPECT_EQ(Decoded(Png(1, 2, {{7, 9}})), (Levels{7, 9}));
  EXPECT_EQ(Decoded(Png(1, 2, {{0b0100'0000}}, {PngFormat::kGrey, 1})), (Levels{0, 255}));
  EXPECT_EQ(Decoded(Png(1, 2, {{100, 100, 255, 255}}, {PngFormat::kGrey, 16})), (Levels{100, 255}));
  EXPECT_EQ(Decoded(Png(1, 1, {{7, 0}}, {PngFormat::kGreyAlpha})), Levels{7});
  EXPECT_EQ(Decoded(Png(1, 1, {{1, 2, 3}}, {PngFormat::kRgb})), (Levels{1, 2, 3}));
  EXPECT_EQ(Decoded(Png(1, 1, {{1, 2, 3, 9}}, {PngFormat::kRgba})), (Levels{1, 2, 3}));
  EXPECT_EQ(Decoded(Png(1, 2, {{1, 0}}, {PngFormat::kPalette, 8, false, palette})),
            (Levels{4, 5, 6, 1, 2, 3}));
  // Of the seven passes, a 2 x 2 picture has the first, the sixth and the seventh.
  EXPECT_EQ(Decoded(Png(2, 2, {{1}, {2}, {3, 4}}, {PngFormat::kGrey, 8, true})),
            (Levels{1, 2, 3, 4}));
}

TEST(DecodePicture, ReadsEachKindOfJpeg) {
  const auto near = [](int level) { return testing::AnyOf(level - 1, level, level + 1); };
  for (const bool progressive : {false, true}) {
    EXPECT_THAT(Decoded(FlatJpeg(1, 1, {90}, progressive)), ElementsAre(90));
    EXPECT_THAT(Decoded(FlatJpeg(1, 1, {200, 100, 50}, progressive)),
                ElementsAre(near(200), near(100), near(50)));
    EXPECT_THAT(Decoded(FlatJpeg(1, 1, {255, 100, 0, 102}, progressive)), ElementsAre(102, 40, 0));
  }
}

TEST(DecodePicture, FollowsEachExifOrientation) {
  const std::vector<Levels> upright = {{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                                       {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3},
                                       {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    const std::string chunk = PngChunk("eXIf", Exif(orientation, orientation % 2 == 0));
    const Picture picture =
        DecodePicture(Png(2, 3, {{1, 2, 3}, {4, 5, 6}}, {PngFormat::kGrey, 8, false, chunk}));
    EXPECT_EQ(LevelsOf(picture), upright[orientation - 1]) << int{orientation};
    EXPECT_EQ(picture.width(), orientation < 5 ? 3 : 2);
  }
}

TEST(DecodePicture, FindsTheExifBlockOfAJpegAndIgnoresADamagedOne) {
  const auto height_with = [](const std::string& exif) {
    const std::string segment = std::string("\xFF\xE1\0", 3) + static_cast<char>(exif.size() + 8) +
                                std::string("Exif\0\0", 6) + exif;
    return DecodePicture(FlatJpeg(2, 3, {0}).insert(2, segment)).height();
  };
  EXPECT_EQ(height_with(Exif(6, true)), 3);
  EXPECT_EQ(height_with(Exif(6, true).substr(0, 15)), 2);
}

TEST(DecodePicture, RefusesAPictureCutAnywhere) {
  for (const std::string& whole :
       {Png(1, 2, {{7, 9}}), FlatJpeg(40, 40, {1, 2, 3}), FlatJpeg(40, 40, {1, 2, 3}, true)}) {
    const size_t needed = whole.size() - (IsJpeg(whole) ? 2 : 0);
    for (size_t length = 4; length < needed; ++length) {
      EXPECT_THAT(ErrorOf([&] { DecodePicture(whole.substr(0, length)); }), Mentions("cut off"))
          << length << " of " << whole.size();
    }
  }
}

TEST(DecodePicture, AJpegNeedsNoEndMarker) {
  for (const bool progressive : {false, true}) {
    const std::string whole = FlatJpeg(40, 40, {10, 200, 30}, progressive);
    EXPECT_EQ(Decoded(whole.substr(0, whole.size() - 2)), Decoded(whole));
  }
}

TEST(DecodePicture, RefusesTooManyPixelsAndOtherFormats) {
  EXPECT_THAT(ErrorOf([] { DecodePicture(Png(60000, 60000, {})); }), Mentions("60000", "limit"));
  EXPECT_THAT(ErrorOf([] { DecodePicture("GIF89a"); }), Mentions("GIF", "not a JPEG, PNG"));
}

TEST(ToGrey, UsesTheWeightsOfItu601) {
  const std::string primaries = Png(1, 3, {{255, 0, 0, 0, 255, 0, 0, 0, 255}}, {PngFormat::kRgb});
  EXPECT_EQ(LevelsOf(ToGrey(DecodePicture(primaries))), (Levels{76, 150, 29}));
}

TEST(Resize, InterpolatesBetweenPixelCentres) {
  EXPECT_EQ(LevelsOf(Resize(DecodePicture(Png(1, 2, {{0, 100}})), 1, 4)), (Levels{0, 25, 75, 100}));
}

TEST(Resize, WidensTheFilterWhenShrinking) {
  // Halving weighs four pixels 1:3:3:1, and at an edge three of them.
  const Picture column = DecodePicture(Png(6, 1, {{70}, {0}, {0}, {0}, {80}, {0}}));
  EXPECT_EQ(LevelsOf(Resize(column, 3, 1)), (Levels{210 / 7, 80 / 8, 240 / 7}));
}

}  // namespace
}  // namespace requant::test

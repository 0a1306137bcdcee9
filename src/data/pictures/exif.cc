#include <algorithm>
#include <utility>

#include "data/pictures/picture.h"
#include "format/file/text.h"

namespace requant {
namespace {

constexpr uint32_t kOrientationTag = 0x0112;
constexpr uint32_t kUpright = 1;

/// An EXIF block is a TIFF file. The orientation is an entry of its first directory.
uint32_t ReadOrientation(std::string_view exif) {
  const bool big_endian = StartsWith(exif, "MM");
  if (!big_endian && !StartsWith(exif, "II")) return kUpright;
  const auto number = [&](uint64_t at, uint64_t bytes) {
    uint32_t value = 0;
    for (uint64_t i = 0; i < bytes && at + bytes <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[big_endian ? at + i : at + bytes - 1 - i]);
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t index = 0; index < number(directory, 2); ++index) {
    const uint64_t entry = directory + 2 + index * 12;  // Tag, type, count, value.
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return kUpright;
}

}  // namespace

Picture TurnUpright(const Picture& picture, std::string_view exif) {
  return TurnUpright(picture, ReadOrientation(exif));
}

Picture TurnUpright(const Picture& picture, uint32_t orientation) {
  if (orientation <= kUpright || orientation > 8) return picture;
  const auto is_one_of = [&](std::initializer_list<uint32_t> values) {
    return std::find(values.begin(), values.end(), orientation) != values.end();
  };
  const bool from_right = is_one_of({2, 3, 7, 8});
  const bool from_bottom = is_one_of({3, 4, 6, 7});
  const bool transposed = is_one_of({5, 6, 7, 8});

  const int height = picture.height();
  const int width = picture.width();
  Picture upright(transposed ? width : height, transposed ? height : width, picture.channels());
  for (int row = 0; row < height; ++row) {
    for (int column = 0; column < width; ++column) {
      const int y = from_bottom ? height - 1 - row : row;
      const int x = from_right ? width - 1 - column : column;
      std::copy_n(picture.at(row, column), picture.channels(),
                  transposed ? upright.at(x, y) : upright.at(y, x));
    }
  }
  return upright;
}

}  // namespace requant

#include "data/pictures/picture.h"

#include "core/memory.h"
#include "requant/plugin/format.h"

namespace requant {

Picture::Picture(int64_t height, int64_t width, int channels, int64_t pixels_in_file)
    : size_{static_cast<int>(height), static_cast<int>(width)}, channels_(channels) {
  if (height > kMaxSide || width > kMaxSide || height * width > kMaxPixels) {
    Fail(ErrorKind::kUnsupported,
         "a picture {} high and {} wide is past the limit of {} pixels, or {} a side. Use a "
         "smaller one",
         height, width, kMaxPixels, kMaxSide);
  }
  if (height * width > pixels_in_file) {
    Fail("it is cut off or damaged: it is too short for {} by {} pixels. Replace or remove it",
         height, width);
  }
  values_ = AllocateAligned(height * width * channels);
}

Picture ToGrey(const Picture& picture) {
  if (picture.channels() == 1) return picture;
  Picture grey(picture.height(), picture.width(), 1);
  for (int row = 0; row < picture.height(); ++row) {
    for (int column = 0; column < picture.width(); ++column) {
      const uint8_t* rgb = picture.at(row, column);
      *grey.at(row, column) = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
    }
  }
  return grey;
}

}  // namespace requant

#pragma once

// Pictures in memory. Errors here leave naming the file to the caller.

#include <cstdint>
#include <memory>
#include <string_view>

#include "requant/data.h"

namespace requant {

/// Rows of pixels, each one grey value, or red, green and blue. Copies share their memory.
class Picture {
 public:
  static constexpr int kMaxSide = 65535;
  static constexpr int64_t kMaxPixels = int64_t{1} << 27;

  Picture() = default;
  /// Leaves the values unset. Throws past the limits, or past the pixels that its file can hold.
  Picture(int64_t height, int64_t width, int channels, int64_t pixels_in_file = kMaxPixels);

  int height() const { return size_.height; }
  int width() const { return size_.width; }
  int channels() const { return channels_; }
  uint8_t* at(int64_t row, int64_t column = 0) const {
    return reinterpret_cast<uint8_t*>(values_.get()) + (row * width() + column) * channels_;
  }

 private:
  PictureSize size_;
  int channels_ = 0;
  std::shared_ptr<std::byte> values_;
};

bool IsJpeg(std::string_view bytes);
bool IsPng(std::string_view bytes);
bool IsWebp(std::string_view bytes);
bool IsTiff(std::string_view bytes);
bool IsBmp(std::string_view bytes);

/// So many of a file's first bytes tell its format.
inline constexpr size_t kPictureSignatureBytes = 18;

/// Whether the bytes begin as a picture does, be its format one that we read or not.
bool IsPicture(std::string_view bytes);
/// Throws unless they begin as one that DecodePicture reads.
void RequireKnownFormat(std::string_view bytes);

/// Each gives the picture upright, with 8 bits a value, and without its alpha channel.
Picture DecodeJpeg(std::string_view bytes);
Picture DecodePng(std::string_view bytes);
Picture DecodeBmp(std::string_view bytes);
/// Of several frames or pages, these give the first.
Picture DecodeWebp(std::string_view bytes);
Picture DecodeTiff(std::string_view bytes);
/// Chooses by the content.
Picture DecodePicture(std::string_view bytes);

/// Turns and mirrors as an EXIF block says. One that is empty or damaged says nothing.
Picture TurnUpright(const Picture& picture, std::string_view exif);
/// By the number that EXIF and TIFF have for an orientation.
Picture TurnUpright(const Picture& picture, uint32_t orientation);

/// Colour becomes grey by the weights of ITU-R 601.
Picture ToGrey(const Picture& picture);

/// Bilinear, with the filter widened when shrinking so that fine detail does not alias.
Picture Resize(const Picture& picture, int64_t height, int64_t width);

}  // namespace requant

// Tells a picture's format by its first bytes.

#include <array>

#include "data/pictures/picture.h"
#include "format/file/text.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

using namespace std::string_view_literals;

bool HasAt(std::string_view bytes, size_t offset, std::string_view mark) {
  return offset <= bytes.size() && StartsWith(bytes.substr(offset), mark);
}

/// Null unless it is a common format that we do not read.
const char* UnreadFormat(std::string_view bytes) {
  struct Signature {
    const char* format;
    size_t offset;
    std::string_view mark;
  };
  constexpr std::array<Signature, 8> kSignatures{{{"GIF", 0, "GIF87a"},
                                                  {"GIF", 0, "GIF89a"},
                                                  {"AVIF", 4, "ftypavi"},
                                                  {"HEIF", 4, "ftyphei"},
                                                  {"HEIF", 4, "ftypmif1"},
                                                  {"JPEG 2000", 4, "jP  \r\n"},
                                                  {"JPEG XL", 4, "JXL \r\n"},
                                                  {"OpenEXR", 0, "v/1\1"}}};
  for (const auto& [format, offset, mark] : kSignatures) {
    if (HasAt(bytes, offset, mark)) return format;
  }
  return nullptr;
}

using PictureDecoder = Picture (*)(std::string_view bytes);

PictureDecoder DecoderOf(std::string_view bytes) {
  if (IsJpeg(bytes)) return DecodeJpeg;
  if (IsPng(bytes)) return DecodePng;
  if (IsWebp(bytes)) return DecodeWebp;
  if (IsTiff(bytes)) return DecodeTiff;
  return IsBmp(bytes) ? DecodeBmp : nullptr;
}

}  // namespace

bool IsJpeg(std::string_view bytes) { return StartsWith(bytes, "\xFF\xD8\xFF"); }

bool IsPng(std::string_view bytes) { return StartsWith(bytes, "\x89PNG"); }

bool IsWebp(std::string_view bytes) { return StartsWith(bytes, "RIFF") && HasAt(bytes, 8, "WEBP"); }

bool IsTiff(std::string_view bytes) {
  const std::string_view start = bytes.substr(0, 4);
  return start == "II*\0"sv || start == "MM\0*"sv || start == "II+\0"sv || start == "MM\0+"sv;
}

bool IsBmp(std::string_view bytes) {
  // Text may begin with these letters too, but lacks the high bytes of the header's length.
  return StartsWith(bytes, "BM") && HasAt(bytes, 15, "\0\0\0"sv);
}

bool IsPicture(std::string_view bytes) {
  return DecoderOf(bytes) != nullptr || UnreadFormat(bytes) != nullptr;
}

void RequireKnownFormat(std::string_view bytes) {
  if (DecoderOf(bytes) != nullptr) return;
  if (bytes.empty()) Fail("it is empty. Replace or remove it");
  const char* format = UnreadFormat(bytes);
  Fail("it is {}not a JPEG, PNG, WebP, BMP or TIFF picture. Convert it to one, or remove it",
       format != nullptr ? Format("{}, and ", format) : "");
}

Picture DecodePicture(std::string_view bytes) {
  RequireKnownFormat(bytes);
  return DecoderOf(bytes)(bytes);
}

}  // namespace requant

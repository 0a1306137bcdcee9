#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <vector>

#include "core/memory.h"
#include "data/pictures/picture.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

/// A file in memory, as libtiff reads one.
struct TiffInput {
  static TiffInput& Of(thandle_t self) { return *static_cast<TiffInput*>(self); }

  static tmsize_t Read(thandle_t self, void* to, tmsize_t size) {
    auto& [bytes, position] = Of(self);
    const size_t count =
        bytes.copy(static_cast<char*>(to), size, std::min<toff_t>(position, bytes.size()));
    position += count;
    return static_cast<tmsize_t>(count);
  }
  static tmsize_t Write(thandle_t /*self*/, void* /*from*/, tmsize_t /*size*/) { return 0; }
  static toff_t Seek(thandle_t self, toff_t offset, int origin) {
    auto& [bytes, position] = Of(self);
    return position = offset + (origin == SEEK_CUR   ? position
                                : origin == SEEK_END ? bytes.size()
                                                     : 0);
  }
  static int Close(thandle_t /*self*/) { return 0; }
  static toff_t Size(thandle_t self) { return Of(self).bytes.size(); }
  /// libtiff then checks each strip's length against the file's, and allocates nothing for it.
  static int Map(thandle_t self, void** start, toff_t* size) {
    *start = const_cast<char*>(Of(self).bytes.data());
    *size = Size(self);
    return 1;
  }
  static void Unmap(thandle_t /*self*/, void* /*start*/, toff_t /*size*/) {}

  std::string_view bytes;
  toff_t position = 0;
};

[[noreturn]] void RefuseTiff() { Fail("this TIFF is cut off or damaged. Replace or remove it"); }

/// libtiff would multiply the colours by an alpha that has not been applied yet.
void TakeAlphaAsApplied(TIFF* file) {
  uint16_t count = 0;
  uint16_t* kinds = nullptr;
  if (TIFFGetField(file, TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 || count == 0) return;
  std::vector<uint16_t> applied(count, EXTRASAMPLE_ASSOCALPHA);
  TIFFSetField(file, TIFFTAG_EXTRASAMPLES, count, applied.data());
}

}  // namespace

Picture DecodeTiff(std::string_view bytes) {
  // Otherwise it prints. Only from version 4.5 on can one file have handlers of its own.
  [[maybe_unused]] static const auto kHandlers =
      std::array{TIFFSetErrorHandler(nullptr), TIFFSetWarningHandler(nullptr)};
  TiffInput input{bytes};
  const std::unique_ptr<TIFF, void (*)(TIFF*)> file(
      TIFFClientOpen("picture", "r", &input, TiffInput::Read, TiffInput::Write, TiffInput::Seek,
                     TiffInput::Close, TiffInput::Size, TiffInput::Map, TiffInput::Unmap),
      TIFFClose);
  if (file == nullptr) RefuseTiff();
  TakeAlphaAsApplied(file.get());
  uint16_t format = SAMPLEFORMAT_UINT;
  TIFFGetField(file.get(), TIFFTAG_SAMPLEFORMAT, &format);
  if (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) {
    Fail("this TIFF holds floats or signed numbers, not levels. Give its values as an .npy");
  }
  TIFFRGBAImage image{};
  std::array<char, 1024> cause{};
  if (TIFFRGBAImageBegin(&image, file.get(), /*stop at an error*/ 1, cause.data()) == 0) {
    Fail("this TIFF is damaged or of a rare kind ({}). Save it as PNG, or remove it", cause.data());
  }
  const std::unique_ptr<TIFFRGBAImage, void (*)(TIFFRGBAImage*)> release(&image, TIFFRGBAImageEnd);
  const Picture picture(image.height, image.width, 3);
  const int64_t pixels = int64_t{picture.height()} * picture.width();
  // A strip or tile is allocated whole, and a tile may stick out of the picture.
  constexpr int64_t kMostCompression = 32768;  // That of Zstandard.
  const int64_t most_bytes =
      std::min(16 * pixels, static_cast<int64_t>(bytes.size()) * kMostCompression);
  constexpr int64_t kSpareBytes = 16 << 20;
  const uint64_t piece =
      TIFFIsTiled(file.get()) != 0 ? TIFFTileSize64(file.get()) : TIFFStripSize64(file.get());
  if (piece > static_cast<uint64_t>(most_bytes + kSpareBytes)) RefuseTiff();

  // libtiff can mirror a picture but not turn it, so it is asked for neither.
  image.req_orientation = image.orientation;
  const auto memory = AllocateAligned(pixels * sizeof(uint32_t));
  auto* packed = reinterpret_cast<uint32_t*>(memory.get());
  if (TIFFRGBAImageGet(&image, packed, image.width, image.height) == 0) RefuseTiff();
  uint8_t* rgb = picture.at(0);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    *rgb++ = TIFFGetR(packed[pixel]);
    *rgb++ = TIFFGetG(packed[pixel]);
    *rgb++ = TIFFGetB(packed[pixel]);
  }
  return TurnUpright(picture, image.orientation);
}

}  // namespace requant

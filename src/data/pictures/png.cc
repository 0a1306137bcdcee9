#include <png.h>

#include <csetjmp>
#include <cstring>
#include <string>

#include "data/pictures/picture.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

/// libpng's simplified reader would apply gamma, which the tools that train networks do not.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, OnWarning)),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Picture Decode() {
    if (info_ == nullptr) Fail("libpng cannot start. It may be out of memory");
    if (setjmp(png_jmpbuf(png_)) != 0) {
      Fail("this PNG is cut off or damaged ({}). Replace or remove it", message_);
    }
    ReadPixels();
    png_uint_32 exif_bytes = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &exif_bytes, &exif);
    return TurnUpright(picture_, {reinterpret_cast<const char*>(exif), exif_bytes});
  }

 private:
  // An error jumps out of this, so what has a destructor is a member.
  void ReadPixels() {
    png_set_read_fn(png_, this, OnRead);
    // Skips notes and colour profiles, which may unpack to any size, but keeps the orientation.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                reinterpret_cast<png_const_bytep>("eXIf"), 1);
    png_read_info(png_, info_);
    // Deflate cannot shrink anything further than this.
    constexpr int64_t kMostCompression = 1032;
    const int64_t bits = png_get_bit_depth(png_, info_) * png_get_channels(png_, info_);
    const int64_t most_pixels = static_cast<int64_t>(unread_.size()) * 8 * kMostCompression / bits;
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_strip_alpha(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const png_uint_32 height = png_get_image_height(png_, info_);
    picture_ = Picture(height, png_get_image_width(png_, info_), png_get_channels(png_, info_),
                       most_pixels);
    for (int pass = 0; pass < passes; ++pass) {
      for (png_uint_32 row = 0; row < height; ++row) png_read_row(png_, picture_.at(row), nullptr);
    }
    png_read_end(png_, info_);
  }

  static void OnRead(png_structp png, png_bytep to, size_t bytes) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (bytes > unread.size()) png_error(png, "the file ends too soon");
    std::memcpy(to, unread.data(), bytes);
    unread.remove_prefix(bytes);
    // libpng would allocate what a chunk claims before it reads it.
    const bool is_chunk_header = (png_get_io_state(png) & PNG_IO_MASK_LOC) == PNG_IO_CHUNK_HDR;
    if (is_chunk_header && png_get_uint_32(to) > unread.size()) {
      png_error(png, "a chunk is longer than the file");
    }
  }

  [[noreturn]] static void OnError(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  /// Warnings concern chunks that do not change the pixels.
  static void OnWarning(png_structp /*png*/, png_const_charp /*message*/) {}

  std::string_view unread_;
  std::string message_;
  Picture picture_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Picture DecodePng(std::string_view bytes) { return PngDecoder(bytes).Decode(); }

}  // namespace requant

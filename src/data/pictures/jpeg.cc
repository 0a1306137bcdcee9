#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <vector>

// jpeglib.h needs <cstdio> before it, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
// clang-format off
#include <jerror.h>
// clang-format on

#include "data/pictures/picture.h"
#include "format/file/text.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

/// Encoders write about ten. Each may cost a pass over the picture, however few bytes it has.
constexpr int kMaxScans = 200;

class JpegDecoder {
 public:
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  Picture Decode(std::string_view bytes) {
    if (setjmp(on_error_) != 0) {
      Fail("this JPEG is cut off, damaged or of a rare kind ({}). Replace or remove it",
           message_.data());
    }
    ReadHeader(bytes);
    ReadRows();
    return TurnUpright(picture_, exif_);
  }

 private:
  // An error jumps out of these two, so what has a destructor is a member.
  void ReadHeader(std::string_view bytes) {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&info_, TRUE);
    has_header_ = true;
    constexpr std::string_view kExifStart("Exif\0\0", 6);
    for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (exif_.empty() && StartsWith(data, kExifStart)) exif_ = data.substr(kExifStart.size());
    }
    const bool is_grey = info_.out_color_space == JCS_GRAYSCALE;
    if (!is_grey && info_.out_color_space != JCS_CMYK) info_.out_color_space = JCS_RGB;
    // A Huffman code spends at least one bit on each block of 64 pixels.
    const int64_t most_pixels =
        info_.arith_code != 0 ? Picture::kMaxPixels : static_cast<int64_t>(bytes.size()) * 8 * 64;
    picture_ = Picture(info_.image_height, info_.image_width, is_grey ? 1 : 3, most_pixels);
  }

  void ReadRows() {
    const bool is_cmyk = info_.out_color_space == JCS_CMYK;
    inks_.resize(size_t{4} * picture_.width());
    jpeg_start_decompress(&info_);
    if (lacks_end_ && !HasAllScans()) ERREXIT(&info_, JWRN_JPEG_EOF);
    for (int row = 0; row < picture_.height(); ++row) {
      JSAMPROW to = is_cmyk ? inks_.data() : picture_.at(row);
      jpeg_read_scanlines(&info_, &to, 1);
      if (is_cmyk) InksToRgb(picture_.at(row));
    }
    jpeg_finish_decompress(&info_);
  }

  /// Where there are several, they have been read by now.
  bool HasAllScans() const {
    for (int component = 0; component < info_.num_components; ++component) {
      if (info_.comp_info[component].quant_table == nullptr) return false;
      // For each coefficient of a progressive file: the bits that are still to come.
      const int* missing = info_.coef_bits != nullptr ? info_.coef_bits[component] : nullptr;
      if (missing != nullptr && std::count(missing, missing + DCTSIZE2, 0) < DCTSIZE2) return false;
    }
    return true;
  }

  /// By Adobe's convention, which all follow, 255 means no ink.
  void InksToRgb(uint8_t* rgb) const {
    for (size_t pixel = 0; pixel < inks_.size(); pixel += 4) {
      for (size_t ink = 0; ink < 3; ++ink) {
        *rgb++ = (inks_[pixel + ink] * inks_[pixel + 3] + 127) / 255;
      }
    }
  }

  [[noreturn]] static void OnError(j_common_ptr info) {
    auto* self = static_cast<JpegDecoder*>(info->client_data);
    info->err->format_message(info, self->message_.data());
    std::longjmp(self->on_error_, 1);
  }

  /// libjpeg only warns of lost pixels, and makes up grey ones.
  static void OnMessage(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    auto* self = static_cast<JpegDecoder*>(info->client_data);
    // If more than the end marker is missing, a Huffman code runs short, which is another warning.
    if (code == JWRN_JPEG_EOF && self->has_header_ && self->info_.arith_code == 0) {
      self->lacks_end_ = true;
      return;
    }
    const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                             code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !is_harmless) OnError(info);
  }

  static void OnProgress(j_common_ptr info) {
    auto* self = static_cast<JpegDecoder*>(info->client_data);
    if (self->info_.input_scan_number <= kMaxScans) return;
    std::snprintf(self->message_.data(), self->message_.size(), "more than %d scans", kMaxScans);
    std::longjmp(self->on_error_, 1);
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_error_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  bool has_header_ = false;
  bool lacks_end_ = false;
  std::string exif_;
  std::vector<uint8_t> inks_;
  Picture picture_;
};

}  // namespace

Picture DecodeJpeg(std::string_view bytes) { return JpegDecoder().Decode(bytes); }

}  // namespace requant

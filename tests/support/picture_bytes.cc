#include "support/picture_bytes.h"

#include <cstdio>
#include <cstdlib>

// jpeglib.h needs <cstdio> before it.
#include <jpeglib.h>

#include "support/file_bytes.h"

namespace requant::test {
namespace {

std::string BigEndian(uint32_t value) { return U32(__builtin_bswap32(value)); }

}  // namespace

std::string PngChunk(const std::string& type, const std::string& data) {
  return BigEndian(data.size()) + type + data + BigEndian(Crc32(type + data));
}

std::string Png(uint32_t height, uint32_t width, const std::vector<std::vector<uint8_t>>& rows,
                const PngFormat& format) {
  std::string filtered;
  for (const std::vector<uint8_t>& row : rows) filtered += '\0' + Bytes(row);
  const std::string header = {static_cast<char>(format.bits), static_cast<char>(format.colour), 0,
                              0, static_cast<char>(format.interlaced)};
  return "\x89PNG\r\n\x1A\n" + PngChunk("IHDR", BigEndian(width) + BigEndian(height) + header) +
         format.chunks + PngChunk("IDAT", Compressed(filtered)) + PngChunk("IEND", "");
}

std::string FlatJpeg(int height, int width, const std::vector<uint8_t>& colour, bool progressive) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &buffer, &size);
  info.image_height = height;
  info.image_width = width;
  info.input_components = static_cast<int>(colour.size());
  info.in_color_space = colour.size() == 4 ? JCS_CMYK : JCS_RGB;
  if (colour.size() == 1) info.in_color_space = JCS_GRAYSCALE;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 100, TRUE);
  if (progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  std::vector<uint8_t> row;
  for (int i = 0; i < width; ++i) row.insert(row.end(), colour.begin(), colour.end());
  JSAMPROW start = row.data();
  for (int i = 0; i < height; ++i) jpeg_write_scanlines(&info, &start, 1);
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string bytes(buffer, buffer + size);
  std::free(buffer);
  return bytes;
}

}  // namespace requant::test

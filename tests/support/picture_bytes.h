#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace requant::test {

std::string PngChunk(const std::string& type, const std::string& data);

struct PngFormat {
  enum Colour { kGrey = 0, kRgb = 2, kPalette = 3, kGreyAlpha = 4, kRgba = 6 };

  Colour colour = kGrey;
  int bits = 8;
  bool interlaced = false;
  std::string chunks{};  ///< Between the header and the pixels.
};

/// Built from the specification. `rows` are unfiltered; if interlaced, those of all passes.
std::string Png(uint32_t height, uint32_t width, const std::vector<std::vector<uint8_t>>& rows,
                const PngFormat& format = {});

/// A JPEG of one colour, which has 1 (grey), 3 (RGB) or 4 (CMYK, as stored) values.
std::string FlatJpeg(int height, int width, const std::vector<uint8_t>& colour,
                     bool progressive = false);

}  // namespace requant::test

#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "data/pictures/picture.h"
#include "format/file/text.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

[[noreturn]] void RefuseWebp() { Fail("this WebP is cut off or damaged. Replace or remove it"); }

std::string_view ExifOfWebp(const WebPDemuxer* file) {
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(file, "EXIF", 1, &found) == 0) return {};
  const std::string_view exif(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  // Some writers keep what the block begins with in a JPEG.
  constexpr std::string_view kLead("Exif\0\0", 6);
  return exif.substr(StartsWith(exif, kLead) ? kLead.size() : 0);
}

}  // namespace

Picture DecodeWebp(std::string_view bytes) {
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> file(WebPDemux(&data),
                                                                  WebPDemuxDelete);
  WebPIterator frame;
  if (file == nullptr || WebPDemuxGetFrame(file.get(), 1, &frame) == 0) RefuseWebp();
  const std::unique_ptr<WebPIterator, void (*)(WebPIterator*)> release(&frame,
                                                                       WebPDemuxReleaseIterator);
  const Picture picture(WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT),
                        WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH), 3);
  uint8_t* const end = picture.at(picture.height());
  // A frame of an animation may cover only a part of the canvas.
  if (frame.height != picture.height() || frame.width != picture.width()) {
    std::fill(picture.at(0), end, 0);
  }
  uint8_t* const corner = picture.at(frame.y_offset, frame.x_offset);
  if (WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, corner, end - corner,
                        3 * picture.width()) == nullptr) {
    RefuseWebp();
  }
  return TurnUpright(picture, ExifOfWebp(file.get()));
}

}  // namespace requant

#include "data/record_file.h"

#include <dmlc/recordio.h>

#include <algorithm>
#include <cstring>

#include "core/memory.h"
#include "data/labels/labels.h"
#include "data/pictures/picture.h"

namespace requant {
namespace {

using Framing = dmlc::RecordIOWriter;

/// A writer splits a record wherever it holds the magic number, and leaves those bytes out.
enum Part : uint32_t { kWhole = 0, kFirst = 1, kMiddle = 2, kLast = 3 };

struct PictureHeader {
  uint32_t extra_labels;  ///< So many floats follow the header, and replace `label`.
  float label;
  uint64_t id;
  uint64_t second_id;
};

std::string MagicBytes() {
  const uint32_t magic = Framing::kMagic;
  return {reinterpret_cast<const char*>(&magic), sizeof magic};
}

/// From the start of a record. A header that is cut off is all zeros.
PictureHeader HeaderOf(const std::string& payload) {
  PictureHeader header{};
  if (payload.size() >= sizeof header) std::memcpy(&header, payload.data(), sizeof header);
  return header;
}

uint64_t BytesBeforePicture(const PictureHeader& header) {
  return sizeof header + header.extra_labels * sizeof(float);
}

}  // namespace

bool IsRecordFile(const std::string& path) { return ReadStart(path, 4) == MagicBytes(); }

int64_t RecordFile::Count(const std::string& path, int64_t most) {
  RecordFile records(path);
  int64_t count = 0;
  while (count < most && records.ReadPictureRecord(sizeof(PictureHeader))) ++count;
  return count;
}

std::optional<std::string> RecordFile::ReadPictureRecord(uint64_t most_bytes) {
  while (file_.remaining() > 0) {
    std::string payload;
    const uint64_t length = ReadRecord(payload, most_bytes);
    if (length != BytesBeforePicture(HeaderOf(payload))) return payload;
  }
  return std::nullopt;
}

uint64_t RecordFile::ReadRecord(std::string& payload, uint64_t most_bytes) {
  ++records_read_;
  uint64_t total = 0;
  for (bool is_start = true;; is_start = false) {
    const auto magic = file_.Read<uint32_t>();
    const auto word = file_.Read<uint32_t>();
    const uint32_t part = Framing::DecodeFlag(word);
    if (magic != Framing::kMagic || part > kLast || is_start != (part <= kFirst)) {
      file_.Refuse("it is damaged at record {}. Copy it again, or pack it again with im2rec",
                   records_read_);
    }
    const uint32_t length = Framing::DecodeLength(word);
    const uint64_t end = file_.position() + RoundUp(length, 4U);
    if (!is_start && payload.size() < most_bytes) payload += MagicBytes();
    if (payload.size() < most_bytes)
      payload += file_.ReadString(std::min<uint64_t>(length, most_bytes));
    total += length + (is_start ? 0 : sizeof magic);
    file_.Seek(end);
    if (part == kWhole || part == kLast) return total;
  }
}

EncodedPicture RecordFile::Next() {
  const std::string payload = ReadPictureRecord(UINT64_MAX).value_or("");
  const std::string origin = Format("{}, record {}", file_.name(), records_read_);
  PictureHeader header = HeaderOf(payload);
  EncodedPicture picture{
      payload.substr(std::min<uint64_t>(BytesBeforePicture(header), payload.size())), origin, {}};
  if (!IsPicture(picture.bytes)) {
    Fail(ErrorKind::kInvalidFile,
         "{}: what it holds is no picture. Use a .rec made by im2rec, or an .npy", origin);
  }
  if (header.extra_labels == 1) std::memcpy(&header.label, &payload[sizeof header], sizeof(float));
  if (header.extra_labels <= 1) picture.label = ClassNumber(header.label);
  return picture;
}

}  // namespace requant

#include "io/data/record_file.h"

#include <dmlc/recordio.h>

#include <cstring>

#include "core/memory.h"
#include "io/data/labels.h"
#include "io/data/picture.h"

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

}  // namespace

bool IsRecordFile(const std::string& path) { return ReadStart(path, 4) == MagicBytes(); }

int64_t RecordFile::Count(const std::string& path, int64_t most) {
  RecordFile records(path);
  while (records.file_.remaining() > 0 && records.records_read_ < most) records.ReadRecord(nullptr);
  return records.records_read_;
}

void RecordFile::ReadRecord(std::string* payload) {
  ++records_read_;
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
    if (payload != nullptr && !is_start) *payload += MagicBytes();
    if (payload != nullptr) *payload += file_.ReadString(length);
    file_.Seek(end);
    if (part == kWhole || part == kLast) return;
  }
}

EncodedPicture RecordFile::Next() {
  std::string payload;
  ReadRecord(&payload);
  const std::string origin = Format("{}, record {}", file_.name(), records_read_);
  PictureHeader header{};
  if (payload.size() >= sizeof header) std::memcpy(&header, payload.data(), sizeof header);
  const size_t start = sizeof header + header.extra_labels * sizeof(float);
  EncodedPicture picture{payload.substr(std::min(start, payload.size())), origin, {}};
  if (!IsJpeg(picture.bytes) && !IsPng(picture.bytes)) {
    Fail("{}: it holds no JPEG or PNG picture. Use a .rec made by im2rec, or an .npy", origin);
  }
  if (header.extra_labels == 1) std::memcpy(&header.label, &payload[sizeof header], sizeof(float));
  if (header.extra_labels <= 1) picture.label = ClassNumber(header.label);
  return picture;
}

}  // namespace requant

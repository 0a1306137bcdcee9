#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "format/file/input_file.h"

namespace requant {

/// A picture that is not yet decoded.
struct EncodedPicture {
  std::string bytes;
  std::string origin;
  std::optional<int64_t> label;
};

bool IsRecordFile(const std::string& path);

/// MXNet's .rec. dmlc's own reader trusts lengths, and its errors name neither file nor record.
class RecordFile {
 public:
  explicit RecordFile(const std::string& path) : file_(path) {}

  /// Counts up to `most` pictures, and checks the framing of their records.
  static int64_t Count(const std::string& path, int64_t most);

  /// A record has a label if it holds exactly one, and that is a class number.
  EncodedPicture Next();

 private:
  /// Passes over the records that hold only labels, as InsightFace writes for its index.
  std::optional<std::string> ReadPictureRecord(uint64_t most_bytes);
  /// Appends the record to `payload` until that has `most_bytes`, and returns its whole length.
  uint64_t ReadRecord(std::string& payload, uint64_t most_bytes);

  InputFile file_;
  int64_t records_read_ = 0;
};

}  // namespace requant

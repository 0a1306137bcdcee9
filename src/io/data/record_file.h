#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/input_file.h"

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

  /// Checks the framing of up to `most` records, and returns how many there are.
  static int64_t Count(const std::string& path, int64_t most);

  /// A record has a label if it holds exactly one, and that is a class number.
  EncodedPicture Next();

 private:
  /// Appends the record to `payload`, or skips it if that is null.
  void ReadRecord(std::string* payload);

  InputFile file_;
  int64_t records_read_ = 0;
};

}  // namespace requant

#include "format/file/json_limits.h"

#include <algorithm>
#include <array>

#include "format/file/input_file.h"
#include "format/file/limits.h"

namespace requant {
namespace {

constexpr int64_t kMostValues = 30'000'000;

/// Follows brackets and commas. Whether the text is JSON is for the parser to say.
class Gauge {
 public:
  void Measure(std::string_view text) {
    for (const char letter : text) {
      if (in_string_) {
        in_string_ = is_escaped_ || letter != '"';
        is_escaped_ = !is_escaped_ && letter == '\\';
      } else if (letter == '"') {
        in_string_ = true;
      } else if (letter == ',') {
        CountValue();
      } else if (letter == '[' || letter == '{') {
        Open();
      } else if (letter == ']' || letter == '}') {
        depth_ = std::max(depth_ - 1, 0);
      }
    }
  }

 private:
  void Open() {
    if (++depth_ > kDeepestJson) {
      Fail(ErrorKind::kUnsupported,
           "it nests more than {} levels deep, which is the limit. Check the path", kDeepestJson);
    }
    lengths_[depth_] = 0;
    CountValue();
  }

  void CountValue() {
    if (++lengths_[depth_] > kMostNodes) {
      Fail(ErrorKind::kUnsupported,
           "it lists more than {} nodes or other entries, which is the limit", kMostNodes);
    }
    if (++values_ > kMostValues)
      Fail(ErrorKind::kUnsupported, "it has more than {} values, which is the limit", kMostValues);
  }

  bool in_string_ = false;
  bool is_escaped_ = false;
  int depth_ = 0;
  std::array<int64_t, kDeepestJson + 1> lengths_{};  ///< Of the lists and objects that are open.
  int64_t values_ = 0;
};

}  // namespace

void CheckJsonLimits(std::string_view text) { Gauge().Measure(text); }

std::string ReadJsonText(const std::string& path) {
  constexpr uint64_t kChunk = 1 << 16;
  Gauge gauge;
  // ReadText has the words for a file that is too long.
  for (InputFile file(path); file.remaining() > 0 && file.remaining() <= kMostTextBytes;) {
    const std::string chunk = file.ReadString(std::min(kChunk, file.remaining()));
    InFile(path, [&] { gauge.Measure(chunk); });
  }
  return ReadText(path);
}

}  // namespace requant

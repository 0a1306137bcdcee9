// {"requant_ranges": 1, "ranges": {"conv0_output": [0, 6.5], ...}}

#include <cmath>
#include <nlohmann/json.hpp>

#include "format/file/input_file.h"
#include "format/file/json_limits.h"
#include "format/file/output_file.h"
#include "requant/calibration.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

using Json = nlohmann::json;

constexpr const char* kVersionKey = "requant_ranges";
constexpr int kVersion = 1;

std::pair<float, float> RangeFrom(const std::string& name, const Json& ends) {
  const bool is_pair =
      ends.is_array() && ends.size() == 2 && ends[0].is_number() && ends[1].is_number();
  const std::pair<float, float> range =
      is_pair ? std::pair(ends[0].get<float>(), ends[1].get<float>()) : std::pair(NAN, NAN);
  if (!std::isfinite(range.first) || !std::isfinite(range.second) || range.first > range.second) {
    Fail("the range of '{}' must be two finite numbers, as in [min, max]", name);
  }
  return range;
}

Ranges Parse(const std::string& text) {
  Json file;
  try {
    file = Json::parse(text);
  } catch (const Json::exception& error) {
    Fail("it is not valid JSON: {}", error.what());
  }
  if (!file.is_object() || !file[kVersionKey].is_number() || !file["ranges"].is_object()) {
    Fail("it lacks \"{}\" or \"ranges\". Start from a file that {} wrote", kVersionKey,
         OptionName("SaveRanges()"));
  }
  if (file[kVersionKey] != kVersion) {
    Fail(ErrorKind::kUnsupported,
         "it has format version {}, but this requant reads version {}. Upgrade requant",
         file[kVersionKey].dump(), kVersion);
  }
  Ranges ranges;
  for (const auto& entry : file["ranges"].items())
    ranges[entry.key()] = RangeFrom(entry.key(), entry.value());
  return ranges;
}

}  // namespace

Ranges LoadRanges(const std::string& path) {
  const std::string text = ReadJsonText(path);
  return ReadingFile(path, [&] { return Parse(text); });
}

void SaveRanges(const Ranges& ranges, const std::string& path) {
  OutputFile file(path);
  file.Write(Format("{{\n  \"{}\": {},\n  \"ranges\": {{", kVersionKey, kVersion));
  const char* separator = "";
  for (const auto& [name, range] : ranges) {
    const std::string quoted = Json(name).dump(-1, ' ', false, Json::error_handler_t::replace);
    file.Write(Format("{}\n    {}: [{}, {}]", std::exchange(separator, ","), quoted, range.first,
                      range.second));
  }
  file.Write("\n  }\n}\n");
  OutputFile::Commit({&file});
}

}  // namespace requant

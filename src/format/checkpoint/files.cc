#include "format/checkpoint/files.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "format/file/output_file.h"
#include "format/file/text.h"
#include "requant/plugin/format.h"

namespace requant::mxnet {
namespace {

namespace fs = std::filesystem;

constexpr const char* kParamsEnding = ".params";

std::string PrefixOf(const std::string& symbol_path) {
  for (const std::string_view ending : {kSymbolEnding, ".json"}) {
    if (HasEnding(symbol_path, ending))
      return symbol_path.substr(0, symbol_path.size() - ending.size());
  }
  return symbol_path;
}

/// Sorted, and spelled with the same folder as `path`.
std::vector<std::string> FilesBeside(const std::string& path, const char* ending) {
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name[0] != '.' && EndsWith(name, ending) && IsFile(folder + name)) {
      paths.push_back(folder + name);
    }
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

struct ParamsName {
  std::string prefix;
  std::optional<uint64_t> epoch;
};

ParamsName SplitParamsName(const std::string& path) {
  const std::string stem = WithoutEnd(path, kParamsEnding);
  const size_t dash = stem.rfind('-');
  // MXNet pads epochs to four digits, so `resnet-18` is not epoch 18 of `resnet`.
  if (dash != std::string::npos && stem.size() - dash > 4) {
    if (const auto epoch = ParseNumber<uint64_t>(stem.substr(dash + 1))) {
      return {stem.substr(0, dash), epoch};
    }
  }
  return {stem, std::nullopt};
}

std::vector<std::string> UnclaimedParamsFiles(const std::string& symbol_path) {
  std::set<std::string> claimed;
  for (const std::string& path : FilesBeside(symbol_path, ".json")) claimed.insert(PrefixOf(path));
  std::vector<std::string> unclaimed;
  for (const std::string& path : FilesBeside(symbol_path, kParamsEnding)) {
    if (claimed.count(SplitParamsName(path).prefix) == 0 &&
        claimed.count(WithoutEnd(path, kParamsEnding)) == 0) {
      unclaimed.push_back(path);
    }
  }
  return unclaimed;
}

}  // namespace

bool IsFile(const std::string& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

std::string FindSymbolFile(const std::string& path) {
  if (HasEnding(path, kParamsEnding)) {
    Fail(ErrorKind::kInvalidOption,
         "{}: this is a parameter file. Name the model's {} file, and this one with {}", path,
         kSymbolEnding, OptionName("LoadOptions::params"));
  }
  if (HasEnding(path, ".json")) return path;
  for (const std::string& candidate : {path + kSymbolEnding, path + ".json", path}) {
    if (IsFile(candidate)) return candidate;
  }
  std::error_code error;
  if (fs::is_directory(path, error)) {
    Fail(ErrorKind::kFileAccess, "{}: this is a folder. Name the model's {} file", path,
         kSymbolEnding);
  }
  Fail(ErrorKind::kFileAccess, "{0}: there is no such file, and no {0}{1}. Check the path", path,
       kSymbolEnding);
}

std::string FirstEpochPath(const std::string& symbol_path) {
  return PrefixOf(symbol_path) + "-0000" + kParamsEnding;
}

std::optional<std::string> FindLastEpoch(const std::string& symbol_path) {
  std::optional<std::string> last;
  std::optional<uint64_t> last_epoch;
  for (const std::string& path : FilesBeside(symbol_path, kParamsEnding)) {
    const ParamsName name = SplitParamsName(path);
    if (name.prefix == PrefixOf(symbol_path) && name.epoch > last_epoch) {
      last = path;
      last_epoch = name.epoch;
    }
  }
  return last;
}

std::vector<std::string> FindParamsFiles(const std::string& symbol_path) {
  const std::string prefix = PrefixOf(symbol_path);
  const std::optional<std::string> last = FindLastEpoch(symbol_path);
  // If `x-symbol.json` lies beside `x.json`, the numbered files are more likely its own.
  const bool has_rival = !HasEnding(symbol_path, kSymbolEnding) && IsFile(prefix + kSymbolEnding);
  if (last && !has_rival) return {*last};
  if (IsFile(prefix + kParamsEnding)) return {prefix + kParamsEnding};
  std::vector<std::string> unclaimed = UnclaimedParamsFiles(symbol_path);
  if (last && unclaimed.empty()) return {*last};
  return unclaimed;
}

void CheckCheckpointPath(const std::string& symbol_path) {
  const std::string params_path = FirstEpochPath(symbol_path);
  const std::string rival = PrefixOf(symbol_path) + ".json";
  if (!IsFile(symbol_path) && IsFile(params_path) && IsFile(rival)) {
    Fail(ErrorKind::kInvalidOption,
         "{}: saving it would replace {}, which belongs to {}. Choose another name", symbol_path,
         params_path, rival);
  }
  CheckWritable(symbol_path);
  CheckWritable(params_path);
}

}  // namespace requant::mxnet

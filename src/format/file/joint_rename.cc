// No call renames two files at once, but one link can redirect both. So each name first becomes a
// link to its own old contents, by way of `current` in a hidden folder:
//
//   x-0000.params -> .requant-*.switch/current/0      current -> old      old/0  old/1
//   x-symbol.json -> .requant-*.switch/current/1                          new/0  new/1
//
// One rename then points `current` at `new`, and the new files take the places of the links.

#include "format/file/joint_rename.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>

namespace requant {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSwitchEnding = ".switch";

class Switch {
 public:
  explicit Switch(const std::vector<Rename>& renames)
      : renames_(renames),
        folder_(fs::path(renames.back().from).replace_extension(kSwitchEnding)) {}
  Switch(const Switch&) = delete;
  Switch& operator=(const Switch&) = delete;

  /// Puts plain files in the places of the links: the old ones, unless Flip has succeeded.
  ~Switch() {
    std::error_code error;
    for (size_t index = 0; index < linked_; ++index) {
      const fs::path& name = renames_[index].to;
      fs::rename(File(side_, index), name, error);
      if (error == std::errc::no_such_file_or_directory) fs::remove(name, error);
      if (error) return;  // The links that remain need the folder.
    }
    if (linked_ > 0) SyncToDisk(folder_.parent_path());
    fs::remove_all(folder_, error);
  }

  /// Changes no name. False if the files cannot have links, or lie on different disks.
  bool Prepare() const {
    try {
      for (const char* side : {"old", "new"}) fs::create_directories(folder_ / side);
      fs::create_symlink("old", folder_ / "current");
      fs::create_symlink("new", folder_ / "next");
      for (size_t index = 0; index < renames_.size(); ++index) {
        const auto& [from, to] = renames_[index];
        if (fs::exists(to)) fs::create_hard_link(fs::canonical(to), File("old", index));
        fs::create_hard_link(from, File("new", index));
        fs::create_symlink(File("current", index).lexically_relative(to.parent_path()),
                           File("", index));
      }
    } catch (const fs::filesystem_error& error) {
      const int code = error.code().value();
      if (code == ENOSPC || code == EDQUOT || code == EIO) throw;
      return false;
    }
    for (const char* part : {"old", "new", ""}) SyncToDisk(folder_ / part);
    return true;
  }

  void Flip() {
    for (; linked_ < renames_.size(); ++linked_)
      fs::rename(File("", linked_), renames_[linked_].to);
    SyncToDisk(folder_.parent_path());
    fs::rename(folder_ / "next", folder_ / "current");
    side_ = "new";
    SyncToDisk(folder_);
    std::error_code harmless;
    for (const Rename& rename : renames_) fs::remove(rename.from, harmless);
  }

 private:
  fs::path File(const char* side, size_t index) const {
    return folder_ / side / std::to_string(index);
  }

  const std::vector<Rename>& renames_;
  fs::path folder_;
  size_t linked_ = 0;
  const char* side_ = "old";
};

/// Takes all the old files away, the last one first, so that none is ever seen beside a new one.
void RenameWithoutLinks(const std::vector<Rename>& renames) {
  std::vector<Rename> steps;
  for (auto rename = renames.rbegin(); rename != renames.rend(); ++rename) {
    if (fs::exists(rename->to))
      steps.push_back({rename->to, fs::path(rename->from).replace_extension(".old")});
  }
  const size_t old_count = steps.size();
  steps.insert(steps.end(), renames.begin(), renames.end());
  std::error_code error;
  for (size_t done = 0; done < steps.size(); ++done) {
    try {
      fs::rename(steps[done].from, steps[done].to);
    } catch (const fs::filesystem_error&) {
      while (done-- > 0 && !error) fs::rename(steps[done].to, steps[done].from, error);
      throw;
    }
  }
  for (size_t index = 0; index < old_count; ++index) fs::remove(steps[index].to, error);
}

bool LeadsIntoSwitch(const fs::path& link_text) {
  const fs::path current = link_text.parent_path();
  return current.filename() == "current" && current.parent_path().extension() == kSwitchEnding;
}

}  // namespace

void RenameJointly(const std::vector<Rename>& renames) {
  if (renames.size() == 1) return fs::rename(renames[0].from, renames[0].to);
  if (!fs::exists(renames.back().to)) return RenameWithoutLinks(renames);
  Switch files(renames);
  files.Prepare() ? files.Flip() : RenameWithoutLinks(renames);
}

fs::path FileToReplace(const fs::path& path, std::error_code& error) {
  constexpr int kMostLinks = 40;
  fs::path file = fs::absolute(path, error);
  for (int links = 0; !error && links < kMostLinks; ++links) {
    std::error_code no_link;
    const fs::path text = fs::read_symlink(file, no_link);
    if (no_link || LeadsIntoSwitch(text))
      return fs::weakly_canonical(file.parent_path(), error) / file.filename();
    file = file.parent_path() / text;
  }
  if (!error) error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
  return {};
}

int SyncToDisk(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return errno;
  const int code = fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
  close(descriptor);
  return code;
}

}  // namespace requant

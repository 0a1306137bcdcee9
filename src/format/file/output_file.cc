#include "format/file/output_file.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <random>
#include <utility>

#include "format/file/joint_rename.h"
#include "format/file/text.h"
#include "requant/interrupt.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void FailToWrite(const std::string& path, int code) {
  const char* remedy = "Choose a folder that you can write to";
  if (code == ENOENT || code == ENOTDIR) remedy = "Make its folder first";
  if (code == ENOSPC || code == EDQUOT || code == EFBIG) remedy = "Make room, or use another disk";
  if (code == ENAMETOOLONG) remedy = "Choose a shorter name";
  Fail(ErrorKind::kFileAccess, "{}: cannot write it: {}. {}", path, SystemMessage(code), remedy);
}

std::atomic<int> unfinished_files{0};
std::atomic<int> deferred_signal{0};

void StopIfSignalled(const std::string& path) {
  if (deferred_signal != 0) Fail("{}: it was not written, since the program was stopped", path);
}

}  // namespace

void RaiseAfterWrites(int signal) {
  deferred_signal = signal;
  if (unfinished_files == 0) std::raise(signal);
}

OutputFile::SignalDelay::SignalDelay() { ++unfinished_files; }

OutputFile::SignalDelay::~SignalDelay() {
  if (--unfinished_files == 0 && deferred_signal != 0) std::raise(deferred_signal.exchange(0));
}

void CheckWritable(const std::string& path) { const OutputFile trial(path); }

OutputFile::OutputFile(const std::string& path) : path_(path) {
  if (path.empty()) Fail(ErrorKind::kInvalidOption, "the output's path is empty. Name a file");
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error == std::errc::filename_too_long) FailToWrite(path, error.value());
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    Fail(ErrorKind::kFileAccess, "{}: cannot write it: this is {}. Name a file", path,
         fs::is_directory(status) ? "a folder" : "a pipe or a device");
  }
  const fs::path target = FileToReplace(path, error);
  if (error) FailToWrite(path, error.value());
  // A rename would replace even a write-protected file.
  if (fs::exists(status) && access(path.c_str(), W_OK) != 0) {
    Fail(ErrorKind::kFileAccess, "{}: cannot write it: {}. Remove it, or choose another name", path,
         SystemMessage(errno));
  }
  target_ = target;
  std::random_device random;
  temporary_ = target.parent_path() / Format(".requant-{:08x}{:08x}.tmp", random(), random());
  file_ = std::fopen(temporary_.c_str(), "wbxe");
  if (file_ == nullptr) FailToWrite(path, errno);
  if (fs::exists(status)) fs::permissions(temporary_, status.permissions(), error);
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::Write(std::string_view bytes) {
  constexpr size_t kPieceBytes = size_t{16} << 20;
  for (size_t start = 0; start < bytes.size(); start += kPieceBytes) {
    StopIfSignalled(path_);
    const std::string_view piece = bytes.substr(start, kPieceBytes);
    if (std::fwrite(piece.data(), 1, piece.size(), file_) != piece.size())
      FailToWrite(path_, errno);
  }
}

void OutputFile::Flush() {
  if (std::fclose(std::exchange(file_, nullptr)) != 0) FailToWrite(path_, errno);
  // By path, since a library may have put a file of its own there.
  if (const int code = SyncToDisk(temporary_); code != 0) FailToWrite(path_, code);
}

void OutputFile::Commit(std::initializer_list<OutputFile*> files) {
  std::vector<Rename> renames;
  for (OutputFile* file : files) {
    StopIfSignalled(file->path_);
    file->Flush();
    renames.push_back({file->temporary_, file->target_});
  }
  try {
    RenameJointly(renames);
  } catch (const fs::filesystem_error& error) {
    FailToWrite((*std::prev(files.end()))->path_, error.code().value());
  }
  for (OutputFile* file : files) file->temporary_.clear();
  // The files are whole by now, so a folder that cannot be synced is no failure.
  for (const OutputFile* file : files) SyncToDisk(fs::path(file->target_).parent_path());
}

}  // namespace requant

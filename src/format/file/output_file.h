#pragma once

#include <cstdio>
#include <initializer_list>
#include <string>
#include <string_view>

namespace requant {

/// Throws unless a file can be made or replaced at `path`.
void CheckWritable(const std::string& path);

/// A file that appears whole or not at all. Until Commit, it is a hidden file in the same folder,
/// which the destructor removes.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void Write(std::string_view bytes);
  /// For a library that must be given a path, in place of Write.
  const std::string& temporary_path() const { return temporary_; }

  /// Puts all the files on disk, and only then gives them their names, all at once. The last is the
  /// one by which a reader finds the others.
  static void Commit(std::initializer_list<OutputFile*> files);

 private:
  /// Makes RaiseAfterWrites wait for the end of its life.
  struct SignalDelay {
    SignalDelay();
    SignalDelay(const SignalDelay&) = delete;
    SignalDelay& operator=(const SignalDelay&) = delete;
    ~SignalDelay();
  };

  void Flush();

  SignalDelay delay_;
  std::string path_;
  std::string target_;  ///< `path_`, with links followed.
  std::string temporary_;
  std::FILE* file_ = nullptr;
};

}  // namespace requant

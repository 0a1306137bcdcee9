#pragma once

#include <string>
#include <vector>

namespace requant::test {

/// A new folder, removed with its contents at the end. Its name has a space and an accent.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  /// Makes subfolders as needed, and returns the file's path.
  std::string Write(const std::string& name, const std::string& bytes) const;
  std::string Read(const std::string& name) const;
  /// The names in the folder, hidden ones too, sorted.
  std::vector<std::string> List() const;

 private:
  std::string path_;
};

}  // namespace requant::test

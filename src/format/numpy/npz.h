#pragma once

// NumPy's file for several arrays: a zip archive of .npy files.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "format/numpy/npy.h"

struct zip;

namespace requant {

bool IsZipFile(const std::string& path);

class NpzFile {
 public:
  explicit NpzFile(const std::string& path);

  /// In the archive's order, without ".npy".
  const std::vector<std::string>& names() const { return names_; }
  /// The reader may outlive this object.
  NpyReader Open(const std::string& name) const;

 private:
  std::string path_;
  std::shared_ptr<zip> archive_;
  std::vector<std::string> names_;
  std::map<std::string, uint64_t> members_;
};

}  // namespace requant

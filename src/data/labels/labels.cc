#include "data/labels/labels.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "format/file/text.h"
#include "format/numpy/npy.h"
#include "format/numpy/npz.h"
#include "requant/data.h"

namespace requant {
namespace {

std::vector<LabelRow> ReadLabelArray(const std::string& path) {
  const Tensor array = NpyReader(std::make_unique<InputFile>(path)).ReadAll();
  if (array.shape().rank() > 0 && array.size() != array.shape()[0]) {
    Fail(ErrorKind::kInvalidFile,
         "{}: its shape is {}, but labels are one number a sample. Take the argmax of one-hot rows",
         path, array.shape());
  }
  std::vector<LabelRow> rows;
  for (const double value : array.ToVector<double>()) {
    const auto label = ClassNumber(value);
    if (!label) {
      Fail(ErrorKind::kInvalidFile,
           "{}: element {} is {}, not a class number. Give whole numbers from 0", path, rows.size(),
           value);
    }
    rows.push_back({"", *label, 0});
  }
  return rows;
}

std::vector<LabelRow> ReadRows(const std::string& path) {
  if (IsZipFile(path))
    Fail(ErrorKind::kInvalidFile, "{}: this is an archive. Give labels as an .npy, or as text",
         path);
  std::vector<LabelRow> rows = IsNpyFile(path) ? ReadLabelArray(path) : ReadLabelTable(path);
  if (rows.empty())
    Fail(ErrorKind::kInvalidFile, "{}: it holds no labels. Give one class number for each sample",
         path);
  return rows;
}

std::vector<int64_t> InOrder(const std::vector<LabelRow>& rows, const std::string& path,
                             size_t count, const std::string& data) {
  if (rows.size() != count) {
    const int64_t line = rows[std::min(count, rows.size() - 1)].line;
    Fail(ErrorKind::kInvalidInput,
         "{}{}: it has {} labels, but {} has {} samples. Give one label for each", path,
         line > 0 ? Format(", line {}", line) : "", rows.size(), data, count);
  }
  std::vector<int64_t> labels(count);
  std::transform(rows.begin(), rows.end(), labels.begin(),
                 [](const LabelRow& row) { return row.label; });
  return labels;
}

std::string Normalized(std::string path) {
  std::replace(path.begin(), path.end(), '\\', '/');
  return std::filesystem::path(path).lexically_normal();
}

/// "a/b/c" gives "b/c" and "c".
std::vector<std::string> ShorterPaths(const std::string& path) {
  std::vector<std::string> paths;
  for (size_t at = path.find('/'); at != std::string::npos; at = path.find('/', at + 1)) {
    paths.push_back(path.substr(at + 1));
  }
  return paths;
}

/// Finds a file's row even if the table's paths begin at another folder than the data's.
class RowIndex {
 public:
  RowIndex(const std::vector<LabelRow>& rows, const std::string& path) : path_(path) {
    for (const LabelRow& row : rows) {
      const std::string file = Normalized(row.file);
      const auto [entry, is_new] = by_path_.emplace(file, &row);
      if (!is_new) RequireSameLabel(*entry->second, row, row.file);
      for (std::string& end : ShorterPaths(file)) by_end_.emplace(std::move(end), &row);
    }
  }

  const LabelRow* Find(const std::string& file) const {
    if (const LabelRow* row = Exactly(file)) return row;
    const auto [first, last] = by_end_.equal_range(file);
    for (auto other = first; other != last; ++other) {
      RequireSameLabel(*first->second, *other->second, file);
    }
    if (first != last) return first->second;
    for (const std::string& end : ShorterPaths(file)) {
      if (const LabelRow* row = Exactly(end)) return row;
    }
    return Exactly(std::filesystem::path(file).replace_extension());
  }

 private:
  const LabelRow* Exactly(const std::string& file) const {
    const auto found = by_path_.find(file);
    return found == by_path_.end() ? nullptr : found->second;
  }

  void RequireSameLabel(const LabelRow& a, const LabelRow& b, const std::string& file) const {
    if (a.label == b.label) return;
    Fail(ErrorKind::kInvalidFile,
         "{}, line {}: it labels '{}' {}, but line {} labels it {}. Remove one of them", path_,
         b.line, file, b.label, a.line, a.label);
  }

  const std::string& path_;
  std::map<std::string, const LabelRow*> by_path_;
  std::multimap<std::string, const LabelRow*> by_end_;
};

}  // namespace

std::vector<int64_t> LabelsInOrder(const std::string& path, int64_t count,
                                   const std::string& data) {
  return InOrder(ReadRows(path), path, count, data);
}

std::vector<int64_t> LabelsOfFiles(const std::string& path, const std::vector<std::string>& files,
                                   const std::string& data) {
  const std::vector<LabelRow> rows = ReadRows(path);
  if (rows[0].file.empty()) return InOrder(rows, path, files.size(), data);
  const RowIndex index(rows, path);
  std::map<const LabelRow*, std::string> taken;
  std::vector<int64_t> labels;
  for (const std::string& file : files) {
    const LabelRow* row = index.Find(file);
    if (row == nullptr) {
      // The same accent has other bytes in a Windows code page, and again in a name from macOS.
      const bool is_ascii =
          std::all_of(file.begin(), file.end(), [](unsigned char byte) { return byte < 0x80; });
      Fail(ErrorKind::kInvalidInput,
           "{}: no line labels '{}' of {}; line {}, for one, names '{}'. Add a line for it{}", path,
           file, data, rows[0].line, rows[0].file,
           is_ascii ? ""
                    : ". If there is one, its accents are encoded in another way: save the table "
                      "as UTF-8, with the names as the folder lists them");
    }
    if (const auto [other, is_new] = taken.emplace(row, file); !is_new) {
      Fail(ErrorKind::kInvalidInput,
           "{}, line {}: '{}' could be '{}' or '{}'. Give each a line, with its path inside {}",
           path, row->line, row->file, other->second, file, data);
    }
    labels.push_back(row->label);
  }
  return labels;
}

}  // namespace requant

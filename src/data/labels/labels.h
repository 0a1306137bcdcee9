#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace requant {

/// Nothing unless the value is whole and not negative.
std::optional<int64_t> ClassNumber(double value);

struct LabelRow {
  std::string file;  ///< Empty where labels go by their order.
  int64_t label = 0;
  int64_t line = 0;  ///< 0 in an .npy.
};

/// A text table: one label a line, a file and a label a line, or MXNet's .lst.
std::vector<LabelRow> ReadLabelTable(const std::string& path);

/// The labels of `count` samples that have no names, in the order of the label file.
std::vector<int64_t> LabelsInOrder(const std::string& path, int64_t count, const std::string& data);

/// The labels of files, whose paths are relative to the folder `data`: by name if the label file
/// has names, else in order.
std::vector<int64_t> LabelsOfFiles(const std::string& path, const std::vector<std::string>& files,
                                   const std::string& data);

}  // namespace requant

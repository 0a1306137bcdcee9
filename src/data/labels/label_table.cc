#include <algorithm>
#include <cmath>

#include "data/labels/labels.h"
#include "format/file/input_file.h"
#include "format/file/text.h"

namespace requant {
namespace {

using Fields = std::vector<std::string>;

struct Line {
  std::string_view text;
  int64_t number;
};

/// Without the lines that hold only separators, as a spreadsheet writes for an empty row.
std::vector<Line> SplitLines(std::string_view text) {
  std::vector<Line> lines;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (!Trimmed(line, " \t,;\"").empty()) lines.push_back({Trimmed(line, " "), number});
    text.remove_prefix(line.size());
    text.remove_prefix(StartsWith(text, "\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  }
  return lines;
}

/// Most lines decide, since a file's name may hold any of these.
char FindSeparator(const std::vector<Line>& lines) {
  for (const char separator : {'\t', ';', ','}) {
    const size_t count = std::count_if(lines.begin(), lines.end(), [&](const Line& line) {
      return line.text.find(separator) != std::string_view::npos;
    });
    if (2 * count > lines.size()) return separator;
  }
  return ' ';
}

Fields SplitFields(std::string_view line, char separator) {
  Fields fields(1);
  // Only the last space separates: the others are part of the name.
  const size_t first_split = separator == ' ' ? line.rfind(' ') : 0;
  bool in_quotes = false;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"' && in_quotes && line.substr(i + 1, 1) == "\"") {
      fields.back() += line[++i];
    } else if (line[i] == '"' && (in_quotes || Trimmed(fields.back()).empty())) {
      in_quotes = !in_quotes;
    } else if (line[i] == separator && !in_quotes && i >= first_split) {
      fields.emplace_back();
    } else {
      fields.back() += line[i];
    }
  }
  for (std::string& field : fields) field = std::string(Trimmed(field));
  while (fields.size() > 1 && fields.back().empty()) fields.pop_back();
  return fields;
}

bool IsNumber(const std::string& field) { return ParseNumber<double>(field).has_value(); }

/// Lines without a number above the rows are titles and a header. Were one a row after all, its
/// sample would lack a label, which is noticed.
size_t FindFirstRow(const std::vector<Line>& lines, char separator) {
  constexpr size_t kMaxTitleLines = 8;
  for (size_t i = 0; i < std::min(lines.size(), kMaxTitleLines + 1); ++i) {
    const Fields fields = SplitFields(lines[i].text, separator);
    if (std::any_of(fields.begin(), fields.end(), IsNumber)) return i;
  }
  return std::min<size_t>(lines.size(), 1);
}

struct Columns {
  size_t count;
  size_t label;
  std::optional<size_t> file;
};

std::optional<size_t> FindColumn(const Fields& header, const Fields& titles) {
  for (const std::string& title : titles) {
    for (size_t column = 0; column < header.size(); ++column) {
      if (Lowercase(header[column]) == title) return column;
    }
  }
  return std::nullopt;
}

std::optional<Columns> ChooseColumns(const Fields& header, const Fields& row) {
  const auto label = FindColumn(header, {"label", "class", "target"});
  const auto file = FindColumn(header, {"file", "filename", "path", "image", "name"});
  if (label && file) return Columns{header.size(), *label, file};
  if (row.size() == 1) return Columns{1, 0, std::nullopt};
  if (row.size() == 2) {
    const size_t column = label.value_or(IsNumber(row[0]) && !IsNumber(row[1]) ? 0 : 1);
    if (column < 2) return Columns{2, column, 1 - column};
  }
  const bool is_lst = row.size() == 3 && IsNumber(row[0]) && IsNumber(row[1]) && !IsNumber(row[2]);
  if (is_lst) return Columns{3, 1, 2};
  return std::nullopt;
}

LabelRow ParseRow(const Fields& fields, const Columns& columns, int64_t line) {
  if (fields.size() > columns.count) {
    Fail(
        "it has {} columns, but the table has {}. Give one label a line, and quote a name that "
        "holds the separator",
        fields.size(), columns.count);
  }
  const auto field = [&](size_t column) { return column < fields.size() ? fields[column] : ""; };
  const std::string text = field(columns.label);
  if (text.empty()) Fail("'{}' has no label. Add its class number", fields[0].substr(0, 200));
  const auto label = ClassNumber(ParseNumber<double>(text).value_or(-1));
  if (!label) Fail("'{}' is not a class number. Give a whole number from 0", text.substr(0, 200));
  if (!columns.file) return {"", *label, line};
  if (field(*columns.file).empty()) Fail("it has no file name. Add one, or remove the line");
  return {field(*columns.file), *label, line};
}

}  // namespace

std::optional<int64_t> ClassNumber(double value) {
  if (!(value >= 0 && value <= INT32_MAX) || value != std::floor(value)) return std::nullopt;
  return static_cast<int64_t>(value);
}

std::vector<LabelRow> ReadLabelTable(const std::string& path) {
  const std::string text = ReadText(path);
  const std::vector<Line> lines = SplitLines(text);
  const char separator = FindSeparator(lines);
  const size_t first = FindFirstRow(lines, separator);
  const Fields header = first > 0 ? SplitFields(lines[first - 1].text, separator) : Fields();
  std::optional<Columns> columns;
  std::vector<LabelRow> rows;
  for (size_t i = first; i < lines.size(); ++i) {
    const Line& line = lines[i];
    const Fields fields = SplitFields(line.text, separator);
    ReadingFile(Format("{}, line {}", path, line.number), [&] {
      if (!columns) columns = ChooseColumns(header, fields);
      if (!columns) {
        Fail(
            "it has {} columns. Give a file and one label, or title two columns 'file' and 'label'",
            fields.size());
      }
      rows.push_back(ParseRow(fields, *columns, line.number));
    });
  }
  return rows;
}

}  // namespace requant

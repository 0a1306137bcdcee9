#pragma once

// The library's results that more than one command shows.

#include <string>
#include <vector>

#include "output/json.h"
#include "output/text.h"
#include "requant/compare.h"
#include "requant/convert.h"
#include "requant/inspect.h"
#include "requant/model.h"

namespace requant::cli {

/// One row a tensor: `title`, and then its name, type and shape.
Rows TensorRows(const std::string& title, const std::vector<TensorInfo>& tensors);
Json TensorsJson(const std::vector<TensorInfo>& tensors);

/// As in "20 in int8, 1 in float (conv0)".
std::string LayersText(const ModelSummary& summary);

/// Names two models by their files, without the folders.
std::string ReportTitle(const std::string& int8_path, const std::string& float_path);

/// One line an output.
std::vector<std::string> OutputErrorLines(const Comparison& comparison);
/// The speed and the verdict. For a damaged model, `quantize_call` is the words of a call that
/// would make it again, to which the nodes at fault are added as the next thing to try.
Rows VerdictRows(const Comparison& comparison, std::vector<std::string> quantize_call);
Json ComparisonJson(const Comparison& comparison);

std::string NotCheckedText(const SavedModel& saved, const char* data_flag);
void PrintWarnings(const std::vector<std::string>& warnings);

}  // namespace requant::cli

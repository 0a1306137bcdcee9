#pragma once

// An .npz with the array `requant_statistics`, which is the format's version, and four streams:
// `integers`, `floats`, `doubles` and `text`. Each list is its length among the integers, and then
// its elements in their own stream. Visit() gives the order.

#include <string>

#include "quantize/statistics/statistics.h"

namespace requant {

void SaveStatistics(const Statistics& statistics, const std::string& path);
Statistics LoadStatistics(const std::string& path);

}  // namespace requant

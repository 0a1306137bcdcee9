#pragma once

#include <string>
#include <vector>

#include "requant/model.h"

namespace requant {

/// Save, without reading the file back.
std::vector<std::string> WriteModelFiles(const Model& model, const std::string& path);

}  // namespace requant

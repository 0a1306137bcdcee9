#pragma once

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "requant/data.h"
#include "requant/plugin/graph.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace requant::test {

/// A model whose first output is its first input.
inline Model ModelWithInputs(const std::vector<std::string>& names,
                             const std::optional<Shape>& shape = {}) {
  GraphBuilder builder;
  for (const std::string& name : names) builder.Add(Node::Input(name, {}, shape));
  return Model(std::move(builder).Finish({{"", {0, 0}}}));
}

inline std::vector<float> ValuesOf(const Batch& batch, const std::string& input = "data") {
  return batch.feed.at(input).ToVector<float>();
}

class DataFixture : public testing::Test {
 protected:
  /// Also checks that the source knew its size.
  std::vector<Batch> ReadAll(const std::string& path) const {
    const auto source = OpenData(path, model, options);
    std::vector<Batch> batches;
    while (std::optional<Batch> batch = source->Next()) batches.push_back(std::move(*batch));
    EXPECT_EQ(source->size(), batches.size());
    return batches;
  }
  std::string ErrorFor(const std::string& path) const {
    return ErrorOf([&] { ReadAll(path); });
  }

  const TempFolder folder;
  Model model = ModelWithInputs({"data"});
  DataOptions options;
};

}  // namespace requant::test

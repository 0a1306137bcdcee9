#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "requant/data.h"
#include "requant/model.h"

namespace requant {

/// Hands on the batches of other data, and holds its first samples against what the models show of
/// the data that they were made for. See docs/files.md.
class CheckedData final : public DataSource {
 public:
  /// `data` must outlive this object.
  CheckedData(DataSource& data, const std::vector<Model>& models);
  ~CheckedData() override;

  std::optional<Batch> Next() override;
  std::optional<int64_t> size() const override { return data_.size(); }

  /// For the batches read so far: each input that is plainly in the wrong scale or layout.
  std::vector<std::string> warnings() const;

 private:
  struct Impl;

  DataSource& data_;
  std::unique_ptr<Impl> impl_;
};

}  // namespace requant

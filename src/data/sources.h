#pragma once

// The kinds of data that OpenData chooses among. `files` are relative to `folder`.

#include <memory>
#include <string>
#include <vector>

#include "requant/data.h"

namespace requant {

/// An .npy or .npz whose arrays count samples along their first axis.
std::unique_ptr<DataSource> OpenSampleArrays(const std::string& path, const Model& model,
                                             const DataOptions& options);

std::unique_ptr<DataSource> OpenFeedFiles(const std::string& folder, std::vector<std::string> files,
                                          const Model& model, const DataOptions& options);

std::unique_ptr<DataSource> OpenPictureFiles(const std::string& folder,
                                             std::vector<std::string> files, const Model& model,
                                             const DataOptions& options);

std::unique_ptr<DataSource> OpenPictureRecords(const std::string& path, const Model& model,
                                               const DataOptions& options);

/// Deals numbered items out in batches, up to a limit, and adds their labels if there are any.
class BatchedSource : public DataSource {
 public:
  std::optional<Batch> Next() final;
  std::optional<int64_t> size() const final { return (count_ + batch_size_ - 1) / batch_size_; }

 protected:
  BatchedSource(int64_t count, std::optional<int64_t> limit, int batch_size,
                std::vector<int64_t> labels);

 private:
  /// Called with each item once, in order.
  virtual Batch Read(int64_t first, int64_t count) = 0;

  int64_t count_;
  int64_t batch_size_;
  std::vector<int64_t> labels_;
  int64_t next_ = 0;
  bool is_reading_ = false;
};

}  // namespace requant

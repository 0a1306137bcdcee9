#pragma once

#include <deque>
#include <map>
#include <set>

#include "data/decoder_feeds.h"
#include "requant/compare.h"
#include "requant/plugin/format.h"

namespace requant {

/// Calls `visit(batch)` for each batch and reports progress. An error gets the batch's origin.
template <class Visit>
void ForEachBatch(DataSource& data, const ProgressCallback& on_progress, const Visit& visit) {
  int64_t done = 0;
  while (const std::optional<Batch> batch = data.Next()) {
    try {
      WithErrorKind(ErrorKind::kInvalidInput, [&] { visit(*batch); });
    } catch (const Error& error) {
      if (batch->origin.empty()) throw;
      Fail(error.kind(), "{}: {}", batch->origin, error.what());
    }
    ++done;
    if (on_progress) on_progress(done, data.size());
  }
  if (done == 0) Fail(ErrorKind::kInvalidInput, "the data has no samples. Give at least one");
}

/// What FittedBatches has counted, or else the extent of the first axis of the first array.
inline int64_t SampleCount(const Batch& batch) {
  if (batch.samples) return *batch.samples;
  if (batch.feed.empty()) return 1;
  const Shape& shape = batch.feed.begin()->second.shape();
  return shape.rank() > 0 ? shape[0] : 1;
}

/// Hands batches on, with their count of samples. For a model that runs only on the batch that it
/// declares, it regroups them, and fills the last one up with copies. For a decoder, it makes the
/// inputs that follow from the token ids.
class FittedBatches final : public DataSource {
 public:
  /// `source` must outlive this object.
  FittedBatches(DataSource& source, const Model& model);

  std::optional<Batch> Next() override;
  std::optional<int64_t> size() const override;

 private:
  std::optional<Batch> NextRegrouped();
  /// Nothing if it is open, or if the feed differs from what is declared in more than that.
  std::optional<int64_t> DeclaredBatch(const Feed& feed) const;
  bool Takes(const Feed& feed, int64_t declared) const;
  void Split(const Batch& batch);
  Batch Join();

  DataSource& source_;
  Model model_;
  DecoderFeeds decoder_;
  std::map<std::string, int> axes_;
  std::set<int64_t> taken_;  // The sizes of batch that were tried.
  bool regroups_ = false;
  bool has_ended_ = false;
  int64_t declared_ = 0;
  std::deque<Batch> waiting_;   // Single samples.
  std::optional<Batch> ready_;  // It follows them as it is.
};

}  // namespace requant

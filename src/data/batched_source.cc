#include <algorithm>
#include <utility>

#include "data/sources.h"
#include "requant/plugin/format.h"

namespace requant {

BatchedSource::BatchedSource(int64_t count, std::optional<int64_t> limit, int batch_size,
                             std::vector<int64_t> labels)
    : count_(std::min(count, limit.value_or(count))),
      batch_size_(batch_size),
      labels_(std::move(labels)) {}

std::optional<Batch> BatchedSource::Next() {
  if (next_ == count_) return std::nullopt;
  const int64_t first = next_;
  // A reader that threw was left in mid-batch, where samples and labels no longer line up.
  if (std::exchange(is_reading_, true)) {
    Fail("the data cannot be read past an error. Open it again");
  }
  const int64_t end = std::min(first + batch_size_, count_);
  Batch batch = WithErrorKind(ErrorKind::kInvalidFile, [&] { return Read(first, end - first); });
  is_reading_ = false;
  next_ = end;
  if (!labels_.empty()) batch.labels.assign(labels_.begin() + first, labels_.begin() + end);
  return batch;
}

}  // namespace requant

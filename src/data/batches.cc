#include "data/batches.h"

#include <algorithm>
#include <utility>

#include "data/batch_axes.h"
#include "graph/inference/inference.h"

namespace requant {

FittedBatches::FittedBatches(DataSource& source, const Model& model)
    : source_(source), model_(model), decoder_(model), axes_(BatchAxes(model)) {}

std::optional<int64_t> FittedBatches::size() const {
  return regroups_ || decoder_.takes_steps() ? std::nullopt : source_.size();
}

std::optional<int64_t> FittedBatches::DeclaredBatch(const Feed& feed) const {
  const int64_t count = ExtentOfBatch(feed, axes_);
  std::optional<int64_t> declared;
  for (const TensorInfo& input : model_.inputs()) {
    const auto fed = feed.find(input.name);
    if (fed == feed.end()) continue;  // It has a default, or a run will say that it is missing.
    if (!input.shape) return std::nullopt;
    const Shape& shape = fed->second.shape();
    const int batch_axis = axes_.at(input.name);
    if (shape.rank() != input.shape->rank()) return std::nullopt;
    if (shape.rank() == 0) continue;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int64_t extent = (*input.shape)[axis];
      if (axis != batch_axis && extent != Shape::kOpen && extent != shape[axis])
        return std::nullopt;
    }
    const int64_t extent = (*input.shape)[batch_axis];
    if (extent < 1 || shape[batch_axis] != count || declared.value_or(extent) != extent)
      return std::nullopt;
    declared = extent;
  }
  return declared;
}

bool FittedBatches::Takes(const Feed& feed, int64_t declared) const {
  const Graph& graph = model_.graph();
  const int64_t count = ExtentOfBatch(feed, axes_);
  std::map<std::string, Shape> given;
  std::map<std::string, Shape> own;
  for (const auto& [name, axis] : axes_) {
    if (feed.count(name) == 0) continue;
    own[name] = given[name] = feed.at(name).shape();
    if (own[name].rank() > 0) own[name][axis] = declared;
  }
  std::optional<EdgeMap<std::optional<Shape>>> at_declared;
  try {
    at_declared = InferShapes(graph, own);
    const EdgeMap<std::optional<Shape>> at_given = InferShapes(graph, given);
    // A reshape to (4, -1) takes one sample too, but deals it out to four rows.
    return declared == 1 ||
           std::none_of(graph.outputs.begin(), graph.outputs.end(), [&](const Output& output) {
             const std::optional<Shape>& shape = at_given[output.edge];
             return shape && shape->rank() > 0 && (*shape)[0] == declared && count != declared;
           });
  } catch (const Error&) {
    // If it takes neither, a run will say why.
    return !at_declared;
  }
}

void FittedBatches::Split(const Batch& batch) {
  const int64_t count = ExtentOfBatch(batch.feed, axes_);
  for (int64_t sample = 0; sample < count; ++sample) {
    Batch& one = waiting_.emplace_back();
    one.origin = batch.origin;
    if (sample < static_cast<int64_t>(batch.labels.size())) one.labels = {batch.labels[sample]};
    for (const auto& [name, axis] : axes_) {
      if (batch.feed.count(name) == 0) continue;
      const Tensor& all = batch.feed.at(name);
      one.feed[name] = all.shape().rank() > 0 ? SamplesOf(all, axis, sample, 1) : all.Clone();
    }
  }
}

Batch FittedBatches::Join() {
  const Batch& first = waiting_.front();
  const auto fits_first = [&](const Batch& other) {
    return std::all_of(first.feed.begin(), first.feed.end(), [&](const Feed::value_type& input) {
      const auto same = other.feed.find(input.first);
      return same != other.feed.end() && same->second.shape() == input.second.shape() &&
             same->second.dtype() == input.second.dtype();
    });
  };
  const auto last = waiting_.begin() + std::min(declared_, static_cast<int64_t>(waiting_.size()));
  const int64_t count = std::find_if_not(waiting_.begin(), last, fits_first) - waiting_.begin();
  Batch batch{first.feed, {}, first.origin, count};
  for (auto& [name, tensor] : batch.feed) {
    if (tensor.shape().rank() == 0) continue;
    std::vector<Tensor> samples;
    samples.reserve(declared_);
    for (int64_t slot = 0; slot < declared_; ++slot)
      samples.push_back(waiting_[slot % count].feed.at(name));
    tensor = JoinSamples(samples, axes_.at(name));
  }
  for (int64_t sample = 0; sample < count; ++sample) {
    const std::vector<int64_t>& labels = waiting_.front().labels;
    batch.labels.insert(batch.labels.end(), labels.begin(), labels.end());
    waiting_.pop_front();
  }
  return batch;
}

std::optional<Batch> FittedBatches::Next() {
  if (std::optional<Batch> step = decoder_.Next()) return step;
  std::optional<Batch> batch = NextRegrouped();
  if (!batch) return std::nullopt;
  decoder_.Start(std::move(*batch));
  return decoder_.Next();
}

std::optional<Batch> FittedBatches::NextRegrouped() {
  while (!has_ended_ && !ready_ &&
         (waiting_.empty() || static_cast<int64_t>(waiting_.size()) < declared_)) {
    std::optional<Batch> batch = source_.Next();
    has_ended_ = !batch;
    if (has_ended_) break;
    const int64_t count = ExtentOfBatch(batch->feed, axes_);
    const std::optional<int64_t> declared =
        batch->samples || count == 0 ? std::nullopt : DeclaredBatch(batch->feed);
    if (declared && !regroups_ && count != *declared && taken_.insert(count).second)
      regroups_ = !Takes(batch->feed, *declared);
    if (declared && regroups_) {
      declared_ = *declared;
      Split(*batch);
    } else {
      if (!batch->samples) batch->samples = count;
      ready_ = std::move(batch);
    }
  }
  if (!waiting_.empty()) return Join();
  return std::exchange(ready_, std::nullopt);
}

}  // namespace requant

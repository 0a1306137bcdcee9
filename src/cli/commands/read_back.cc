#include "commands/read_back.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "commands/random_feed.h"
#include "output/describe.h"
#include "requant/convert.h"
#include "requant/error.h"
#include "requant/inspect.h"

namespace requant::cli {
namespace {

bool HasNan(const NamedTensor& output) {
  const std::vector<float> values = output.tensor.ToVector<float>();
  return std::any_of(values.begin(), values.end(), [](float value) { return std::isnan(value); });
}

/// Cuts an axis, or repeats it from its start. So indices and masks stay valid.
Tensor WithExtent(const Tensor& given, int axis, int64_t extent) {
  const Tensor tensor = given.As(Layout::kRowMajor);
  Shape shape = tensor.shape();
  const int64_t old_extent = shape[axis];
  if (extent == old_extent || tensor.size() == 0) return given;
  shape[axis] = extent;
  Tensor resized(tensor.dtype(), shape);
  const size_t bytes = shape.size(axis + 1, shape.rank()) * SizeOf(tensor.dtype());
  for (int64_t place = 0; place < shape.size(0, axis + 1); ++place) {
    const int64_t from = place / extent * old_extent + place % extent % old_extent;
    std::memcpy(static_cast<char*>(resized.raw()) + place * bytes,
                static_cast<const char*>(tensor.raw()) + from * bytes, bytes);
  }
  return resized;
}

/// The new extent of an open axis. `leads` is true of an input's first, which is usually the batch.
using Resizing = int64_t (*)(int64_t extent, bool leads);

Feed Resized(const Model& model, Feed feed, Resizing resizing) {
  for (const TensorInfo& input : model.inputs()) {
    Tensor& tensor = feed.at(input.name);
    const int rank = tensor.shape().rank();
    const bool is_declared = input.shape && input.shape->rank() == rank;
    bool leads = true;
    for (int axis = 0; axis < rank; ++axis) {
      if (is_declared ? (*input.shape)[axis] != Shape::kOpen : axis > 0) continue;
      tensor = WithExtent(tensor, axis, resizing(tensor.shape()[axis], leads));
      leads = false;
    }
  }
  return feed;
}

std::string SizesOf(const Feed& feed) {
  std::vector<std::string> sizes;
  sizes.reserve(feed.size());
  for (const auto& [name, tensor] : feed) sizes.push_back(name + " " + ToString(tensor.shape()));
  return Join(sizes);
}

/// The sample at those other sizes that the model takes.
std::vector<Feed> AtOtherSizes(const Model& model, const Feed& sample, const Arguments& args) {
  std::set<std::string> seen{SizesOf(sample)};
  std::optional<Session> session;
  std::vector<Feed> feeds;
  // Many a model takes only multiples of its stride, and padding goes wrong at the others.
  for (const Resizing resizing : std::initializer_list<Resizing>{
           [](int64_t extent, bool leads) { return leads ? int64_t{1} : extent; },
           // The batch may come after the steps of a sequence.
           [](int64_t /*extent*/, bool /*leads*/) { return int64_t{1}; },
           [](int64_t extent, bool leads) {
             return leads && extent > 8 ? extent / 2 + 1 : extent + 1;
           },
           [](int64_t extent, bool leads) {
             return extent >= 64 ? extent / 2 : leads ? 2 : 2 * extent;
           }}) {
    Feed feed = Resized(model, sample, resizing);
    if (!seen.insert(SizesOf(feed)).second) continue;
    if (!session) session.emplace(model, args.session);
    try {
      const std::vector<NamedTensor> outputs = session->Run(feed);
      if (std::none_of(outputs.begin(), outputs.end(), HasNan)) feeds.push_back(std::move(feed));
    } catch (const Error&) {
      continue;
    }
  }
  return feeds;
}

/// Hands batches on, and keeps the first.
class FirstKept final : public DataSource {
 public:
  explicit FirstKept(DataSource& data) : data_(data) {}

  std::optional<Batch> Next() override {
    std::optional<Batch> batch = data_.Next();
    if (batch && !first) first = batch->feed;
    return batch;
  }

  std::optional<Feed> first;

 private:
  DataSource& data_;
};

/// Floats differ only by their order of summation. Between codes, one that rounds the other way
/// spreads until the difference is as large as the error of quantizing itself.
class Tolerance {
 public:
  Tolerance(const Model& model, const FloatSource* source, int threads)
      : model_(model),
        source_(source),
        threads_(threads),
        least_sqnr_db_(Inspect(model).int8_layers.empty() && source == nullptr ? 40 : 6) {
    // Enough samples tell how large that error is, and so allow a closer look.
    if (source != nullptr && source->check && source->check->samples >= 8) least_sqnr_db_ = 30;
  }

  void Require(const Comparison& check, const std::vector<Batch>& batches,
               const std::string& where) const {
    constexpr double kNegligible = 1e-6;
    for (size_t index = 0; index < check.outputs.size(); ++index) {
      const OutputError& error = check.outputs[index];
      if (error.sqnr_db >= least_sqnr_db_ || error.max_abs_error <= kNegligible ||
          IsLikeQuantizing(error, batches))
        continue;
      throw Error(fmt::format("{}it differs from the model in the output {}", where,
                              OutputErrorLines(check)[index]));
    }
  }

 private:
  bool IsLikeQuantizing(const OutputError& error, const std::vector<Batch>& batches) const {
    if (source_ == nullptr) return false;
    const auto explains = [&](const Comparison& own) {
      return std::any_of(own.outputs.begin(), own.outputs.end(), [&](const OutputError& other) {
        return other.name == error.name && !(error.max_abs_error > 4 * other.max_abs_error);
      });
    };
    return (source_->check && explains(*source_->check)) ||
           explains(Compare(source_->model, model_, *OpenData(batches), {threads_, nullptr}));
  }

  const Model& model_;
  const FloatSource* source_;
  int threads_;
  double least_sqnr_db_;
};

[[noreturn]] void RefuseWrittenFile(const Arguments& args, const Error& cause) {
  throw Error(fmt::format("{} was written, but failed its check, so do not rely on it: {}",
                          args.output, cause.what()));
}

}  // namespace

std::optional<Feed> RandomSample(const Model& model, const Arguments& args, const char* data_flag,
                                 std::vector<std::string>& warnings) {
  std::string cause = "the shapes of the model's inputs are unknown. Give --shape or";
  if (const auto inputs = SampleInputs(model)) {
    Feed feed = RandomFeed(*inputs);
    try {
      const std::vector<NamedTensor> outputs = Session(model, args.session).Run(feed);
      if (std::none_of(outputs.begin(), outputs.end(), HasNan)) return feed;
      cause = "the model gives NaN for a random sample. Give";
    } catch (const Error& error) {
      cause = fmt::format("the model refuses a random sample: {}. Give", error.what());
    }
  }
  warnings.push_back(fmt::format("the result was not checked, since {} {}", cause, data_flag));
  return std::nullopt;
}

Model LoadWrittenFile(const Arguments& args) try {
  return Load(args.output);
} catch (const Error& error) {
  RefuseWrittenFile(args, error);
}

ReadBack CheckWrittenFile(const Model& model, const Model& written, DataSource& data,
                          const Arguments& args, const FloatSource* source) try {
  const CompareOptions options{args.session.threads, nullptr};
  const Tolerance tolerance(model, source, options.threads);
  FirstKept kept(data);
  const Comparison comparison = Compare(model, written, kept, options);
  const Feed sample = kept.first.value_or(Feed());
  tolerance.Require(comparison, {{sample, {}, ""}}, "");
  const std::vector<Feed> others = AtOtherSizes(model, sample, args);
  for (const Feed& feed : others) {
    const std::vector<Batch> batches{{feed, {}, "a sample of " + SizesOf(feed)}};
    tolerance.Require(Compare(model, written, *OpenData(batches), options), batches,
                      "for " + batches[0].origin + ", ");
  }
  return {comparison, 1 + static_cast<int64_t>(others.size())};
} catch (const Error& error) {
  RefuseWrittenFile(args, error);
}

}  // namespace requant::cli

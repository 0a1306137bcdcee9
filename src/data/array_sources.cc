#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "core/dtype.h"
#include "data/batch_axes.h"
#include "data/labels/labels.h"
#include "data/sources.h"
#include "format/numpy/npz.h"
#include "requant/decoder.h"
#include "requant/plugin/graph.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

using Readers = std::map<std::string, NpyReader>;

struct WantedArrays {
  explicit WantedArrays(const Model& model) : required(DataInputs(model)) {
    for (const TensorInfo& input : model.inputs()) {
      if (std::count(required.begin(), required.end(), input.name) == 0)
        optional.push_back(input.name);
    }
    for (const TensorInfo& input : model.optional_inputs()) optional.push_back(input.name);
    if (required.empty()) required.swap(optional);
    if (required.empty())
      Fail(ErrorKind::kInvalidInput, "the model has no inputs, so it takes no data");
    for (const Node& node : model.graph().nodes) {
      if (node.is_input() && node.dtype == DType::kFloat64) in_float64.insert(node.name);
    }
  }

  /// NumPy's float is float64 by default, and most models compute in float32.
  Tensor AsInput(const std::string& name, const Tensor& array) const {
    return IsFloating(array.dtype()) && in_float64.count(name) == 0 ? array.As(DType::kFloat32)
                                                                    : array;
  }

  Names required;
  Names optional;
  std::set<std::string> in_float64;
};

/// By the name of the input. Arrays that no input takes are not opened.
Readers OpenInputs(const std::string& path, const WantedArrays& wanted) {
  const Names& inputs = wanted.required;
  Readers readers;
  if (!IsZipFile(path)) {
    readers.emplace(inputs[0], NpyReader(std::make_unique<InputFile>(path)));
    if (inputs.size() > 1) {
      Fail(ErrorKind::kInvalidInput,
           "{}: it holds one array, but the model's inputs are {}. Give an .npz with an array of "
           "each name",
           path, QuoteList(inputs));
    }
    return readers;
  }
  const NpzFile npz(path);
  const Names& arrays = npz.names();
  const bool is_only_choice = inputs.size() == 1 && arrays.size() == 1;
  for (const std::string& input : inputs) {
    if (!is_only_choice && std::find(arrays.begin(), arrays.end(), input) == arrays.end()) {
      Fail(ErrorKind::kInvalidInput,
           "{}: it has no array '{}'; it holds {}. Name its arrays after the model's inputs, {}",
           path, input, arrays.empty() ? "none" : QuoteList(arrays), QuoteList(inputs));
    }
    readers.emplace(input, npz.Open(is_only_choice ? arrays[0] : input));
  }
  for (const std::string& input : wanted.optional) {
    if (!is_only_choice && std::find(arrays.begin(), arrays.end(), input) != arrays.end())
      readers.emplace(input, npz.Open(input));
  }
  return readers;
}

using Axes = std::map<std::string, int>;

/// The model's batch axes if the arrays agree in those, and else the first axes. An array without
/// axes goes into every batch, and has no entry.
Axes SampleAxes(const Readers& readers, const Model& model) {
  const Axes declared = BatchAxes(model);
  Axes axes;
  std::set<int64_t> counts;
  for (const auto& [input, reader] : readers) {
    const Shape& shape = reader.shape();
    if (shape.rank() == 0) continue;
    axes[input] = declared.at(input) < shape.rank() ? declared.at(input) : 0;
    counts.insert(shape[axes[input]]);
  }
  for (auto& [input, axis] : axes) axis = counts.size() == 1 ? axis : 0;
  return axes;
}

int64_t CountSamples(const Readers& readers, const Axes& axes) {
  for (const auto& [input, reader] : readers) {
    if (axes.empty() || reader.shape().size() == 0) {
      Fail(ErrorKind::kInvalidInput,
           "{}: its shape is {}, so it holds no samples. The first axis must count them",
           reader.name(), reader.shape());
    }
  }
  const auto& [first, first_axis] = *axes.begin();
  const int64_t count = readers.at(first).shape()[first_axis];
  for (const auto& [input, axis] : axes) {
    const NpyReader& reader = readers.at(input);
    if (reader.shape()[axis] != count) {
      Fail(ErrorKind::kInvalidInput,
           "{}: it has {} samples, but '{}' has {}. The first axis of each array must count them",
           reader.name(), reader.shape()[axis], first, count);
    }
  }
  return count;
}

class SampleArrays final : public BatchedSource {
 public:
  SampleArrays(std::string path, Readers readers, WantedArrays wanted, Axes axes,
               const DataOptions& options, std::vector<int64_t> labels)
      : BatchedSource(CountSamples(readers, axes), options.limit, options.batch_size,
                      std::move(labels)),
        path_(std::move(path)),
        readers_(std::move(readers)),
        wanted_(std::move(wanted)),
        axes_(std::move(axes)) {}

 private:
  Tensor ReadInput(const std::string& input, NpyReader& reader, int64_t first, int64_t count) {
    const auto axis = axes_.find(input);
    if (axis != axes_.end() && axis->second == 0) return reader.ReadSamples(count);
    // A sample on a later axis is spread over the whole file.
    Tensor& all = whole_[input];
    if (!all.has_data()) all = reader.ReadAll();
    return axis == axes_.end() ? all : SamplesOf(all, axis->second, first, count);
  }

  Batch Read(int64_t first, int64_t count) override {
    Batch batch;
    for (auto& [input, reader] : readers_)
      batch.feed[input] = wanted_.AsInput(input, ReadInput(input, reader, first, count));
    batch.origin = count == 1 ? Format("{}, sample {}", path_, first)
                              : Format("{}, samples {} to {}", path_, first, first + count - 1);
    return batch;
  }

  std::string path_;
  Readers readers_;
  WantedArrays wanted_;
  Axes axes_;
  Feed whole_;
};

class FeedFiles final : public BatchedSource {
 public:
  FeedFiles(const std::string& folder, Names files, const Model& model, const DataOptions& options)
      : BatchedSource(static_cast<int64_t>(files.size()), options.limit, 1,
                      options.labels.empty() ? std::vector<int64_t>()
                                             : LabelsOfFiles(options.labels, files, folder)),
        folder_(folder),
        files_(std::move(files)),
        wanted_(model),
        is_labelled_(!options.labels.empty()) {}

 private:
  Batch Read(int64_t first, int64_t /*count*/) override {
    Batch batch;
    batch.origin = folder_ / files_[first];
    for (auto& [input, reader] : OpenInputs(batch.origin, wanted_)) {
      batch.feed[input] = wanted_.AsInput(input, reader.ReadAll());
    }
    const auto has_one_sample = [](const Feed::value_type& input) {
      return input.second.shape().rank() == 0 || input.second.shape()[0] == 1;
    };
    if (is_labelled_ && std::none_of(batch.feed.begin(), batch.feed.end(), has_one_sample)) {
      Fail(ErrorKind::kInvalidInput,
           "{}: it has one label, but several samples. Put one sample in each file, or all in one",
           batch.origin);
    }
    return batch;
  }

  std::filesystem::path folder_;
  Names files_;
  WantedArrays wanted_;
  bool is_labelled_;
};

}  // namespace

std::unique_ptr<DataSource> OpenSampleArrays(const std::string& path, const Model& model,
                                             const DataOptions& options) {
  const WantedArrays wanted(model);
  Readers readers = OpenInputs(path, wanted);
  std::vector<int64_t> labels;
  Axes axes = SampleAxes(readers, model);
  if (!options.labels.empty())
    labels = LabelsInOrder(options.labels, CountSamples(readers, axes), path);
  return std::make_unique<SampleArrays>(path, std::move(readers), wanted, std::move(axes), options,
                                        std::move(labels));
}

std::unique_ptr<DataSource> OpenFeedFiles(const std::string& folder, Names files,
                                          const Model& model, const DataOptions& options) {
  return std::make_unique<FeedFiles>(folder, std::move(files), model, options);
}

}  // namespace requant

#include <algorithm>
#include <filesystem>
#include <functional>
#include <utility>

#include "data/folder.h"
#include "data/labels/labels.h"
#include "data/pictures/preprocess.h"
#include "data/record_file.h"
#include "data/sources.h"
#include "requant/plugin/graph.h"

namespace requant {
namespace {

/// More than any picture within the pixel limit needs.
constexpr uint64_t kMaxFileBytes = uint64_t{2} << 30;

using ReadPicture = std::function<EncodedPicture(int64_t index)>;

/// Whether the model gives a score for each of the classes, for such a batch.
bool ScoresClasses(const Model& model, const Shape& batch, const FolderClasses& classes) {
  Graph graph = model.graph();
  for (Node& node : graph.nodes) {
    if (node.is_input() && !node.default_value.has_data()) node.shape = batch;
  }
  const auto fits = [&](const TensorInfo& output) {
    const Shape shape = output.shape.value_or(Shape());
    return shape.rank() > 1 && !shape.has_open_extent() && shape.size(2, shape.rank()) == 1 &&
           classes.Fit(shape[1]);
  };
  try {
    const std::vector<TensorInfo> outputs = Model(std::move(graph)).outputs();
    return std::any_of(outputs.begin(), outputs.end(), fits);
  } catch (const Error&) {
    return false;  // The run will say why.
  }
}

class PictureSource final : public BatchedSource {
 public:
  PictureSource(int64_t count, ReadPicture read, const Model& model, const DataOptions& options,
                std::vector<int64_t> labels, std::vector<FolderClasses> classes = {})
      : BatchedSource(count, options.limit, options.batch_size, std::move(labels)),
        read_(std::move(read)),
        preprocessor_(model, options.pictures),
        classes_(std::move(classes)) {
    if (!classes_.empty()) unasked_model_ = model;
  }

 private:
  Batch Read(int64_t first, int64_t count) override {
    Batch batch;
    Tensor& samples = batch.feed[preprocessor_.input_name()];
    for (int64_t i = 0; i < count; ++i) {
      const EncodedPicture picture = read_(first + i);
      const Tensor sample =
          InFile(picture.origin, [&] { return preprocessor_.Apply(DecodePicture(picture.bytes)); });
      Shape shape = sample.shape();
      shape[0] = count;
      if (i == 0) {
        batch.origin = picture.origin;
        samples = Tensor(DType::kFloat32, shape);
      } else if (shape != samples.shape()) {
        Fail(ErrorKind::kInvalidInput,
             "{}: it is {} by {}, but {} in the same batch is {} by {}. Give all one size with {}, "
             "{} or {}, or use batches of 1",
             picture.origin, shape[2], shape[3], batch.origin, samples.shape()[2],
             samples.shape()[3], OptionName("PictureOptions::resize"),
             OptionName("PictureOptions::crop"), OptionName("PictureOptions::letterbox"));
      }
      std::copy_n(sample.data<float>(), sample.size(), samples.data<float>() + i * sample.size());
      if (picture.label) batch.labels.push_back(*picture.label);
    }
    if (static_cast<int64_t>(batch.labels.size()) != count) batch.labels.clear();
    while (unasked_model_ && !classes_.empty() &&
           !ScoresClasses(*unasked_model_, samples.shape(), classes_[0]))
      classes_.erase(classes_.begin());
    unasked_model_.reset();
    if (!classes_.empty()) {
      const auto labels = classes_[0].labels.begin() + first;
      batch.labels.assign(labels, labels + count);
    }
    if (count > 1) batch.origin += Format(" and the next {}", count - 1);
    return batch;
  }

  ReadPicture read_;
  Preprocessor preprocessor_;
  std::vector<FolderClasses> classes_;
  /// Until the first batch, whose size tells how many classes the model has.
  std::optional<Model> unasked_model_;
};

EncodedPicture ReadPictureFile(const std::string& path) {
  InputFile file(path);
  if (file.remaining() > kMaxFileBytes) {
    file.Refuse("a picture's file may have at most {} GiB. Remove it", kMaxFileBytes >> 30);
  }
  return {file.ReadString(file.remaining()), path, std::nullopt};
}

}  // namespace

std::unique_ptr<DataSource> OpenPictureFiles(const std::string& folder,
                                             std::vector<std::string> files, const Model& model,
                                             const DataOptions& options) {
  const auto count = static_cast<int64_t>(files.size());
  std::vector<int64_t> labels;
  if (!options.labels.empty()) labels = LabelsOfFiles(options.labels, files, folder);
  auto classes =
      options.labels.empty() ? ClassesOfSubfolders(folder, files) : std::vector<FolderClasses>();
  ReadPicture read = [root = std::filesystem::path(folder), names = std::move(files)](int64_t i) {
    return ReadPictureFile(root / names[i]);
  };
  return std::make_unique<PictureSource>(count, std::move(read), model, options, std::move(labels),
                                         std::move(classes));
}

std::unique_ptr<DataSource> OpenPictureRecords(const std::string& path, const Model& model,
                                               const DataOptions& options) {
  // A label file is checked against the whole count. Otherwise the limit saves a long scan.
  const int64_t count = RecordFile::Count(
      path, options.labels.empty() ? options.limit.value_or(INT64_MAX) : INT64_MAX);
  if (count == 0)
    Fail(ErrorKind::kInvalidFile,
         "{}: no record holds a picture. Use a .rec made by im2rec, or an .npy", path);
  std::vector<int64_t> labels;
  if (!options.labels.empty()) labels = LabelsInOrder(options.labels, count, path);
  ReadPicture read = [file = std::make_shared<RecordFile>(path)](int64_t) { return file->Next(); };
  return std::make_unique<PictureSource>(count, std::move(read), model, options, std::move(labels));
}

}  // namespace requant

// Chooses the kind of data: by its content for a file, and by its files' endings for a folder.

#include <filesystem>
#include <utility>

#include "data/folder.h"
#include "data/pictures/preprocess.h"
#include "data/record_file.h"
#include "data/sources.h"
#include "format/numpy/npz.h"

namespace requant {
namespace {

namespace fs = std::filesystem;

class MemorySource final : public DataSource {
 public:
  explicit MemorySource(std::vector<Batch> batches) : batches_(std::move(batches)) {}

  std::optional<Batch> Next() override {
    if (next_ == batches_.size()) return std::nullopt;
    Batch batch = std::move(batches_[next_]);
    if (batch.origin.empty()) batch.origin = Format("batch {}", next_);
    ++next_;
    return batch;
  }
  std::optional<int64_t> size() const override { return batches_.size(); }

 private:
  std::vector<Batch> batches_;
  size_t next_ = 0;
};

void RefusePictureOptions(const std::string& path, const DataOptions& options) {
  if (!HasAny(options.pictures)) return;
  Fail(ErrorKind::kInvalidOption,
       "{}: it holds arrays, which are fed as they are. Leave out the options for pictures ({})",
       path, OptionName("DataOptions::pictures"));
}

std::unique_ptr<DataSource> OpenFolder(const std::string& path, const Model& model,
                                       const DataOptions& options) {
  FolderContents contents = ListDataFolder(path, options.labels);
  // The rarer kind counts as stray: a plot among feeds, or a mean image among pictures.
  if (contents.arrays.size() > contents.pictures.size()) {
    RefusePictureOptions(path, options);
    return OpenFeedFiles(path, std::move(contents.arrays), model, options);
  }
  if (contents.pictures.empty()) {
    Fail(ErrorKind::kInvalidFile,
         "{}: this folder holds no picture, and no .npy or .npz file. Check the path", path);
  }
  // Now, and not when hours of work have led up to it.
  for (const std::string& file : contents.doubtful_pictures) {
    const std::string start = ReadStart(file, kPictureSignatureBytes);
    ReadingFile(file, [&] { RequireKnownFormat(start); });
  }
  return OpenPictureFiles(path, std::move(contents.pictures), model, options);
}

}  // namespace

std::unique_ptr<DataSource> OpenData(const std::string& path, const Model& model,
                                     const DataOptions& options) {
  if (options.batch_size < 1)
    Fail(ErrorKind::kInvalidOption, "the batch size is {}. Give 1 or more", options.batch_size);
  if (options.limit && *options.limit < 1) {
    Fail(ErrorKind::kInvalidOption, "the limit is {} samples. Give 1 or more", *options.limit);
  }
  std::error_code missing;
  if (fs::is_directory(path, missing)) return OpenFolder(path, model, options);
  if (IsNpyFile(path) || IsZipFile(path)) {
    RefusePictureOptions(path, options);
    return OpenSampleArrays(path, model, options);
  }
  if (IsRecordFile(path)) return OpenPictureRecords(path, model, options);
  const std::string start = ReadStart(path, kPictureSignatureBytes);
  if (IsPicture(start)) {
    return OpenPictureFiles(fs::path(path).parent_path(), {fs::path(path).filename()}, model,
                            options);
  }
  Fail(ErrorKind::kInvalidFile,
       "{}: it is {}. Give an .npy, an .npz, a .rec, or a folder of pictures or of arrays", path,
       start.empty() ? "empty" : "not data of a known kind");
}

std::unique_ptr<DataSource> OpenData(std::vector<Batch> batches) {
  return std::make_unique<MemorySource>(std::move(batches));
}

}  // namespace requant

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "requant/model.h"
#include "requant/tensor.h"

namespace requant {

/// The input of one run.
struct Batch {
  Feed feed;
  /// One class number for each sample, or none.
  std::vector<int64_t> labels;
  /// Where it came from, for messages: a file's name, say.
  std::string origin;
  /// How many samples it holds, if its batch axis is filled up with copies. A source may leave it.
  std::optional<int64_t> samples = {};
};

/// For each input, the axis that counts samples: the one that is named so, axis 1 for what a
/// recurrent layer reads as it is, and else axis 0.
std::map<std::string, int> BatchAxes(const Model& model);

/// A stream of batches that is read once, so that it need not fit in memory.
class DataSource {
 public:
  virtual ~DataSource() = default;
  /// The next batch, or nothing at the end.
  virtual std::optional<Batch> Next() = 0;
  /// The number of batches, if it is known beforehand.
  virtual std::optional<int64_t> size() const { return std::nullopt; }
};

struct PictureSize {
  int height = 0;
  int width = 0;
};

/// How a picture becomes an input: resize, then crop or letterbox, then (value - mean) / std on
/// values from 0 to 255. With no size given here, a picture is stretched to the model's input shape
/// if it has one.
struct PictureOptions {
  /// Scales the shorter side to this length, and keeps the proportions.
  std::optional<int> resize_shorter;
  /// Stretches to this size.
  std::optional<PictureSize> resize;
  /// Cuts this size from the centre.
  std::optional<PictureSize> crop;
  /// Scales to fit inside this size, keeps the proportions, and fills the borders with grey.
  std::optional<PictureSize> letterbox;
  /// One value, or one for each channel in the order that the model reads.
  std::vector<float> mean;
  std::vector<float> std;
  bool bgr = false;

  /// The options of a named preset, such as "imagenet".
  static PictureOptions Preset(const std::string& name);
};

struct DataOptions {
  PictureOptions pictures;
  /// A file of class numbers: a text table, or an .npy.
  std::string labels;
  /// Samples in a batch; the last may hold fewer. A folder of ready feeds is not regrouped.
  int batch_size = 1;
  /// Stops after this many samples, or ready feeds.
  std::optional<int64_t> limit;
};

/// Opens, as input for `model`: an .npy whose batch axis counts samples, an .npz with one such
/// array an input, a folder of pictures, a .rec, or a folder of .npy or .npz files that each hold
/// one ready feed.
std::unique_ptr<DataSource> OpenData(const std::string& path, const Model& model,
                                     const DataOptions& options = {});

/// Batches that are already in memory.
std::unique_ptr<DataSource> OpenData(std::vector<Batch> batches);

/// Reads an .npz, or an .npy as one array without a name.
std::vector<NamedTensor> LoadArrays(const std::string& path);

/// Writes an .npz, whole or not at all.
void SaveArrays(const std::vector<NamedTensor>& arrays, const std::string& path);

}  // namespace requant

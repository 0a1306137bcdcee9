#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "requant/compare.h"

namespace requant {

struct Statistics;

/// What a float model's tensors did on some data. It serves any method, and its size does not grow
/// with the data. It is immutable and cheap to copy.
class Calibration {
 public:
  static Calibration Gather(const Model& model, DataSource& data, int threads = 0,
                            const ProgressCallback& on_progress = nullptr);
  static Calibration Load(const std::string& path);

  /// Writes an .npz, whole or not at all.
  void Save(const std::string& path) const;
  /// As if the data of both had been read in one go. Throws if they are of different models.
  Calibration MergedWith(const Calibration& other) const;
  /// Throws unless they were gathered on this model, with these parameters.
  void RequireOf(const Model& model) const;

  int64_t samples() const;
  /// Not part of the stable interface.
  const Statistics& statistics() const { return *statistics_; }

 private:
  explicit Calibration(Statistics statistics);

  std::shared_ptr<const Statistics> statistics_;
};

/// The minimum and maximum at which tensors of a float model are rounded, by their names.
using Ranges = std::map<std::string, std::pair<float, float>>;

/// A JSON file that people may edit.
Ranges LoadRanges(const std::string& path);
void SaveRanges(const Ranges& ranges, const std::string& path);

/// Throws if statistics or ranges cannot be saved there, so that no work is spent first.
void CheckCalibrationPath(const std::string& path);

}  // namespace requant

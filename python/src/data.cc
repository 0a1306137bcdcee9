// Sources of batches: files, Python's iterators, and either with labels from an array.

#include "requant/data.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "arrays.h"
#include "bindings.h"
#include "requant/decoder.h"
#include "requant/plugin/format.h"

namespace requant::python {
namespace {

using Path = std::filesystem::path;

/// Reads pairs of an origin and a dict of arrays. What the iterator raises passes through the
/// library as nb::python_error, and is raised again as it was.
class IteratorSource final : public DataSource {
 public:
  explicit IteratorSource(nb::iterator batches) : batches_(std::move(batches)) {}

  std::optional<Batch> Next() override {
    const nb::gil_scoped_acquire gil;
    if (!gil.is_valid()) Fail("Python is shutting down");
    const nb::object item = nb::steal(PyIter_Next(batches_.ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (!item.is_valid()) return std::nullopt;
    return Batch{ImportFeed(nb::cast<nb::dict>(item[1])), {}, nb::cast<std::string>(item[0])};
  }

 private:
  nb::iterator batches_;
};

/// Deals labels out to another source's samples, in order.
class LabelledSource final : public DataSource {
 public:
  LabelledSource(DataSource& data, std::vector<int64_t> labels, bool may_end_early,
                 const Model& model)
      : data_(data),
        labels_(std::move(labels)),
        may_end_early_(may_end_early),
        batch_axes_(BatchAxes(model)) {}

  std::optional<Batch> Next() override {
    std::optional<Batch> batch = data_.Next();
    const size_t end = next_ + (batch ? SampleCount(batch->feed) : 0);
    if (end > labels_.size() || (!batch && !may_end_early_ && end < labels_.size())) {
      Fail(ErrorKind::kInvalidInput, "there are {} labels for {}{} samples. Give one for each",
           labels_.size(), batch ? "at least " : "", end);
    }
    if (batch) batch->labels.assign(labels_.begin() + next_, labels_.begin() + end);
    next_ = end;
    return batch;
  }
  std::optional<int64_t> size() const override { return data_.size(); }

 private:
  int64_t SampleCount(const Feed& feed) const {
    for (const auto& [name, axis] : batch_axes_) {
      const auto fed = feed.find(name);
      if (fed != feed.end() && axis < fed->second.shape().rank()) return fed->second.shape()[axis];
    }
    return 1;
  }

  DataSource& data_;
  std::vector<int64_t> labels_;
  bool may_end_early_;
  std::map<std::string, int> batch_axes_;
  size_t next_ = 0;
};

DataSource* OpenPath(const Path& path, const Model& model, DataOptions options,
                     const std::optional<Path>& labels) {
  if (labels) options.labels = *labels;
  return OpenData(path, model, options).release();
}

DataSource* OpenIterator(nb::iterator batches) { return new IteratorSource(std::move(batches)); }

DataSource* AddLabels(DataSource& data, nb::handle labels, bool may_end_early, const Model& model) {
  return new LabelledSource(data, ImportArray(labels, "labels").tensor.ToVector<int64_t>(),
                            may_end_early, model);
}

}  // namespace

void BindData(nb::module_& module) {
  nb::class_<PictureSize>(module, "PictureSize", nb::is_final()).def(nb::init<int, int>());

  nb::class_<PictureOptions>(module, "PictureOptions", nb::is_final())
      .def_rw("resize_shorter", &PictureOptions::resize_shorter)
      .def_rw("resize", &PictureOptions::resize)
      .def_rw("crop", &PictureOptions::crop)
      .def_rw("letterbox", &PictureOptions::letterbox)
      .def_rw("mean", &PictureOptions::mean)
      .def_rw("std", &PictureOptions::std)
      .def_rw("bgr", &PictureOptions::bgr);
  module.def("data_inputs", DataInputs);
  module.def("as_array", AsNumPy);
  module.def("preset", PictureOptions::Preset);

  nb::class_<DataOptions>(module, "DataOptions", nb::is_final())
      .def(nb::init<>())
      .def_rw("pictures", &DataOptions::pictures)
      .def_rw("batch_size", &DataOptions::batch_size)
      .def_rw("limit", &DataOptions::limit);

  nb::class_<DataSource>(module, "DataSource", nb::is_final())
      .def("with_labels", AddLabels, nb::rv_policy::take_ownership, nb::keep_alive<0, 1>());
  module.def("open_path", OpenPath, nb::rv_policy::take_ownership, WithoutGil());
  module.def("open_iterator", OpenIterator, nb::rv_policy::take_ownership);
}

}  // namespace requant::python

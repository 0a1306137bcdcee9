// Loading, saving, describing and running models.

#include "requant/model.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "arrays.h"
#include "bindings.h"
#include "messages.h"
#include "requant/convert.h"
#include "requant/inspect.h"
#include "requant/session.h"
#include "requant/shards.h"
#include "requant/state.h"
#include "signals.h"

namespace requant::python {
namespace {

using Path = std::filesystem::path;
using Extents = std::vector<int64_t>;

Model LoadModel(const Path& path, const std::optional<Path>& params,
                const std::map<std::string, Extents>& shapes,
                const std::vector<std::string>& outputs) {
  LoadOptions options;
  options.outputs = outputs;
  if (params) options.params = *params;
  for (const auto& [name, extents] : shapes) options.shapes[name] = Shape(extents);
  return Load(path, options);
}

nb::tuple SaveModel(const Model& model, const Path& path, DataSource* data) {
  const SavedModel saved = Released([&] { return SaveAndCheck(model, path, {data}); });
  Warn(Released([&] { return SaveWarnings(model, path); }));
  return nb::make_tuple(std::vector<Path>(saved.files.begin(), saved.files.end()),
                        MessageForPython(saved.why_not_run));
}

nb::bytes ModelBytes(const Model& model) {
  const std::string bytes = Released([&] { return ToBytes(model); });
  return nb::bytes(bytes.data(), bytes.size());
}

Model FromBytes(const nb::bytes& bytes) {
  const std::string_view view(bytes.c_str(), bytes.size());
  return Released([&] { return ModelFromBytes(view); });
}

nb::list Describe(const std::vector<TensorInfo>& tensors) {
  nb::list rows;
  for (const auto& [name, dtype, shape] : tensors) {
    rows.append(nb::make_tuple(
        name, dtype ? std::optional(ToString(*dtype)) : std::nullopt,
        shape ? std::optional(Extents(shape->begin(), shape->end())) : std::nullopt));
  }
  return rows;
}

nb::dict Summarize(const Model& model) {
  const ModelSummary summary = Released([&] { return Inspect(model); });
  nb::dict fields;
  fields["operators"] = summary.operators;
  fields["int8_layers"] = summary.int8_layers;
  fields["int4_layers"] = summary.int4_layers;
  fields["float_layers"] = summary.float_layers;
  fields["parameter_count"] = summary.parameter_count;
  fields["parameter_bytes"] = summary.parameter_bytes;
  fields["cpu_dependent_nodes"] = summary.cpu_dependent_nodes;
  fields["batch_dependent_nodes"] = summary.batch_dependent_nodes;
  return fields;
}

template <class AnySession>
nb::dict Run(AnySession& session, const nb::dict& inputs) {
  const Feed feed = ImportFeed(inputs);
  nb::dict outputs;
  for (NamedTensor& output : Interruptible([&] { return session.Run(feed); })) {
    outputs[nb::cast(output.name)] = ExportArray(std::move(output.tensor));
  }
  return outputs;
}

nb::dict PairsByInput(const std::vector<StatePair>& pairs) {
  nb::dict outputs;
  for (const auto& [input, output] : pairs) outputs[nb::cast(input)] = output;
  return outputs;
}

nb::dict StateOf(const StatefulSession& session) {
  nb::dict arrays;
  for (const auto& [name, tensor] : session.state()) arrays[nb::cast(name)] = ExportArray(tensor);
  return arrays;
}

/// With `empties`, the model gives up its weights as they are packed.
StatefulSession CompileWithState(Model& model, const std::vector<std::string>& inputs,
                                 const std::vector<std::string>& outputs, int threads,
                                 bool empties) {
  std::vector<StatePair> pairs;
  pairs.reserve(inputs.size());
  for (const std::string& input : inputs) pairs.push_back({input, outputs.at(pairs.size())});
  return StatefulSession(empties ? Model(std::move(model)) : model, {threads}, std::move(pairs));
}

}  // namespace

void BindModel(nb::module_& module) {
  module.def("version", Version);
  module.def("load_plugin", [](const Path& path) { LoadPlugin(path); });
  module.def("load", LoadModel, WithoutGil());
  module.def("model_from_bytes", FromBytes);

  nb::class_<Model>(module, "Model", nb::is_final())
      .def("inputs", [](const Model& model) { return Describe(model.inputs()); })
      .def("outputs",
           [](const Model& model) { return Describe(Released([&] { return model.outputs(); })); })
      .def("summary", Summarize)
      .def("to_bytes", ModelBytes)
      .def("save", SaveModel, nb::arg("path"), nb::arg("data").none());

  nb::class_<Session>(module, "Session", nb::is_final())
      .def_prop_ro("threads", &Session::threads)
      .def("run", Run<const Session>);
  module.def(
      "compile", [](const Model& model, int threads) { return Session(model, {threads}); },
      WithoutGil());
  module.def(
      "compile_and_empty",
      [](Model& model, int threads) { return Session(std::move(model), {threads}); }, WithoutGil());

  nb::class_<StatefulSession>(module, "StatefulSession", nb::is_final())
      .def_prop_ro("threads", &StatefulSession::threads)
      .def("pairs", [](const StatefulSession& session) { return PairsByInput(session.pairs()); })
      .def("state", StateOf)
      .def("reset", &StatefulSession::Reset)
      .def("copy", [](const StatefulSession& session) { return session; })
      .def("run", Run<StatefulSession>);
  module.def("state_pairs", [](const Model& model) { return PairsByInput(FindStatePairs(model)); });
  module.def("compile_with_state", CompileWithState, WithoutGil());
}

}  // namespace requant::python

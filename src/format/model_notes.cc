#include "format/model_notes.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/dtype.h"
#include "format/file/json_limits.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

using Notes = nlohmann::json;

/// In the order of Target.
constexpr std::array<std::string_view, 3> kTargetNames{"requant", "mxnet", "onnx"};

/// Calls `visit(key, field)` for the fields that JSON holds as they are.
template <class AnyMetadata, class Visit>
void ForEachPlainField(AnyMetadata& metadata, const Visit& visit) {
  visit("properties", metadata.properties);
  visit("doc_string", metadata.doc_string);
  visit("domain", metadata.domain);
  visit("version", metadata.version);
  visit("graph_name", metadata.graph_name);
  visit("graph_doc_string", metadata.graph_doc_string);
  visit("tensor_doc_strings", metadata.tensor_doc_strings);
  visit("listed_parameters", metadata.listed_parameters);
  visit("equalized_nodes", metadata.equalized_nodes);
}

[[noreturn]] void RefuseNotes() {
  Fail(ErrorKind::kInvalidFile, "its metadata is damaged. Save the model again");
}

/// JSON's reader would also convert a float, whatever its size.
int64_t WholeNumberOf(const Notes& number) {
  if (!number.is_number_integer()) RefuseNotes();
  return number.get<int64_t>();
}

Notes NoteOfShape(const Shape& shape, const std::vector<std::string>& axis_names) {
  return {{"shape", std::vector(shape.begin(), shape.end())}, {"axis_names", axis_names}};
}

template <class InputOrOutput>
void DeclareFromNote(const Notes& note, InputOrOutput& tensor) {
  Shape shape;
  for (const Notes& extent : note.at("shape"))
    shape.push_back(std::max(WholeNumberOf(extent), Shape::kOpen));
  tensor.shape = shape;
  note.at("axis_names").get_to(tensor.axis_names);
  if (!tensor.axis_names.empty()) tensor.axis_names.resize(shape.rank());
}

void DeclareShapes(const Notes& notes, const LoadOptions& options, Graph& graph) {
  const Notes inputs = notes.value("inputs", Notes::object());
  for (Node& node : graph.nodes) {
    if (node.is_input() && inputs.contains(node.name) && options.shapes.count(node.name) == 0) {
      DeclareFromNote(inputs.at(node.name), node);
    }
  }
  if (!options.shapes.empty() || !options.outputs.empty()) return;
  // By their places, since stock MXNet renames them.
  const Notes outputs = notes.value("outputs", Notes::object());
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    const std::string key = std::to_string(index);
    if (outputs.contains(key)) DeclareFromNote(outputs.at(key), graph.outputs[index]);
  }
}

}  // namespace

std::string NotesOf(const Graph& graph, const Metadata& metadata) {
  Notes notes;
  ForEachPlainField(metadata, [&](const char* key, const auto& field) {
    if (field != std::decay_t<decltype(field)>()) notes[key] = field;
  });
  for (const auto& [name, dtype] : metadata.narrow_types)
    notes["narrow_types"][name] = ToString(dtype);
  if (metadata.target) notes["target"] = kTargetNames.at(static_cast<size_t>(*metadata.target));
  for (const Node& node : graph.nodes) {
    if (!node.is_input() || !node.shape) continue;
    // To a symbol, no axes and an extent of 0 both mean unknown.
    const Shape& shape = *node.shape;
    if (!node.axis_names.empty() || shape.rank() == 0 ||
        std::count(shape.begin(), shape.end(), 0) > 0) {
      notes["inputs"][node.name] = NoteOfShape(shape, node.axis_names);
    }
  }
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    const Output& output = graph.outputs[index];
    if (output.shape)
      notes["outputs"][std::to_string(index)] = NoteOfShape(*output.shape, output.axis_names);
  }
  return notes.empty()
             ? ""
             : notes.dump(-1, ' ', /*ensure_ascii=*/true, Notes::error_handler_t::replace);
}

Metadata ApplyNotes(const std::string& text, const LoadOptions& options, Graph& graph) try {
  Metadata metadata;
  if (text.empty()) return metadata;
  CheckJsonLimits(text);
  const Notes notes = Notes::parse(text);
  if (notes.contains("version")) WholeNumberOf(notes.at("version"));
  ForEachPlainField(metadata,
                    [&](const char* key, auto& field) { field = notes.value(key, field); });
  for (const auto& [name, type] : notes.value("narrow_types", Attrs())) {
    const DType dtype = DTypeFromName(type).value_or(DType::kFloat32);
    if (dtype != DType::kFloat16 && dtype != DType::kBfloat16) RefuseNotes();
    metadata.narrow_types[name] = dtype;
  }
  const std::string target = notes.value("target", "");
  for (size_t index = 0; index < kTargetNames.size(); ++index) {
    if (target == kTargetNames[index]) metadata.target = static_cast<Target>(index);
  }
  DeclareShapes(notes, options, graph);
  return metadata;
} catch (const Notes::exception&) {
  RefuseNotes();
}

}  // namespace requant

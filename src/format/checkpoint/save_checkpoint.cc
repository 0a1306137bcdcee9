#include <algorithm>
#include <nlohmann/json.hpp>

#include "format/checkpoint/checkpoint.h"
#include "format/checkpoint/files.h"
#include "format/file/input_file.h"
#include "format/model_notes.h"
#include "format/params/params.h"
#include "format/symbol/stock_operators.h"

namespace requant::mxnet {
namespace {

/// Names are written raw, since MXNet reads few escapes, and not all can be read back.
void RequireWritable(const std::string& text, const std::string& owner) {
  using Json = nlohmann::json;
  const auto is_unusual = [](char letter) { return letter < ' ' || letter > '~'; };
  if (std::none_of(text.begin(), text.end(), is_unusual) || Json::accept(Quoted(text))) return;
  Fail(ErrorKind::kUnsupported,
       "{} {} is not UTF-8, or holds a control character. Rename it, or write ONNX", owner,
       Json(text).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

}  // namespace

void RequireWritableNames(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    RequireWritable(node.name, "the name");
    for (const auto& [key, value] : node.attrs) {
      RequireWritable(key, "the attribute");
      RequireWritable(value, "the value");
    }
  }
  for (const Output& output : graph.outputs) RequireWritable(output.name, "the output");
}

std::vector<std::string> SaveCheckpoint(const Model& model, const std::string& symbol_path,
                                        ExportedGraph (*export_graph)(const Graph&)) {
  const Graph graph = WithRequiredAttributes(model.graph());
  Metadata metadata = model.metadata();
  ExportedGraph exported = InFile(symbol_path, [&] {
    RequireWritableNames(graph);
    return WithErrorKind(ErrorKind::kUnsupported, [&] { return export_graph(graph); });
  });
  // What loading makes of such a file has requant's own form.
  if (metadata.target == Target::kMxnet) metadata.target.reset();
  exported.symbol.notes = NotesOf(graph, metadata);
  std::optional<Stamp>& stamp = exported.symbol.stamp;
  const std::string params_path = FirstEpochPath(symbol_path);
  const std::optional<std::string> last_epoch = FindLastEpoch(symbol_path);
  if (!stamp && last_epoch && *last_epoch != params_path) {
    Fail(ErrorKind::kInvalidOption,
         "{}: loading it would take the older {} in place of {}. Move that file, or choose another "
         "name",
         symbol_path, *last_epoch, params_path);
  }

  OutputFile params_file(params_path);
  const uint32_t crc = WriteParams(exported.arrays, params_file);
  if (stamp) stamp->params_crc32 = crc;
  const std::string text = SymbolText(exported.symbol);
  OutputFile symbol_file(symbol_path);
  symbol_file.Write(text);
  OutputFile::Commit({&params_file, &symbol_file});
  return {symbol_path, params_path};
}

}  // namespace requant::mxnet

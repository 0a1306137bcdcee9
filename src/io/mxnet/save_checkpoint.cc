#include "io/input_file.h"
#include "io/mxnet/checkpoint.h"
#include "io/mxnet/files.h"
#include "io/mxnet/params.h"
#include "io/mxnet/stock_files.h"
#include "io/target_mark.h"

namespace requant::mxnet {
namespace {

/// Names are written raw, and not every string of bytes can be read back.
void RequireReadable(const std::string& text, const std::string& path) {
  try {
    ParseSymbol(text);
  } catch (const Error&) {
    Fail("{}: a name or attribute is not UTF-8, or holds a control character. Rename it", path);
  }
}

}  // namespace

std::vector<std::string> SaveCheckpoint(const Graph& graph, const std::string& symbol_path) {
  ExportedGraph exported = InFile(symbol_path, [&] {
    return WasQuantizedFor(graph, Target::kMxnet) ? ExportForStock(graph) : ExportGraph(graph);
  });
  std::optional<Stamp>& stamp = exported.symbol.stamp;
  const std::string params_path = FirstEpochPath(symbol_path);
  const std::optional<std::string> last_epoch = FindLastEpoch(symbol_path);
  if (!stamp && last_epoch && *last_epoch != params_path) {
    Fail(
        "{}: loading it would take the older {} in place of {}. Move that file, or choose another "
        "name",
        symbol_path, *last_epoch, params_path);
  }

  OutputFile params_file(params_path);
  const uint32_t crc = WriteParams(exported.arrays, params_file);
  if (stamp) stamp->params_crc32 = crc;
  const std::string text = SymbolText(exported.symbol);
  RequireReadable(text, symbol_path);
  OutputFile symbol_file(symbol_path);
  symbol_file.Write(text);
  OutputFile::Commit({&params_file, &symbol_file});
  return {symbol_path, params_path};
}

}  // namespace requant::mxnet

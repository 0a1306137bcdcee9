#include <climits>
#include <nlohmann/json.hpp>

#include "format/file/text.h"
#include "format/symbol/symbol.h"
#include "requant/plugin/format.h"

namespace requant::mxnet {
namespace {

using Json = nlohmann::json;

Json ParseJson(const std::string& text) {
  if (Trimmed(text).empty()) Fail("the file is empty. Copy or export it again");
  if (StartsWith(text, "version https://git-lfs")) {
    Fail("this is only a Git LFS pointer. Fetch the file with `git lfs pull`");
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    std::string cause = error.what();
    cause.erase(0, cause.find("] ") + 2);
    // The text that was last read may be long, or not text at all.
    cause = cause.substr(0, std::min<size_t>(cause.find("; last read"), 200));
    Fail("it is cut off, or not JSON ({}). Copy or export it again", cause);
  }
}

[[noreturn]] void Malformed(const std::string& cause) {
  Fail("not a valid MXNet symbol file: {}. Export it again", cause);
}

const Json* Find(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? nullptr : &*found;
}

const Json& ListAt(const Json& object, const char* key, const std::string& owner) {
  const Json* list = Find(object, key);
  if (list == nullptr || !list->is_array()) Malformed(Format("{} has no list '{}'", owner, key));
  return *list;
}

std::string TextAt(const Json& object, const char* key, const std::string& owner) {
  const Json* text = Find(object, key);
  if (text == nullptr || !text->is_string()) Malformed(Format("{} has no text '{}'", owner, key));
  return text->get<std::string>();
}

std::optional<int64_t> AsCount(const Json* value, uint64_t most = INT_MAX) {
  if (value == nullptr || !value->is_number_unsigned() || value->get<uint64_t>() > most) {
    return std::nullopt;
  }
  return value->get<int64_t>();
}

/// [node, output], and from 0.9 on a version that does not matter.
std::vector<Edge> ParseEntries(const Json& entries, size_t nodes_before, const std::string& owner) {
  std::vector<Edge> edges;
  for (const Json& entry : entries) {
    const bool fits = entry.is_array() && (entry.size() == 2 || entry.size() == 3);
    const auto node = AsCount(fits ? &entry[0] : nullptr);
    const auto index = AsCount(fits ? &entry[1] : nullptr, UINT16_MAX);
    if (!node || !index) Malformed(owner + " has an entry that is not [node, output, version]");
    if (static_cast<size_t>(*node) >= nodes_before) {
      Malformed(Format("{} reads node {}, which is missing, comes later or closes a cycle", owner,
                       *node));
    }
    edges.push_back({static_cast<int>(*node), static_cast<int>(*index)});
  }
  return edges;
}

void ParseGraph(const Json& json, const std::string& owner, Symbol& symbol);

SymbolNode ParseNode(const Json& json, size_t id) {
  SymbolNode node;
  node.name = TextAt(json, "name", Format("node {}", id));
  const std::string owner = Format("node '{}'", node.name);
  node.op = TextAt(json, "op", owner);
  node.inputs = ParseEntries(ListAt(json, "inputs", owner), id, owner);
  if (node.is_variable() && !node.inputs.empty()) Malformed(owner + " is a variable with inputs");
  // The spellings of 0.8, 0.9 and 1.0. The later one wins a clash.
  for (const char* spelling : {"param", "attr", "attrs"}) {
    const Json* attrs = Find(json, spelling);
    if (attrs == nullptr) continue;
    if (!attrs->is_object()) Malformed(Format("'{}' of {} is not an object", spelling, owner));
    for (const auto& [key, value] : attrs->get_ref<const Json::object_t&>()) {
      if (!value.is_string()) {
        Malformed(Format("the attribute '{}' of {} must be in quotes", key, owner));
      }
      node.attrs[key] = value.get<std::string>();
    }
  }
  if (Find(json, "subgraphs") == nullptr) return node;
  const std::string inner = "the subgraph of " + owner;
  for (const Json& subgraph : ListAt(json, "subgraphs", owner)) {
    ParseGraph(subgraph, inner, node.subgraphs.emplace_back());
  }
  return node;
}

void ParseGraph(const Json& json, const std::string& owner, Symbol& symbol) {
  for (const Json& node : ListAt(json, "nodes", owner)) {
    symbol.nodes.push_back(ParseNode(node, symbol.nodes.size()));
  }
  symbol.heads = ParseEntries(ListAt(json, "heads", owner), symbol.nodes.size(), "'heads'");
  if (symbol.heads.empty()) Malformed(Format("'heads' is empty, so {} has no outputs", owner));
}

/// A graph's attributes are pairs, as in ["int", 10901].
std::optional<int64_t> GraphAttribute(const Json& root, const char* key) {
  const Json* attrs = Find(root, "attrs");
  const Json* pair = attrs != nullptr ? Find(*attrs, key) : nullptr;
  if (pair == nullptr) return std::nullopt;
  const auto value = AsCount(pair->is_array() && pair->size() == 2 ? &(*pair)[1] : nullptr);
  if (!value) Malformed(Format("'{}' is not [\"int\", number]", key));
  return value;
}

std::string ParseNotes(const Json& root) {
  const Json* attrs = Find(root, "attrs");
  const Json* pair = attrs != nullptr ? Find(*attrs, kNotesAttribute) : nullptr;
  if (pair == nullptr) return "";
  if (!pair->is_array() || pair->size() != 2 || !pair->back().is_string()) {
    Malformed(Format("'{}' is not [\"str\", text]", kNotesAttribute));
  }
  return pair->back().get<std::string>();
}

Stamp ParseStamp(const Json& json) {
  const auto version = AsCount(Find(json, "format_version"));
  if (version && *version > kFormatVersion) {
    Fail(ErrorKind::kUnsupported,
         "it has format version {}, but this requant reads only up to version {}. Update requant",
         *version, kFormatVersion);
  }
  const auto crc = AsCount(Find(json, "params_crc32"), UINT32_MAX);
  if (!version || !crc) Malformed("'requant' lacks its 'format_version' or 'params_crc32'");
  Stamp stamp;
  stamp.params_crc32 = static_cast<uint32_t>(*crc);
  for (const Json& name : ListAt(json, "outputs", "'requant'")) {
    if (!name.is_string()) Malformed("the name of an output is not in quotes");
    stamp.output_names.push_back(name.get<std::string>());
  }
  return stamp;
}

}  // namespace

Symbol ParseSymbol(const std::string& text) {
  const Json root = ParseJson(text);
  Symbol symbol;
  // First, since a later format may differ in anything else.
  if (const Json* stamp = Find(root, "requant")) symbol.stamp = ParseStamp(*stamp);
  ParseGraph(root, "it", symbol);
  if (symbol.stamp && symbol.stamp->output_names.size() != symbol.heads.size()) {
    Malformed("'outputs' and 'heads' differ in length");
  }
  symbol.mxnet_version = GraphAttribute(root, "mxnet_version").value_or(symbol.mxnet_version);
  symbol.numpy_shapes = GraphAttribute(root, "is_np_shape").value_or(0) != 0;
  symbol.notes = ParseNotes(root);
  return symbol;
}

}  // namespace requant::mxnet

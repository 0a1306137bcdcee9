// MXNet's reader knows fewer escapes than JSON libraries write, so the text is put together here.

#include "format/symbol/symbol.h"
#include "requant/plugin/format.h"

namespace requant::mxnet {

std::string Quoted(const std::string& text) {
  constexpr std::string_view kSpecial = "\r\n\t\\\"";
  constexpr std::string_view kEscaped = "rnt\\\"";
  std::string quoted = "\"";
  for (const char letter : text) {
    const size_t special = kSpecial.find(letter);
    if (special != std::string_view::npos) quoted += '\\';
    quoted += special != std::string_view::npos ? kEscaped[special] : letter;
  }
  return quoted + '"';
}

namespace {

template <class Items, class ToText>
std::string Joined(const Items& items, const ToText& to_text, const char* separator = ", ") {
  std::string text;
  for (const auto& item : items) {
    if (!text.empty()) text += separator;
    text += to_text(item);
  }
  return text;
}

std::string EntryText(Edge edge) { return Format("[{}, {}, 0]", edge.node, edge.index); }

std::string AttributeText(const Attrs::value_type& attribute) {
  return Quoted(attribute.first) + ": " + Quoted(attribute.second);
}

std::string NodeText(const SymbolNode& node) {
  const std::string attrs =
      node.attrs.empty() ? "" : Format(R"("attrs": {{{}}}, )", Joined(node.attrs, AttributeText));
  const std::string subgraphs =
      node.subgraphs.empty() ? ""
                             : Format(R"(, "subgraphs": [{}])", Joined(node.subgraphs, SymbolText));
  return Format(R"(    {{"op": {}, "name": {}, {}"inputs": [{}]{}}})", Quoted(node.op),
                Quoted(node.name), attrs, Joined(node.inputs, EntryText), subgraphs);
}

}  // namespace

std::string SymbolText(const Symbol& symbol) {
  std::vector<size_t> variables;
  for (size_t id = 0; id < symbol.nodes.size(); ++id) {
    if (symbol.nodes[id].is_variable()) variables.push_back(id);
  }
  std::string text = "{\n";
  if (symbol.stamp) {
    text += Format(R"(  "requant": {{"format_version": {}, "outputs": [{}], "params_crc32": {}}},)",
                   kFormatVersion, Joined(symbol.stamp->output_names, Quoted),
                   symbol.stamp->params_crc32);
    text += '\n';
  }
  text += Format("  \"nodes\": [\n{}\n  ],\n", Joined(symbol.nodes, NodeText, ",\n"));
  text += Format("  \"arg_nodes\": [{}],\n",
                 Joined(variables, [](size_t id) { return std::to_string(id); }));
  text += Format("  \"heads\": [{}],\n", Joined(symbol.heads, EntryText));
  const std::string notes = symbol.notes.empty() ? ""
                                                 : Format(R"(, "{}": ["str", {}])", kNotesAttribute,
                                                          Quoted(symbol.notes));
  text +=
      Format("  \"attrs\": {{\"mxnet_version\": [\"int\", {}]{}}}\n", symbol.mxnet_version, notes);
  return text + "}\n";
}

}  // namespace requant::mxnet

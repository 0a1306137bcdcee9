#include "interop/mxnet/stock_builder.h"

#include "format/symbol/int8/stock_files.h"
#include "graph/forward.h"

namespace requant::mxnet {

StockBuilder::StockBuilder(const ExportedGraph& plain) {
  result_.symbol.mxnet_version = plain.symbol.mxnet_version;
  result_.symbol.numpy_shapes = plain.symbol.numpy_shapes;
  result_.arrays = plain.arrays;
  for (const SymbolNode& node : plain.symbol.nodes) names_.insert(node.name);
}

Edge StockBuilder::Parameter(const std::string& name, const Tensor& value) {
  std::string unique = name;
  while (!names_.insert(unique).second) unique += '_';
  result_.arrays.push_back({"arg:" + unique, value});
  return Add(ExportVariable(Node::Parameter(unique, value)));
}

Edge StockBuilder::Real(Value& value) {
  if (!value.real) value.real = AddDequantize(*this, value.name, Codes(value));
  return *value.real;
}

QuantizedEdge StockBuilder::Codes(Value& value) {
  if (!value.codes) {
    Attrs attrs = RangeAttrs(value);
    attrs["out_type"] = ToString(value.type);
    value.codes = AddQuantize(*this, value.name, value.real.value(), attrs);
  }
  return *value.codes;
}

Value StockBuilder::Clamped(Value& value, Bounds bounds) {
  if (bounds.lower == -INFINITY) return value;
  // Codes that saturate within the bounds need nothing more.
  if (value.range && !value.real) {
    const Encoding encoding = EncodingOf(*value.range, value.type);
    if (QuantizeValue(bounds.lower, encoding) == encoding.lowest &&
        QuantizeValue(bounds.upper, encoding) == encoding.highest) {
      return value;
    }
  }
  SymbolNode clamp = Relu(value.name + "_clamp", Real(value));
  if (bounds.upper != INFINITY) {
    clamp.op = "clip";
    clamp.attrs = {{"a_min", "0"}, {"a_max", FieldText(bounds.upper)}};
  }
  std::optional<Range> range = value.range;
  if (range) range = Range{0, std::min(range->magnitude(), bounds.upper)};
  return {clamp.name, Add(clamp), {}, DType::kUint8, range};
}

Edge StockBuilder::Correct(Edge real, const std::string& name, float factor) {
  return Add({"_mul_scalar",
              name + "_corrected",
              {{"scalar", FieldText(factor)}, {OwnAttribute("scalar"), "1"}},
              {real}});
}

Edge StockBuilder::Fused(SymbolNode node, Symbol body) {
  body.mxnet_version = result_.symbol.mxnet_version;
  node.attrs["quantized"] = "True";
  node.subgraphs = {std::move(body)};
  return Add(std::move(node));
}

ExportedGraph StockBuilder::Finish(const std::vector<Edge>& heads) && {
  std::vector<SymbolNode> nodes = std::exchange(result_.symbol.nodes, {});
  std::vector<bool> needed(nodes.size());
  for (const Edge head : heads) needed[head.node] = true;
  for (size_t id = nodes.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (const Edge input : nodes[id].inputs) needed[input.node] = true;
  }
  std::vector<int> new_id(nodes.size());
  std::set<std::string> variables;
  for (size_t id = 0; id < nodes.size(); ++id) {
    if (!needed[id] && nodes[id].attrs.count(kInputMark) == 0) continue;
    if (nodes[id].is_variable()) variables.insert(nodes[id].name);
    for (Edge& input : nodes[id].inputs) input.node = new_id[input.node];
    new_id[id] = Add(std::move(nodes[id])).node;
  }
  for (const Edge head : heads) result_.symbol.heads.push_back({new_id[head.node], head.index});
  YieldToHeads(result_.symbol);
  std::vector<NamedTensor>& arrays = result_.arrays;
  const auto is_unused = [&](const NamedTensor& array) {
    return variables.count(array.name.substr(array.name.find(':') + 1)) == 0;
  };
  arrays.erase(std::remove_if(arrays.begin(), arrays.end(), is_unused), arrays.end());
  return std::move(result_);
}

Attrs RangeAttrs(const Value& value, float coarser) {
  if (!value.range) return {};
  const bool is_signed = value.type == DType::kInt8;
  const Encoding encoding = EncodingOf(*value.range, value.type);
  // MXNet divides by the range.
  constexpr float kLeastStep = 1e-9F;
  const float step = encoding.empty() ? kLeastStep : encoding.scale * coarser;
  const float reach = step * (is_signed ? kInt8Steps : kUint8Steps);
  const float own_reach = value.range->magnitude();
  return {{"min_calib_range", FieldText(is_signed ? -reach : 0)},
          {"max_calib_range", FieldText(reach)},
          {OwnAttribute("min_calib_range"), FieldText(is_signed ? -own_reach : 0)},
          {OwnAttribute("max_calib_range"), FieldText(own_reach)}};
}

SymbolNode Relu(const std::string& name, Edge data) {
  return {"Activation", name, {{"act_type", "relu"}}, {data}};
}

SymbolNode LeakyRelu(const std::string& name, Edge data, float slope) {
  return {"LeakyReLU", name, {{"act_type", "leaky"}, {"slope", FieldText(slope)}}, {data}};
}

Tensor RealValues(const Quantized& constant) {
  return Evaluate(Node::Call("_contrib_dequantize", "constant", {}),
                  {constant.data, constant.min, constant.max})[0];
}

}  // namespace requant::mxnet

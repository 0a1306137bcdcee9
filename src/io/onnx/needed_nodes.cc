#include "io/onnx/needed_nodes.h"

#include <set>
#include <unordered_map>

#include "requant/plugin/format.h"

namespace requant::onnx {
namespace {

/// Also the names that its subgraphs read.
void CollectReads(const NodeProto& node, std::vector<std::string>& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const GraphProto* graph : Subgraphs(node)) {
    std::vector<std::string> inner;
    std::set<std::string> own;
    for (const NodeProto& inside : graph->nodes) {
      CollectReads(inside, inner);
      own.insert(inside.outputs.begin(), inside.outputs.end());
    }
    for (const ValueInfo& output : graph->outputs) inner.push_back(output.name);
    for (std::string& name : inner) {
      if (own.count(name) == 0) names.push_back(std::move(name));
    }
  }
}

}  // namespace

std::vector<const GraphProto*> Subgraphs(const NodeProto& node) {
  std::vector<const GraphProto*> graphs;
  for (const auto& [name, value] : node.attributes) {
    const auto* graph = std::get_if<std::shared_ptr<const GraphProto>>(&value);
    if (graph != nullptr && *graph != nullptr) graphs.push_back(graph->get());
  }
  return graphs;
}

std::vector<const NodeProto*> NeededNodes(const GraphProto& graph,
                                          const std::vector<ValueInfo>& outputs) {
  std::unordered_map<std::string, size_t> writers;
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    for (const std::string& name : graph.nodes[id].outputs) {
      if (!name.empty() && !writers.emplace(name, id).second) {
        Fail("two nodes write the tensor '{}'. Export the model again", name);
      }
    }
  }
  // For each needed node, how many of its reads still wait for their writer.
  std::map<size_t, int> waiting;
  std::vector<std::vector<size_t>> readers(graph.nodes.size());
  std::vector<size_t> open;
  const auto need = [&](size_t id) {
    if (waiting.emplace(id, 0).second) open.push_back(id);
  };
  for (const ValueInfo& output : outputs) {
    if (writers.count(output.name) != 0) need(writers[output.name]);
  }
  std::set<size_t> ready;
  while (!open.empty()) {
    const size_t id = open.back();
    open.pop_back();
    std::vector<std::string> reads;
    CollectReads(graph.nodes[id], reads);
    for (const std::string& name : reads) {
      const auto writer = writers.find(name);
      if (writer == writers.end()) continue;
      need(writer->second);
      readers[writer->second].push_back(id);
      ++waiting[id];
    }
    if (waiting[id] == 0) ready.insert(id);
  }
  std::vector<const NodeProto*> order;
  while (!ready.empty()) {
    const size_t id = ready.extract(ready.begin()).value();
    order.push_back(&graph.nodes[id]);
    for (const size_t reader : readers[id]) {
      if (--waiting[reader] == 0) ready.insert(reader);
    }
  }
  if (order.size() != waiting.size()) Fail("its nodes form a cycle. Export the model again");
  return order;
}

}  // namespace requant::onnx

#include "interop/onnx/import/needed_nodes.h"

#include <algorithm>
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
    for (const ValueInfo& input : graph->inputs) own.insert(input.name);
    for (const NamedTensor& initializer : graph->initializers) own.insert(initializer.name);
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

using Writers = std::unordered_map<std::string, size_t>;
using Ids = std::vector<size_t>;

Writers FindWriters(const GraphProto& graph) {
  Writers writers;
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    for (const std::string& name : graph.nodes[id].outputs) {
      if (!name.empty() && !writers.emplace(name, id).second) {
        Fail("two nodes write the tensor '{}'. Export the model again", name);
      }
    }
  }
  return writers;
}

/// For each node, those whose results it reads.
std::vector<Ids> FindSources(const GraphProto& graph, const Writers& writers) {
  std::vector<Ids> sources(graph.nodes.size());
  for (size_t id = 0; id < sources.size(); ++id) {
    std::vector<std::string> reads;
    CollectReads(graph.nodes[id], reads);
    for (const std::string& name : reads) {
      const auto writer = writers.find(name);
      if (writer != writers.end()) sources[id].push_back(writer->second);
    }
  }
  return sources;
}

/// Each node after its sources, else in the order of their numbers.
Ids Ordered(const std::vector<Ids>& sources) {
  std::vector<Ids> readers(sources.size());
  std::vector<size_t> waiting(sources.size());
  std::set<size_t> ready;
  for (size_t id = 0; id < sources.size(); ++id) {
    for (const size_t source : sources[id]) readers[source].push_back(id);
    waiting[id] = sources[id].size();
    if (waiting[id] == 0) ready.insert(id);
  }
  Ids order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value());
    for (const size_t reader : readers[order.back()]) {
      if (--waiting[reader] == 0) ready.insert(reader);
    }
  }
  if (order.size() != sources.size()) Fail("its nodes form a cycle. Export the model again");
  return order;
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

std::vector<const NodeProto*> NeededNodes(const GraphProto& graph) {
  const Writers writers = FindWriters(graph);
  const std::vector<Ids> sources = FindSources(graph, writers);
  const Ids order = Ordered(sources);
  std::vector<bool> is_needed(order.size());
  for (const ValueInfo& output : graph.outputs) {
    if (writers.count(output.name) != 0) is_needed[writers.at(output.name)] = true;
  }
  std::vector<const NodeProto*> needed;
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    if (!is_needed[*id]) continue;
    needed.push_back(&graph.nodes[*id]);
    for (const size_t source : sources[*id]) is_needed[source] = true;
  }
  std::reverse(needed.begin(), needed.end());
  return needed;
}

}  // namespace requant::onnx

#include "runtime/progress.h"

#include <map>
#include <utility>

#include "graph/subgraphs.h"

namespace requant {

Progress Progress::AtStart(const Program& program, const std::vector<Tensor>& inputs) {
  Progress start;
  start.slots.reserve(inputs.size());
  for (const int id : program.inputs) start.AddInput({id, 0}, inputs[start.input_count]);
  start.tasks.reserve(program.calls.size());
  start.Schedule(program.calls);
  start.results.reserve(program.graph.outputs.size());
  for (const Output& output : program.graph.outputs) start.results.push_back(output.edge);
  return start;
}

Progress Progress::WithAwaited(const Tensor& value) const {
  Progress next = *this;
  if (awaited) next.slots[*awaited] = {value};
  next.awaited.reset();
  return next;
}

Progress Progress::InSubgraph(const Graph& graph, int index,
                              const std::vector<Tensor>& arguments) const {
  const Subgraph& subgraph = graph.nodes[tasks.back().node].subgraphs[index];
  Progress inner;
  inner.results = subgraph.results;
  inner.slots = slots;
  inner.input_count = input_count;
  for (size_t place = 0; place < arguments.size(); ++place) {
    inner.AddInput(subgraph.arguments[place], arguments[place]);
  }
  inner.Schedule(subgraph.nodes);
  for (Task& task : inner.tasks) {
    if (ControlFlowOf(graph.nodes[task.node]).is_argument) task.sources = {{task.node, 0}};
  }
  return inner;
}

Progress Progress::WithOutputs(const std::vector<Tensor>& outputs) const {
  Progress next = *this;
  Task& task = next.tasks.back();
  for (const Tensor& output : outputs) {
    task.sources.push_back({task.node, static_cast<int>(task.sources.size())});
    next.AddInput(task.sources.back(), output);
  }
  return next;
}

void Progress::Schedule(const std::vector<int>& nodes) {
  for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) tasks.push_back({*id});
}

Slot Progress::SlotOf(const Graph& graph, Edge edge) const {
  const auto found = slots.find(edge);
  return found != slots.end() ? found->second : Slot{graph.producer(edge).value};
}

std::vector<Slot> Progress::Suspend(const Graph& graph) {
  std::map<Edge, bool> needs_data;
  const auto read = [&](Edge edge, bool data) {
    if (slots.count(edge) != 0) needs_data[edge] |= data;
  };
  for (const Edge result : results) read(result, true);
  std::vector<int> readers;
  for (const Task& task : tasks) {
    for (const Edge source : task.sources) read(source, true);
    if (task.sources.empty()) readers.push_back(task.node);
  }
  while (!readers.empty()) {
    const Node& node = graph.nodes[readers.back()];
    readers.pop_back();
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      read(node.inputs[input], !ReadsOnlyShape(node, input));
    }
    for (const Subgraph& subgraph : node.subgraphs) {
      readers.insert(readers.end(), subgraph.nodes.begin(), subgraph.nodes.end());
    }
  }

  const auto known = std::exchange(slots, {});
  std::vector<Slot> buffers;
  for (const auto& [edge, data] : needs_data) {
    const Slot& slot = known.at(edge);
    if (slot.buffer >= 0 && data) {
      buffers.push_back(slot);
      AddInput(edge, slot.tensor);
    } else {
      slots[edge] = {slot.tensor, slot.input};
    }
  }
  return buffers;
}

void Progress::AddInput(Edge edge, const Tensor& tensor) {
  slots[edge] = {WithoutData(tensor, tensor.layout()), input_count++};
}

}  // namespace requant

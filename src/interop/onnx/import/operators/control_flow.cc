// If, Loop and Scan.

#include <algorithm>
#include <iterator>

#include "interop/onnx/import/operators/loop_import.h"
#include "interop/onnx/import/operators/sequences.h"

namespace requant::onnx {
namespace {

using GraphAttribute = std::shared_ptr<const GraphProto>;

/// Tensors and sequences, as the plain tensors that cross the border of a subgraph.
class Crossing {
 public:
  Crossing(NodeImport& node, std::vector<Value> values) : values_(std::move(values)) {
    for (Value& value : values_) {
      if (const Edge* tensor = std::get_if<Edge>(&value)) {
        edges.push_back(*tensor);
        continue;
      }
      const PackedSequence packed = Packed(node, value);
      for (const Edge part : packed.edges()) edges.push_back(part);
      value = packed;
    }
  }

  /// For values that may take the place of these.
  void Admit(const Crossing& other) {
    for (size_t index = 0; index < values_.size(); ++index) {
      if (values_[index].index() != other.values_[index].index()) {
        Fail("its output {} is both a tensor and a sequence", index);
      }
      if (auto* packed = std::get_if<PackedSequence>(&values_[index])) {
        const std::set<int>& ranks = std::get<PackedSequence>(other.values_[index]).ranks;
        packed->ranks.insert(ranks.begin(), ranks.end());
      }
    }
  }

  /// The values on the other side, where the edges from `next` on stand for `edges`.
  std::vector<Value> Across(Edges::const_iterator next) const {
    std::vector<Value> values = values_;
    for (Value& value : values) {
      if (auto* packed = std::get_if<PackedSequence>(&value)) {
        for (Edge* part : {&packed->elements, &packed->extents, &packed->table}) *part = *next++;
      } else {
        value = *next++;
      }
    }
    return values;
  }

  Edges edges;

 private:
  std::vector<Value> values_;
};

Edge TensorOfBody(const Value& value) {
  const Edge* tensor = std::get_if<Edge>(&value);
  if (tensor == nullptr) Fail("its body gives a sequence where only a tensor may be");
  return *tensor;
}

template <class Values>
void SetOutputs(NodeImport& node, const Values& values) {
  for (int index = 0; index < static_cast<int>(values.size()); ++index) {
    node.SetOutput(index, values[index]);
  }
}

void If(NodeImport& node) {
  const GraphAttribute branches[] = {node.RequireAttr<GraphAttribute>("then_branch"),
                                     node.RequireAttr<GraphAttribute>("else_branch")};
  for (const GraphAttribute& branch : branches) {
    if (static_cast<int>(branch->outputs.size()) != node.num_outputs()) {
      Fail("it has {} outputs, but a branch gives {}", node.num_outputs(), branch->outputs.size());
    }
  }
  Edges inputs{node.input(0)};
  if (node.constant(inputs[0])) {
    return SetOutputs(node, node.EmitGraph(*branches[node.RequireScalar(0) != 0 ? 0 : 1]));
  }
  Crossing then(node, node.EmitGraph(*branches[0]));
  const Crossing otherwise(node, node.EmitGraph(*branches[1]));
  then.Admit(otherwise);
  inputs.insert(inputs.end(), then.edges.begin(), then.edges.end());
  inputs.insert(inputs.end(), otherwise.edges.begin(), otherwise.edges.end());
  const Edges outputs = node.EmitAll("_requant_if", inputs, {{"num_outputs", then.edges.size()}});
  SetOutputs(node, then.Across(outputs.begin()));
}

/// As in ONNX Runtime, the body's condition ends the loop even if the node is given none.
void Loop(NodeImport& node) {
  const auto body = node.RequireAttr<GraphAttribute>("body");
  std::vector<Value> firsts;
  for (int input = 2; input < node.num_inputs(); ++input) firsts.push_back(node.InputValue(input));
  const auto state_count = static_cast<std::ptrdiff_t>(firsts.size());
  if (body->inputs.size() != firsts.size() + 2 || body->outputs.size() <= firsts.size()) {
    Fail("its body has {} inputs and {} outputs, which do not fit its {} states",
         body->inputs.size(), body->outputs.size(), state_count);
  }
  Crossing carried(node, std::move(firsts));

  LoopImport loop(node);
  Edges states;
  states.reserve(carried.edges.size());
  for (const Edge first : carried.edges)
    states.push_back(loop.AddState(first, /*keeps_shape=*/false));
  std::vector<Value> arguments = carried.Across(states.begin());
  const Edge counter = node.IsRead(body->inputs[0].name) ? loop.Counter() : node.Vector({});
  arguments.insert(arguments.begin(), {counter, node.Scalar(1, DType::kBool)});
  const std::vector<Value> results = node.EmitGraph(*body, arguments);
  const auto first_scan = results.begin() + 1 + state_count;
  const Crossing next(node, {results.begin() + 1, first_scan});
  carried.Admit(next);
  loop.next_states = next.edges;
  std::transform(first_scan, results.end(), std::back_inserter(loop.scans), TensorOfBody);
  const Edges outputs = loop.Finish(
      node.has_input(0) ? node.input(0) : node.Constant(Tensor(Shape(), Ints{INT64_MAX})),
      node.has_input(1) ? std::optional(node.input(1)) : std::nullopt, TensorOfBody(results[0]));

  const auto last_states = outputs.begin() + (results.end() - first_scan);
  std::vector<Value> values = carried.Across(last_states);
  values.insert(values.end(), outputs.begin(), last_states);
  SetOutputs(node, values);
}

/// A Scan's list for its inputs or outputs, which is zeros by default.
Ints ScanSettings(NodeImport& node, const std::string& name, size_t count) {
  Ints values = node.attr<Ints>(name, Ints(count, 0));
  if (values.size() != count) Fail("{} has {} entries, but needs {}", name, values.size(), count);
  return values;
}

/// The longest, so that a shorter one is an error.
Edge LongestAlong(NodeImport& node, const Edges& tensors, const Ints& axes) {
  Edges lengths;
  lengths.reserve(tensors.size());
  for (const Edge tensor : tensors) {
    const Edge axis = node.Scalar(static_cast<double>(axes[lengths.size()]), DType::kInt64);
    lengths.push_back(node.EmitOnnx("Gather", {node.EmitOnnx("Shape", {tensor}), axis}));
  }
  return lengths.size() == 1 ? lengths[0] : node.EmitOnnx("Max", lengths);
}

Edge SliceAt(NodeImport& node, Edge data, Edge index, int64_t axis) {
  return node.Emit("take", {data, index}, {{"axis", axis}, {"mode", "raise"}});
}

/// `inputs` are the first states and then the scanned tensors. Gives the node's outputs.
Edges ScanOnce(NodeImport& node, const Edges& inputs, const std::string& directions_name) {
  const auto body = node.RequireAttr<GraphAttribute>("body");
  const auto scanned_count = node.RequireAttr<int64_t>("num_scan_inputs");
  if (scanned_count < 1 || scanned_count > static_cast<int64_t>(inputs.size()) ||
      body->outputs.size() + scanned_count < inputs.size()) {
    Fail("num_scan_inputs is {}, which does not fit its inputs and its body", scanned_count);
  }
  const Edges scanned(inputs.end() - scanned_count, inputs.end());
  const size_t state_count = inputs.size() - scanned.size();
  const size_t scan_count = body->outputs.size() - state_count;
  const Ints axes = ScanSettings(node, "scan_input_axes", scanned.size());
  const Ints directions = ScanSettings(node, directions_name, scanned.size());
  const Ints output_axes = ScanSettings(node, "scan_output_axes", scan_count);
  const Ints output_directions = ScanSettings(node, "scan_output_directions", scan_count);
  const Edge count = LongestAlong(node, scanned, axes);

  LoopImport loop(node);
  std::vector<Value> arguments;
  arguments.reserve(inputs.size());
  for (size_t index = 0; index < state_count; ++index) {
    arguments.emplace_back(loop.AddState(inputs[index], /*keeps_shape=*/true));
  }
  for (size_t index = 0; index < scanned.size(); ++index) {
    Edge place = loop.Counter();
    if (directions[index] != 0)
      place = node.EmitOnnx("Sub", {node.Scalar(-1, DType::kInt64), place});
    arguments.emplace_back(SliceAt(node, scanned[index], place, axes[index]));
  }
  for (const Value& result : node.EmitGraph(*body, arguments)) {
    (loop.next_states.size() < state_count ? loop.next_states : loop.scans)
        .push_back(TensorOfBody(result));
  }
  Edges outputs = loop.Finish(count);

  for (size_t index = 0; index < scan_count; ++index) {
    Edge& stack = outputs[index];
    if (output_directions[index] != 0) stack = node.Emit("reverse", {stack}, {{"axis", Ints{0}}});
    stack = WithFirstAxisAt(node, stack, output_axes[index]);
  }
  std::rotate(outputs.begin(), outputs.begin() + static_cast<std::ptrdiff_t>(scan_count),
              outputs.end());
  return outputs;
}

/// In opset 8, all inputs and outputs have a batch as their first axis.
void Scan(NodeImport& node) {
  if (node.opset() > 8)
    return SetOutputs(node, ScanOnce(node, node.inputs(), "scan_input_directions"));
  if (node.has_input(0)) Fail("sequence_lens is not supported. Export it with opset 9 or later");
  Edges inputs{node.input(1)};
  for (int input = 2; input < node.num_inputs(); ++input) inputs.push_back(node.input(input));
  const Edge count = LongestAlong(node, inputs, Ints(inputs.size(), 0));
  LoopImport samples(node);
  for (Edge& input : inputs) input = SliceAt(node, input, samples.Counter(), 0);
  samples.scans = ScanOnce(node, inputs, "directions");
  SetOutputs(node, samples.Finish(count));
}

const ImportTable kControlFlowImports{{"If", If}, {"Loop", Loop}, {"Scan", Scan}};

}  // namespace
}  // namespace requant::onnx

// Sequences of tensors, which exist only while a file is read.

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

// A split into parts of one size has a length that depends on the data. It is held as one copy of
// the data with these notes. Single parts can be read at any length, and all at the declared one.
constexpr const char* kAxisNote = "__split_axis__";
constexpr const char* kSizeNote = "__split_size__";  // 0 for single slices that lose the axis.

bool IsUncut(const NodeImport& node, const Edges& sequence) {
  return sequence.size() == 1 && node.producer(sequence[0]).attrs.count(kAxisNote) != 0;
}

Edges Elements(NodeImport& node) {
  Edges sequence = node.sequence_input(0);
  if (!IsUncut(node, sequence)) return sequence;
  const Node whole = node.producer(sequence[0]);
  const int64_t axis = std::stoll(whole.attrs.at(kAxisNote));
  const int64_t size = std::stoll(whole.attrs.at(kSizeNote));
  const int64_t step = std::max<int64_t>(size, 1);
  constexpr int64_t kMostParts = 65536;
  const int64_t extent = node.usual_extent(whole.inputs[0], axis).value_or(0);
  if (extent == 0 || extent > kMostParts * step) {
    Fail(ErrorKind::kUnsupported,
         "it is supported only for a sequence of known length, of up to {} tensors. Give the "
         "inputs' shapes with {}, or give SplitToSequence a list of sizes",
         kMostParts, OptionName("LoadOptions::shapes"));
  }
  // The split refuses data of another extent.
  Ints sizes(extent / step, step);
  if (extent % step != 0) sizes.push_back(extent % step);
  sequence = node.EmitAll("_requant_dynamic_split", {whole.inputs[0], node.Vector(sizes)},
                          {{"axis", axis}, {"num_outputs", sizes.size()}});
  for (Edge& part : sequence) {
    if (size == 0) part = node.Emit("_np_squeeze", {part}, {{"axis", Ints{axis}}});
  }
  return sequence;
}

/// The place that an input gives, or else the last of `count` places.
int64_t Position(const NodeImport& node, int input, size_t length, size_t count) {
  const double given =
      node.has_input(input) ? node.RequireScalar(input) : static_cast<double>(count) - 1;
  const double place = given < 0 ? given + static_cast<double>(length) : given;
  if (!(place >= 0 && place < static_cast<double>(count))) {
    Fail("a sequence of {} tensors has no position {}", length, given);
  }
  return static_cast<int64_t>(place);
}

void SplitToSequence(NodeImport& node) {
  const auto axis = node.attr<int64_t>("axis", 0);
  int64_t size = node.flag("keepdims", true) ? 1 : 0;
  if (node.has_input(1)) {
    const Tensor sizes = node.RequireConstant(1);
    if (sizes.shape().rank() > 0) {
      return node.SetOutput(0, node.EmitAll("_requant_dynamic_split",
                                            {node.input(0), node.Constant(sizes.As(DType::kInt64))},
                                            {{"axis", axis}, {"num_outputs", sizes.size()}}));
    }
    size = sizes.ToVector<int64_t>()[0];
    if (size < 1 || size > INT32_MAX) Fail("the size of a part is {}", size);
  }
  node.SetOutput(0, node.EmitAll("_copy", {node.input(0)}, {{kAxisNote, axis}, {kSizeNote, size}}));
}

void SequenceAt(NodeImport& node) {
  const Edges sequence = node.sequence_input(0);
  if (!IsUncut(node, sequence)) {
    return node.SetOutput(0, sequence[Position(node, 1, sequence.size(), sequence.size())]);
  }
  const Node whole = node.producer(sequence[0]);
  const int64_t axis = std::stoll(whole.attrs.at(kAxisNote));
  const int64_t size = std::stoll(whole.attrs.at(kSizeNote));
  if (size <= 1) {
    const Edge index = node.Emit("_npx_reshape", {node.input(1)}, {{"newshape", Ints(size, 1)}});
    return node.Return("take", {whole.inputs[0], index}, {{"axis", axis}, {"mode", "raise"}});
  }
  const double start = node.RequireScalar(1) * static_cast<double>(size);
  if (!(start >= 0 && start <= INT32_MAX)) Fail("only a position from the start is supported here");
  const auto begin = static_cast<int64_t>(start);
  node.Return("slice_axis", {whole.inputs[0]},
              {{"axis", axis}, {"begin", begin}, {"end", begin + size}});
}

void SequenceEmpty(NodeImport& node) {
  node.Ignore({"dtype"});
  node.SetOutput(0, Edges());
}

void SequenceConstruct(NodeImport& node) { node.SetOutput(0, node.inputs()); }

void SequenceInsert(NodeImport& node) {
  Edges sequence = Elements(node);
  const int64_t place = Position(node, 2, sequence.size(), sequence.size() + 1);
  sequence.insert(sequence.begin() + place, node.input(1));
  node.SetOutput(0, sequence);
}

void SequenceErase(NodeImport& node) {
  Edges sequence = Elements(node);
  sequence.erase(sequence.begin() + Position(node, 1, sequence.size(), sequence.size()));
  node.SetOutput(0, sequence);
}

void SequenceLength(NodeImport& node) {
  const Edges sequence = node.sequence_input(0);
  const auto whole_number = [&](double value) { return node.Scalar(value, DType::kInt64); };
  if (!IsUncut(node, sequence)) {
    return node.SetOutput(0, whole_number(static_cast<double>(sequence.size())));
  }
  const Node whole = node.producer(sequence[0]);
  const double step = std::max(std::stod(whole.attrs.at(kSizeNote)), 1.0);
  const Edge extent = node.EmitOnnx("Gather", {node.EmitOnnx("Shape", {whole.inputs[0]}),
                                               whole_number(std::stod(whole.attrs.at(kAxisNote)))});
  const Edge raised = node.EmitOnnx("Add", {extent, whole_number(step - 1)});
  node.SetOutput(0, node.EmitOnnx("Div", {raised, whole_number(step)}));
}

void ConcatFromSequence(NodeImport& node) {
  const Edges parts = Elements(node);
  const bool stacks = node.flag("new_axis");
  node.Return(
      stacks ? "stack" : "Concat", parts,
      {{"num_args", parts.size()}, {stacks ? "axis" : "dim", node.RequireAttr<int64_t>("axis")}});
}

const ImportTable kSequenceImports{
    {"SplitToSequence", SplitToSequence}, {"SequenceAt", SequenceAt},
    {"SequenceEmpty", SequenceEmpty},     {"SequenceConstruct", SequenceConstruct},
    {"SequenceInsert", SequenceInsert},   {"SequenceErase", SequenceErase},
    {"SequenceLength", SequenceLength},   {"ConcatFromSequence", ConcatFromSequence}};

}  // namespace
}  // namespace requant::onnx

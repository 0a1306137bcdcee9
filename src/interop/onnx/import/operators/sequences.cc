#include "interop/onnx/import/operators/sequences.h"

#include "interop/onnx/import/operators/packed_sequences.h"

namespace requant::onnx {
namespace {

// A split into parts of one size has a length that depends on the data. It is held as one copy of
// the data with these notes. Single parts can be read at any length, and all at the declared one.
constexpr const char* kAxisNote = "__split_axis__";
constexpr const char* kSizeNote = "__split_size__";  // 0 for single slices that lose the axis.

/// The copy that stands for such a split.
std::optional<Edge> Uncut(const NodeImport& node, const Value& value) {
  const auto* sequence = std::get_if<Edges>(&value);
  if (sequence == nullptr || sequence->size() != 1) return std::nullopt;
  const bool is_uncut = node.producer(sequence->front()).attrs.count(kAxisNote) != 0;
  return is_uncut ? std::optional(sequence->front()) : std::nullopt;
}

/// Nothing if only a run will tell how many there are.
std::optional<Edges> Elements(NodeImport& node, const Value& value) {
  if (const auto* packed = std::get_if<PackedSequence>(&value)) {
    return IsSurelyEmpty(node, *packed) ? std::optional(Edges()) : std::nullopt;
  }
  Edges sequence = std::get<Edges>(value);
  if (!Uncut(node, value)) return sequence;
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

/// The elements, if they and the place that an input gives are known at load.
std::optional<Edges> ElementsToEdit(NodeImport& node, int position) {
  if (node.has_input(position) && !node.is_constant(node.input(position))) return std::nullopt;
  return Elements(node, node.sequence_input(0));
}

std::optional<Edge> OptionalInput(const NodeImport& node, int input) {
  return node.has_input(input) ? std::optional(node.input(input)) : std::nullopt;
}

void SplitToSequence(NodeImport& node) {
  const auto axis = node.attr<int64_t>("axis", 0);
  int64_t size = node.flag("keepdims", true) ? 1 : 0;
  if (node.has_input(1)) {
    const std::optional<Shape> list = node.usual_shape(node.input(1));
    if (!node.is_constant(node.input(1)) && list && list->rank() == 1) {
      const Edge lengths = node.Emit("Cast", {node.input(1)}, {{"dtype", DType::kInt64}});
      return node.SetOutput(0, node.EmitAll("_requant_dynamic_split", {node.input(0), lengths},
                                            {{"axis", axis}, {"num_outputs", list->size()}}));
    }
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
  const std::optional<Edge> uncut = Uncut(node, node.sequence_input(0));
  if (!uncut) {
    const Edge position = node.input(1);
    const std::optional<Edges> all = ElementsToEdit(node, 1);
    return node.SetOutput(0, all ? (*all)[Position(node, 1, all->size(), all->size())]
                                 : TensorAt(node, Packed(node, node.sequence_input(0)), position));
  }
  const Node whole = node.producer(*uncut);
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
  const auto type = node.attr<int64_t>("dtype", ElementType(DType::kFloat32));
  node.SetOutput(0, EmptySequence(node, ComputedType(type)));
}

void SequenceConstruct(NodeImport& node) { node.SetOutput(0, node.inputs()); }

void SequenceInsert(NodeImport& node) {
  std::optional<Edges> sequence = ElementsToEdit(node, 2);
  if (!sequence) {
    return node.SetOutput(0, WithTensor(node, Packed(node, node.sequence_input(0)), node.input(1),
                                        OptionalInput(node, 2)));
  }
  const int64_t place = Position(node, 2, sequence->size(), sequence->size() + 1);
  sequence->insert(sequence->begin() + place, node.input(1));
  node.SetOutput(0, *sequence);
}

void SequenceErase(NodeImport& node) {
  std::optional<Edges> sequence = ElementsToEdit(node, 1);
  if (!sequence) {
    const Edge position = OptionalInput(node, 1).value_or(node.Scalar(-1, DType::kInt64));
    return node.SetOutput(0, WithoutTensor(node, Packed(node, node.sequence_input(0)), position));
  }
  const auto place = sequence->begin() + Position(node, 1, sequence->size(), sequence->size());
  if (sequence->size() == 1) return node.SetOutput(0, EmptySequence(node, node.dtype(*place)));
  sequence->erase(place);
  node.SetOutput(0, *sequence);
}

void SequenceLength(NodeImport& node) {
  const Value& sequence = node.sequence_input(0);
  const auto whole_number = [&](double value) { return node.Scalar(value, DType::kInt64); };
  const std::optional<Edge> uncut = Uncut(node, sequence);
  if (!uncut) {
    const std::optional<Edges> all = Elements(node, sequence);
    return node.SetOutput(0, all ? whole_number(static_cast<double>(all->size()))
                                 : TensorCountOf(node, Packed(node, sequence)));
  }
  const Node whole = node.producer(*uncut);
  const double step = std::max(std::stod(whole.attrs.at(kSizeNote)), 1.0);
  const Edge extent = node.EmitOnnx("Gather", {node.EmitOnnx("Shape", {whole.inputs[0]}),
                                               whole_number(std::stod(whole.attrs.at(kAxisNote)))});
  const Edge raised = node.EmitOnnx("Add", {extent, whole_number(step - 1)});
  node.SetOutput(0, node.EmitOnnx("Div", {raised, whole_number(step)}));
}

void ConcatFromSequence(NodeImport& node) {
  const bool stacks = node.flag("new_axis");
  const auto axis = node.RequireAttr<int64_t>("axis");
  if (const std::optional<Edges> parts = Elements(node, node.sequence_input(0))) {
    return node.Return(stacks ? "stack" : "Concat", *parts,
                       {{"num_args", parts->size()}, {stacks ? "axis" : "dim", axis}});
  }
  node.SetOutput(0, JoinAll(node, Packed(node, node.sequence_input(0)), axis, stacks));
}

const ImportTable kSequenceImports{
    {"SplitToSequence", SplitToSequence}, {"SequenceAt", SequenceAt},
    {"SequenceEmpty", SequenceEmpty},     {"SequenceConstruct", SequenceConstruct},
    {"SequenceInsert", SequenceInsert},   {"SequenceErase", SequenceErase},
    {"SequenceLength", SequenceLength},   {"ConcatFromSequence", ConcatFromSequence}};

}  // namespace

PackedSequence Packed(NodeImport& node, const Value& sequence) {
  if (const auto* packed = std::get_if<PackedSequence>(&sequence)) return *packed;
  return Pack(node, Elements(node, sequence).value_or(Edges()));
}

}  // namespace requant::onnx

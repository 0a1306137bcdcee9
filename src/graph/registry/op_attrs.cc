#include "requant/plugin/op_attrs.h"

#include <cmath>

#include "graph/node_error.h"
#include "graph/registry/registry.h"

namespace requant {
namespace {

/// The answer of a node's operator to an attribute that is a question.
template <class Attr, class Answer, class... Args>
Answer AnswerOr(const Answer& fallback, const Node& node, const Args&... args) {
  const auto* question = AttrOf<Attr>(node);
  return question != nullptr ? (*question)(node, args...) : fallback;
}

}  // namespace

bool ReadsOnlyShape(const Node& node, int input) {
  return AnswerOr<FInputUse>(InputUse::kValues, node, input) == InputUse::kShape;
}

bool ReadsIndices(const Node& node, int input) {
  return AnswerOr<FInputUse>(InputUse::kValues, node, input) == InputUse::kIndices;
}

OpKind KindOf(const Node& node) { return AnswerOr<FOpKind>(OpKind::kOther, node); }

WeightInfo WeightInfoOf(const Node& node) { return (*AttrOf<FWeights>(node))(node); }

std::optional<ElementFunction> ElementFunctionOf(const Node& node) {
  const auto* function = AttrOf<FElementFunction>(node);
  if (function == nullptr) return std::nullopt;
  return AtNode(node, [&] { return (*function)(node); });
}

std::optional<std::string> BinaryOf(const Node& node) {
  const std::optional<ElementFunction> function = ElementFunctionOf(node);
  if (!function || function->inputs != 2 || IsQuantized(node)) return std::nullopt;
  return function->name;
}

bool IsAdd(const Node& node) {
  const std::optional<ElementFunction> function = ElementFunctionOf(node);
  return function && function->inputs == 2 && function->name == "add";
}

std::optional<Bounds> ClampOf(const Node& node) {
  const std::optional<ElementFunction> function = ElementFunctionOf(node);
  if (function && function->name == "relu") return Bounds{0, INFINITY};
  if (function && function->name == "clip") return Bounds{function->alpha, function->beta};
  return std::nullopt;
}

bool IsQuantized(const Node& node) {
  return AttrOf<FQuantized>(node) != nullptr || AttrOf<FInferRange>(node) != nullptr;
}

bool IsQuantizer(const Node& node) {
  const QuantizedFrom* from = AttrOf<FQuantized>(node);
  return from != nullptr && *from == QuantizedFrom::kFloats;
}

Attrs WithoutRounding(Attrs attrs) {
  for (const char* key :
       {"out_type", "enable_float_output", "min_calib_range", "max_calib_range"}) {
    attrs.erase(key);
  }
  for (auto attr = attrs.begin(); attr != attrs.end();) {
    attr = IsHiddenAttr(attr->first) ? attrs.erase(attr) : std::next(attr);
  }
  return attrs;
}

std::vector<Node> FloatFormOf(const Node& node) {
  if (const auto* form = AttrOf<FFloatOp>(node)) return (*form)(node);
  const Attrs attrs = WithoutRounding(node.attrs);
  for (const Op* op : Op::All()) {
    const auto* quantized_op = op->attr<FQuantizedOp>();
    if (quantized_op == nullptr || !op->Accepts(attrs)) {
      continue;
    }
    Node form = Node::Call(op->name, node.name, attrs);
    const std::optional<Node> quantized = (*quantized_op)(form);
    if (quantized && quantized->op == node.op) return {std::move(form)};
  }
  return {};
}

QuantizedInput QuantizedInputOf(const Node& node, int input) {
  return AnswerOr<FQuantizedInput>(QuantizedInput{}, node, input);
}

bool StaysFloat(const Node& node, int input) { return QuantizedInputOf(node, input).stays_float; }

bool ReadsAccumulators(const Node& node) { return QuantizedInputOf(node, 0).takes_accumulators; }

RangeSource RangeSourceOf(const Node& node) {
  return AnswerOr<FRangeSource>(RangeSource::kInputs, node);
}

bool SharesRangeWithInputs(const Node& node) { return RangeSourceOf(node) == RangeSource::kShared; }

bool TakesCalibratedRange(const Node& node) {
  return RangeSourceOf(node) == RangeSource::kCalibration || MeasuresRange(node);
}

bool MeasuresRange(const Node& node) { return RangeSourceOf(node) == RangeSource::kBatch; }

bool TryInferRange(const OpCall& call) {
  const auto* infer = AttrOf<FInferRange>(call.node);
  return infer != nullptr && (*infer)(call);
}

}  // namespace requant

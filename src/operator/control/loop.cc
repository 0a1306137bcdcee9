// The one loop, to which ONNX's Loop and Scan and MXNet's _while_loop and _foreach come down.

#include <algorithm>

#include "graph/inference/shape_inference.h"
#include "graph/subgraphs.h"
#include "operator/common.h"
#include "operator/control/condition.h"
#include "requant/interrupt.h"

namespace requant {
namespace {

struct LoopStateParam : dmlc::Parameter<LoopStateParam> {
  bool keeps_shape;

  DMLC_DECLARE_PARAMETER(LoopStateParam) {
    DMLC_DECLARE_FIELD(keeps_shape).set_default(false).describe("Whether another is an error.");
  }
};
REQUANT_REGISTER_PARAMETER(LoopStateParam);

struct LoopParam : dmlc::Parameter<LoopParam> {
  int num_captures;
  int num_states;
  int num_scans;
  bool padded;

  DMLC_DECLARE_PARAMETER(LoopParam) {
    DMLC_DECLARE_FIELD(num_captures)
        .set_default(0)
        .describe("Tensors that the body reads, and that are computed once ahead of it.");
    DMLC_DECLARE_FIELD(num_states).set_default(1).describe("Tensors that iterations hand on.");
    DMLC_DECLARE_FIELD(num_scans).set_default(0).describe("Tensors that are stacked.");
    DMLC_DECLARE_FIELD(padded).set_default(false).describe("Fills the stacks with zeros to count.");
  }

  // The places among the inputs.
  static constexpr int kCount = 0;
  static constexpr int kCondition = 1;
  static constexpr int kFirstCapture = 2;
  int state(int index) const { return kFirstCapture + num_captures + index; }
  int next(int index) const { return state(num_states) + index; }
  int scan(int index) const { return next(num_states) + index; }
  int next_condition() const { return scan(num_scans); }
};
REQUANT_REGISTER_PARAMETER(LoopParam);

Names LoopInputs(const Node& node) {
  const auto& param = node.param<LoopParam>();
  Names names{"count", "condition"};
  const auto add = [&](const char* stem, int count) {
    if (count == 0) return;
    for (std::string& name : NumberedNames(stem, count)) names.push_back(std::move(name));
  };
  add("capture", param.num_captures);
  add("state", param.num_states);
  add("next", param.num_states);
  add("scan", param.num_scans);
  names.emplace_back("next_condition");
  return names;
}

Names LoopOutputs(const Node& node) {
  const auto& param = node.param<LoopParam>();
  return NumberedNames("output", int64_t{param.num_scans} + param.num_states);
}

std::vector<SubgraphPorts> LoopBody(const Node& node) {
  const auto& param = node.param<LoopParam>();
  return {{param.num_states, param.num_states + param.num_scans + 1}};
}

InputUse LoopInputUse(const Node& node, int input) {
  if (input == LoopParam::kCount) return InputUse::kIndices;
  const bool is_capture =
      input >= LoopParam::kFirstCapture && input < node.param<LoopParam>().state(0);
  return is_capture ? InputUse::kShape : InputUse::kValues;
}

DTypes LoopTypes(const Node& node, const DTypes& in) {
  const auto& param = node.param<LoopParam>();
  DTypes out(in.begin() + param.scan(0), in.begin() + param.next_condition());
  for (int index = 0; index < param.num_states; ++index) {
    out.push_back(in[param.state(index)]);
    RequireType(node, in, param.next(index), {out.back()});
  }
  return out;
}

Shape StackShape(int64_t length, const Shape& element) {
  std::vector<int64_t> extents{length};
  extents.insert(extents.end(), element.begin(), element.end());
  return Shape(extents);
}

int64_t StackLength(const LoopParam& param, const std::vector<TensorFacts>& in) {
  const auto always_holds = [&](int input) {
    return in[input].value.has_data() && ConditionHolds(in[input].value);
  };
  const TensorFacts& count = in[LoopParam::kCount];
  const Tensor& known = count.value.has_data() ? count.value : count.partial_value;
  const bool is_full =
      param.padded || (always_holds(LoopParam::kCondition) && always_holds(param.next_condition()));
  if (!is_full || !known.has_data() || known.size() != 1) return kUnknownExtent;
  const int64_t length = known.ToVector<int64_t>()[0];
  if (!count.value.has_data()) return length;
  return length <= INT32_MAX ? std::max<int64_t>(length, 0) : kUnknownExtent;
}

std::vector<TensorFacts> LoopFacts(const Node& node, const std::vector<TensorFacts>& in) {
  const auto& param = node.param<LoopParam>();
  std::vector<TensorFacts> out(param.num_scans);
  for (int index = 0; index < param.num_scans; ++index) {
    const TensorFacts& element = in[param.scan(index)];
    out[index].dtype = element.dtype;
    if (element.shape) out[index].shape = StackShape(StackLength(param, in), *element.shape);
  }
  for (int index = 0; index < param.num_states; ++index) {
    out.push_back(EitherOf(in[param.state(index)], in[param.next(index)]));
  }
  return out;
}

std::vector<TensorFacts> LoopStateFacts(const Node& node, const std::vector<TensorFacts>& in) {
  TensorFacts state;
  state.dtype = in[0].dtype;
  state.is_impossible = in[0].is_impossible;
  if (node.param<LoopStateParam>().keeps_shape) state.shape = in[0].shape;
  return {state};
}

/// A loop whose end never comes must not take all the memory that there is.
constexpr uint64_t kMostLoopBytes = uint64_t{2} << 30;

[[noreturn]] void FailAsOvergrown() {
  Fail(
      "its results grow past {} GiB, which is the limit. Check its count and its condition, or use "
      "a smaller input",
      kMostLoopBytes >> 30);
}

/// One scan output in the making.
class ScanStack {
 public:
  void Push(const Tensor& element) {
    if (length_++ == 0) like_ = Tensor::View(nullptr, element.dtype(), element.shape());
    if (element.shape() != like_.shape()) {
      Fail("it stacks a tensor that is {} in the first iteration, but {} in iteration {}",
           like_.shape(), element.shape(), length_);
    }
    const Tensor plain = element.As(Layout::kRowMajor);
    const auto* first = static_cast<const std::byte*>(plain.raw());
    bytes_.insert(bytes_.end(), first, first + plain.bytes());
  }

  /// For a stack that stays empty. What only an iteration could tell counts as 0.
  void Describe(const TensorFacts& element) {
    Shape shape = element.shape.value_or(Shape());
    std::replace_if(shape.begin(), shape.end(), IsOpen, 0);
    like_ = Tensor::View(nullptr, element.dtype, shape);
  }

  /// With zeros past the elements that were pushed. Takes their size from `room`.
  Tensor Finish(int64_t length, uint64_t& room) && {
    const auto rows = static_cast<uint64_t>(length);
    if (rows > 0 && like_.bytes() > room / rows) FailAsOvergrown();
    room -= rows * like_.bytes();
    Tensor stack(like_.dtype(), StackShape(length, like_.shape()));
    const std::vector<std::byte> pushed = std::move(bytes_);
    auto* first = static_cast<std::byte*>(stack.raw());
    std::fill(std::copy(pushed.begin(), pushed.end(), first), first + stack.bytes(), std::byte{0});
    return stack;
  }

 private:
  Tensor like_;
  int64_t length_ = 0;
  std::vector<std::byte> bytes_;
};

std::vector<Tensor> RunLoop(const Node& node, SubgraphRunner& runner) {
  const auto& param = node.param<LoopParam>();
  const Tensor limit = runner.Read(node.inputs[LoopParam::kCount]);
  if (limit.size() != 1) Fail("the count is {}, but must be one value", limit.shape());
  const int64_t count = std::max<int64_t>(limit.ToVector<int64_t>()[0], 0);
  const auto state_node = [&](int index) -> const Node& {
    return runner.graph().producer(node.inputs[param.state(index)]);
  };
  std::vector<Tensor> states(param.num_states);
  uint64_t most_bytes = kMostLoopBytes;
  for (int index = 0; index < param.num_states; ++index) {
    states[index] = runner.Read(state_node(index).inputs[0]);
    most_bytes += states[index].bytes();
  }

  std::vector<ScanStack> stacks(param.num_scans);
  uint64_t stacked_bytes = 0;
  int64_t done = 0;
  for (bool goes_on = ConditionHolds(runner.Read(node.inputs[LoopParam::kCondition]));
       goes_on && done < count; ++done) {
    InterruptScope::Check();
    const std::vector<Tensor> results = runner.Run(0, states);
    uint64_t state_bytes = 0;
    for (int index = 0; index < param.num_states; ++index) {
      const Node& state = state_node(index);
      const Shape& shape = results[index].shape();
      if (shape != states[index].shape() && state.param<LoopStateParam>().keeps_shape) {
        Fail("its state '{}' must stay {}, but becomes {}", state.name, states[index].shape(),
             shape);
      }
      states[index] = results[index];
      state_bytes += states[index].bytes();
    }
    for (int index = 0; index < param.num_scans; ++index) {
      stacked_bytes += results[param.num_states + index].bytes();
    }
    if (state_bytes + stacked_bytes > most_bytes) FailAsOvergrown();
    for (int index = 0; index < param.num_scans; ++index) {
      stacks[index].Push(results[param.num_states + index]);
    }
    goes_on = ConditionHolds(results.back());
  }

  if (done == 0 && !stacks.empty()) {
    const std::vector<TensorFacts> results = runner.Describe(0);
    for (int index = 0; index < param.num_scans; ++index) {
      stacks[index].Describe(results[param.num_states + index]);
    }
  }
  std::vector<Tensor> outputs;
  outputs.reserve(node.num_outputs);
  for (ScanStack& stack : stacks) {
    outputs.push_back(std::move(stack).Finish(param.padded ? count : done, most_bytes));
  }
  outputs.insert(outputs.end(), states.begin(), states.end());
  return outputs;
}

}  // namespace

REQUANT_REGISTER_OP(_requant_loop_state)
    .describe("What an iteration of a loop gets: the input at first, and then its next value.")
    .params<LoopStateParam>()
    .inputs({"first"})
    .set_attr<FInferType>(SameTypes)
    .set_attr<FFamily>(ControlFlow{LoopStateFacts, nullptr, nullptr, nullptr,
                                   /*is_argument=*/true});

REQUANT_REGISTER_OP(_requant_loop)
    .describe(
        "Repeats its body up to count times, while the condition holds. Gives the stacked scans, "
        "and then the last states.")
    .params<LoopParam>()
    .inputs({"count", "condition", "state0", "next0", "next_condition"}, LoopInputs)
    .outputs({"output0"}, LoopOutputs)
    .set_attr<FInputUse>(LoopInputUse)
    .set_attr<FInferType>(LoopTypes)
    .set_attr<FFamily>(ControlFlow{LoopFacts, LoopBody, nullptr, RunLoop});

}  // namespace requant

#include "graph/forward.h"

#include <algorithm>

#include "core/memory.h"
#include "core/strided.h"
#include "graph/inference/inference.h"
#include "graph/node_error.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

/// Channels-last if an input is. It orders tensors of different ranks differently, though.
std::vector<Layout> SharedLayouts(const std::vector<Tensor>& inputs) {
  std::vector<Layout> layouts(inputs.size(), Layout::kRowMajor);
  const auto leader = std::find_if(inputs.begin(), inputs.end(), [](const Tensor& input) {
    return input.layout() == Layout::kChannelsLast;
  });
  if (leader == inputs.end()) return layouts;
  const auto has_its_rank = [&](const Tensor& input) {
    return input.shape().rank() == leader->shape().rank();
  };
  const auto may_follow = [&](const Tensor& input) {
    const bool is_flat = LayoutsCoincide(input.shape());
    return has_its_rank(input) ||
           (is_flat && (input.size() != leader->size() || LayoutsCoincide(leader->shape())));
  };
  if (!std::all_of(inputs.begin(), inputs.end(), may_follow)) return layouts;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (has_its_rank(inputs[i])) layouts[i] = Layout::kChannelsLast;
  }
  return layouts;
}

}  // namespace

int DataOutputCount(const Node& node) {
  const bool has_range = node.num_outputs > 2 && IsQuantized(node);
  return node.num_outputs - (has_range ? 2 : 0);
}

std::vector<Layout> InputLayouts(const Node& node, const std::vector<Tensor>& inputs) {
  std::vector<Layout> layouts(inputs.size(), Layout::kRowMajor);
  if (const auto* channels_last = AttrOf<FChannelsLast>(node)) {
    for (const int input : (*channels_last)(node)) layouts[input] = Layout::kChannelsLast;
  } else if (HasFlag<FFollowsLayout>(node)) {
    if (!HasFlag<FMixesLayouts>(node)) return SharedLayouts(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) layouts[i] = inputs[i].layout();
  }
  return layouts;
}

std::vector<Tensor> DescribeOutputs(const Node& node, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs = InferOutputs(node, inputs);
  const auto* image_inputs = AttrOf<FChannelsLast>(node);
  const auto* layout = AttrOf<FOutputLayout>(node);
  for (int index = 0, count = DataOutputCount(node); index < count; ++index) {
    Tensor& output = outputs[index];
    const auto leads = [&](const Tensor& input) {
      return input.layout() == Layout::kChannelsLast &&
             input.shape().rank() == output.shape().rank();
    };
    bool channels_last = std::any_of(inputs.begin(), inputs.end(), leads);
    if (image_inputs != nullptr) channels_last = index == 0 && !(*image_inputs)(node).empty();
    if (layout != nullptr) channels_last = (*layout)(node, inputs[0]) == Layout::kChannelsLast;
    if (channels_last) {
      output = Tensor::View(nullptr, output.dtype(), output.shape(), Layout::kChannelsLast);
    }
  }
  return outputs;
}

Step ComputeStep(const OpCall& call) {
  const auto* compute = AttrOf<FCompute>(call.node);
  if (compute == nullptr) Fail("the operator was registered without FCompute");
  const auto* request = AttrOf<FResourceRequest>(call.node);
  return {*compute, request != nullptr ? (*request)(call) : 0, "", 0};
}

void RunOnce(const Step& step, const OpCall& call) {
  const auto scratch = AllocateAligned(step.scratch_bytes);
  step.run({call.node, call.in, call.out, scratch.get()});
}

bool DecideOutputs(const Node& node, const std::vector<Tensor>& inputs) {
  for (int input = 0; input < static_cast<int>(inputs.size()); ++input) {
    if (!inputs[input].has_data() && !ReadsOnlyShape(node, input)) return false;
  }
  return true;
}

std::vector<Tensor> Evaluate(const Node& node, std::vector<Tensor> inputs) {
  return AtNode(node, [&] {
    const std::vector<Layout> layouts = InputLayouts(node, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = inputs[i].As(layouts[i]);
    std::vector<Tensor> outputs = DescribeOutputs(node, inputs);
    for (Tensor& output : outputs) output = Tensor(output.dtype(), output.shape(), output.layout());
    const OpCall call{node, inputs, outputs};
    RunOnce(ComputeStep(call), call);
    return outputs;
  });
}

}  // namespace requant

// Branches, loops and checks.

#include <algorithm>

#include "interop/onnx/export/translation.h"

namespace requant::onnx {
namespace {

Values WriteIf(Translation& t) {
  const auto branch = [&](int index) {
    return t.Subgraph({}, [&] {
      std::vector<ValueInfo> results = t.EmitSubgraph(index);
      // Runtimes refuse a file that states two ranks for one output.
      for (ValueInfo& result : results) result.shape.reset();
      return results;
    });
  };
  return t.EmitMany(t.node.num_outputs, "If", {t.InputAs(0, DType::kBool)},
                    {{"then_branch", branch(0)}, {"else_branch", branch(1)}});
}

/// Fills a stack up with zeros, to `count` rows.
Value PaddedStack(Translation& t, const Value& stack, DType dtype, const Value& count) {
  const Value missing = t.Emit("Sub", {count, t.Extent(stack, 0)});
  const Value zeros = t.Emit("ConstantOfShape", {t.Join({missing, t.Extents(stack, 1)})},
                             {{"value", Tensor({1}, std::vector{0.0}).As(dtype)}});
  return t.Emit("Concat", {stack, zeros}, {{"axis", int64_t{0}}});
}

/// ONNX has the condition ahead of the states, and those ahead of the scans.
Values WriteLoop(Translation& t) {
  const Value count = t.Reshape(t.InputAs(0, DType::kInt64), {});
  Values inputs{count, t.Reshape(t.InputAs(1, DType::kBool), {})};
  std::vector<ValueInfo> body_inputs{{t.NewName("iteration"), DType::kInt64, Shape()},
                                     {t.NewName("condition"), DType::kBool, Shape()}};
  Values states;
  for (const Edge state : t.node.subgraphs[0].arguments) {
    inputs.push_back(t.value(t.graph().producer(state).inputs[0]));
    states.push_back(body_inputs.emplace_back(t.Describe(state)).name = t.NewName("state"));
  }
  const Attribute body = t.Subgraph(body_inputs, [&] {
    std::vector<ValueInfo> results = t.EmitSubgraph(0, states);
    results.back() = {t.Reshape(t.Cast(results.back().name, DType::kBool), {}), DType::kBool,
                      Shape()};
    std::rotate(results.begin(), results.end() - 1, results.end());
    return results;
  });
  Values outputs = t.EmitMany(t.node.num_outputs, "Loop", inputs, {{"body", body}});
  const auto state_count = static_cast<int>(states.size());
  std::rotate(outputs.begin(), outputs.begin() + state_count, outputs.end());
  for (int index = 0; t.Flag("padded") && index < t.node.num_outputs - state_count; ++index) {
    outputs[index] = PaddedStack(t, outputs[index], t.output_type(index), count);
  }
  return outputs;
}

/// The Reshape fails for another rank, and an Expand to no axes changes nothing.
Values WriteRankCheck(Translation& t) {
  const Value extents = t.Emit("Reshape", {t.Extents(t.input(1)), t.List({t.Int("rank")})},
                               {{"allowzero", int64_t{1}}});
  return {t.Emit("Expand", {t.input(0), t.Slice(extents, 0, 0, 0)})};
}

}  // namespace

REQUANT_EXPORT({"_requant_if", WriteIf}, {"_requant_loop", WriteLoop},
               {"_requant_check_rank", WriteRankCheck});

}  // namespace requant::onnx

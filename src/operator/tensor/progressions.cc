// Operators that make values at equal steps.

#include <charconv>
#include <cmath>

#include "operator/tensor/constants.h"
#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct ArangeParam : dmlc::Parameter<ArangeParam> {
  double start;
  double step;
  int repeat;

  DMLC_DECLARE_PARAMETER(ArangeParam) {
    DMLC_DECLARE_FIELD(start).set_default(0).describe("The first value.");
    DMLC_DECLARE_FIELD(step).set_default(1).describe("From one value to the next.");
    DMLC_DECLARE_FIELD(repeat).set_default(1).set_lower_bound(1).describe(
        "How often each value stands.");
  }
};
REQUANT_REGISTER_PARAMETER(ArangeParam);

struct StopParam : dmlc::Parameter<StopParam> {
  std::string stop;
  bool infer_range;

  DMLC_DECLARE_PARAMETER(StopParam) {
    DMLC_DECLARE_FIELD(stop).set_default("None").describe(
        "The first value that is left out. Without it, the values go from 0 to start.");
    DMLC_DECLARE_FIELD(infer_range).set_default(false).describe("Refused without a stop.");
  }

  /// There is no field type for a double or None.
  std::optional<double> value() const {
    if (stop == "None") return std::nullopt;
    double number = 0;
    const char* end = stop.data() + stop.size();
    if (stop.empty() || std::from_chars(stop.data(), end, number).ptr != end) {
      Fail("stop is '{}', but must be a number", stop);
    }
    return number;
  }
};
REQUANT_REGISTER_PARAMETER(StopParam);

struct LikeAxisParam : dmlc::Parameter<LikeAxisParam> {
  std::optional<int> axis;

  DMLC_DECLARE_PARAMETER(LikeAxisParam) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe(
        "The result is as long as this axis. Default: it has the data's shape.");
  }
};
REQUANT_REGISTER_PARAMETER(LikeAxisParam);

struct LinspaceParam : dmlc::Parameter<LinspaceParam> {
  double start;
  double stop;
  double start_int;
  double stop_int;
  int num;
  bool endpoint;

  DMLC_DECLARE_PARAMETER(LinspaceParam) {
    DMLC_DECLARE_FIELD(start).describe("The first value.");
    DMLC_DECLARE_ALIAS(start, start_double);
    DMLC_DECLARE_FIELD(stop).describe("The last.");
    DMLC_DECLARE_ALIAS(stop, stop_double);
    DMLC_DECLARE_FIELD(start_int).set_default(0).describe("MXNet 2's name for a whole start.");
    DMLC_DECLARE_FIELD(stop_int).set_default(0).describe("Likewise.");
    DMLC_DECLARE_FIELD(num).set_lower_bound(0).describe("The number of values.");
    DMLC_DECLARE_FIELD(endpoint).set_default(true).describe("If false, they end a step early.");
  }
};
REQUANT_REGISTER_PARAMETER(LinspaceParam);

int64_t StepCount(double start, double stop, double step) {
  const double count = std::ceil((stop - start) / step);
  constexpr double kAbsurd = 1e15;
  if (step == 0 || !(count < kAbsurd)) {
    Fail("steps of {} do not lead from {} to {}", step, start, stop);
  }
  return static_cast<int64_t>(std::max(count, 0.0));
}

void FillWithSteps(const Tensor& out, double start, double step, int repeat) {
  if (!IsFloating(out.dtype())) {
    start = std::trunc(start);
    step = std::trunc(step);
  }
  Generate(out, [&](int64_t i) {
    const int64_t steps = i / repeat;
    return start + static_cast<double>(steps) * step;
  });
}

Shapes ArangeShape(const Node& node, InputShapes& /*in*/) {
  const auto& param = node.param<ArangeParam>();
  const std::optional<double> stop = node.param<StopParam>().value();
  if (!stop && node.param<StopParam>().infer_range) {
    Fail("infer_range takes the length from later nodes. Give a stop, or use arange_like");
  }
  const int64_t count =
      stop ? StepCount(param.start, *stop, param.step) : StepCount(0, param.start, param.step);
  return {{Shape{count, param.repeat}.size()}};
}

void Arange(const OpCall& call) {
  const auto& param = call.node.param<ArangeParam>();
  const auto* end = call.node.find_param<StopParam>();
  FillWithSteps(call.out[0], end != nullptr && !end->value() ? 0 : param.start, param.step,
                param.repeat);
}

void Linspace(const OpCall& call) {
  const auto& param = call.node.param<LinspaceParam>();
  const double start = param.start + param.start_int;
  const double length = param.stop + param.stop_int - start;
  const int steps = std::max(param.num - (param.endpoint ? 1 : 0), 1);
  Generate(call.out[0], [&](int64_t i) { return start + static_cast<double>(i) * length / steps; });
}

}  // namespace

REQUANT_REGISTER_OP(_arange)
    .describe("Values at equal steps.")
    .alias({"_npi_arange"})
    .family(WithoutInputs)
    .params<ArangeParam, StopParam>()
    .set_attr<FInferShape>(ArangeShape)
    .set_attr<FCompute>(Arange);

REQUANT_REGISTER_OP(_contrib_arange_like)
    .describe("Values at equal steps, as many as the input or one of its axes has.")
    .alias({"_npx_arange_like"})
    .family(LikeInput)
    .params<ArangeParam, LikeAxisParam>()
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      const std::optional<int> axis = node.param<LikeAxisParam>().axis;
      const Shape& data = in.symbolic(0);
      return Shapes{axis ? Shape{data[ResolveAxis(*axis, data)]} : data};
    })
    .set_attr<FCompute>(Arange);

REQUANT_REGISTER_OP(_requant_range)
    .describe("Values at equal steps, from three numbers that are tensors.")
    .inputs({"start", "stop", "step"})
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      for (int input = 0; input < in.size(); ++input) {
        if (in.optional_value(input) == nullptr) return Shapes{Shape{kUnknownExtent}};
      }
      const double start = OnlyElement(in.value(0));
      const double stop = OnlyElement(in.value(1));
      return Shapes{{StepCount(start, stop, OnlyElement(in.value(2)))}};
    })
    .set_attr<FInferType>(SameTypes)
    .set_attr<FInputUse>(OnEveryInput(InputUse::kIndices))
    .set_attr<FCompute>([](const OpCall& call) {
      FillWithSteps(call.out[0], OnlyElement(call.in[0]), OnlyElement(call.in[2]), 1);
    });

REQUANT_REGISTER_OP(_linspace)
    .describe("So many values at equal steps between two.")
    .alias({"_npi_linspace"})
    .family(WithoutInputs)
    .params<LinspaceParam>()
    .ignore_attrs({"value_type", "start_uint", "stop_uint"})
    .set_attr<FInferShape>([](const Node& node, InputShapes&) {
      return Shapes{Shape{node.param<LinspaceParam>().num}};
    })
    .set_attr<FCompute>(Linspace);

}  // namespace requant

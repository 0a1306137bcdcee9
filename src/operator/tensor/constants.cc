// Operators whose results follow from attributes and shapes alone: constants and shapes as tensors.

#include <charconv>
#include <cmath>

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct TypeParam : dmlc::Parameter<TypeParam> {
  std::string dtype;

  DMLC_DECLARE_PARAMETER(TypeParam) {
    DMLC_DECLARE_FIELD(dtype).set_default("None").describe(
        "NumPy's name for the type. Default: the input's, or float32.");
  }
};
REQUANT_REGISTER_PARAMETER(TypeParam);

struct NewShapeParam : dmlc::Parameter<NewShapeParam> {
  Shape shape;

  DMLC_DECLARE_PARAMETER(NewShapeParam) {
    DMLC_DECLARE_FIELD(shape).set_default({}).describe("The result's.");
  }
};
REQUANT_REGISTER_PARAMETER(NewShapeParam);

/// MXNet 2 writes a number once for each kind of type, and leaves the others 0.
struct FullParam : dmlc::Parameter<FullParam> {
  double value;
  double int_value;
  double uint_value;

  DMLC_DECLARE_PARAMETER(FullParam) {
    DMLC_DECLARE_FIELD(value).set_default(0).describe("Of each element.");
    DMLC_DECLARE_ALIAS(value, fill_value);
    DMLC_DECLARE_ALIAS(value, double_value);
    DMLC_DECLARE_FIELD(int_value).set_default(0).describe("MXNet 2's name for a whole value.");
    DMLC_DECLARE_FIELD(uint_value).set_default(0).describe("Likewise.");
  }
};
REQUANT_REGISTER_PARAMETER(FullParam);

struct EyeParam : dmlc::Parameter<EyeParam> {
  int N;                 // NOLINT(readability-identifier-naming): MXNet's name.
  std::optional<int> M;  // NOLINT(readability-identifier-naming)
  int k;

  DMLC_DECLARE_PARAMETER(EyeParam) {
    DMLC_DECLARE_FIELD(N).describe("The number of rows.");
    DMLC_DECLARE_FIELD(M).set_default({}).describe("The number of columns. Default: N.");
    DMLC_DECLARE_FIELD(k).set_default(0).describe("How far the diagonal lies above the main one.");
  }
};
REQUANT_REGISTER_PARAMETER(EyeParam);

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

struct IndexArrayParam : dmlc::Parameter<IndexArrayParam> {
  std::optional<Shape> axes;

  DMLC_DECLARE_PARAMETER(IndexArrayParam) {
    DMLC_DECLARE_FIELD(axes).set_default({}).describe("The axes to list. Default: all.");
  }
};
REQUANT_REGISTER_PARAMETER(IndexArrayParam);

/// Element i becomes `value_at(i)`.
void Generate(const Tensor& out, const std::function<double(int64_t)>& value_at) {
  constexpr int64_t kChunk = 256;
  std::array<double, kChunk> values;
  for (int64_t done = 0; done < out.size(); done += kChunk) {
    const int64_t length = std::min(kChunk, out.size() - done);
    for (int64_t i = 0; i < length; ++i) values[i] = value_at(done + i);
    ConvertElements(values.data(), DType::kFloat64, ElementAt(out, done), out.dtype(), length);
  }
}

void Typed(Op& op) {
  op.params<TypeParam>()
      .ignore_attrs({"ctx", "device"})
      .set_attr<FInferType>([](const Node& node, const DTypes& in) {
        return DTypes{
            NamedType(node.param<TypeParam>().dtype, in.empty() ? DType::kFloat32 : in[0])};
      });
}

void WithoutInputs(Op& op) { op.family(Typed).inputs({}); }

void OfShape(Op& op) {
  op.family(WithoutInputs)
      .params<NewShapeParam>()
      .set_attr<FInferShape>(
          [](const Node& node, InputShapes&) { return Shapes{node.param<NewShapeParam>().shape}; });
}

void LikeInput(Op& op) {
  op.family(Typed).set_attr<FInferShape>(FirstShape).set_attr<FReadsOnlyShape>(EveryInput);
}

void DescribesInput(Op& op) {
  op.set_attr<FReadsOnlyShape>(EveryInput).set_attr<FInferType>([](const Node&, const DTypes&) {
    return DTypes{DType::kInt64};
  });
}

void Zeros(const OpCall& call) { Fill(call.out[0], 0); }
void Ones(const OpCall& call) { Fill(call.out[0], 1); }
void Full(const OpCall& call) {
  const auto& param = call.node.param<FullParam>();
  Fill(call.out[0], param.value + param.int_value + param.uint_value);
}

Shapes EyeShape(const Node& node, InputShapes& /*in*/) {
  const auto& param = node.param<EyeParam>();
  return {{param.N, param.M.value_or(0) == 0 ? param.N : *param.M}};
}

/// Ones where `holds(column - row, k)`.
template <class Compare>
void Diagonals(const OpCall& call) {
  const auto* param = call.node.find_param<EyeParam>();
  const Shape& shape = call.out[0].shape();
  const int64_t columns = shape[ResolveAxis(1, shape)];
  Generate(call.out[0], [&](int64_t i) {
    return Compare()(i % columns - i / columns, param != nullptr ? param->k : 0) ? 1 : 0;
  });
}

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

Shape ListedAxes(const Node& node, const Shape& data) {
  Shape axes = node.param<IndexArrayParam>().axes.value_or(AxesOf(data));
  for (int64_t& axis : axes) axis = ResolveAxis(axis, data);
  return axes;
}

void IndexArray(const OpCall& call) {
  const Shape& data = call.in[0].shape();
  const Shape strides = Strides(data, Layout::kRowMajor);
  const Shape axes = ListedAxes(call.node, data);
  auto* out = call.out[0].data<int64_t>();
  for (int64_t i = 0, count = data.size(); i < count; ++i) {
    for (const int64_t axis : axes) {
      *out++ = i / strides[static_cast<int>(axis)] % data[static_cast<int>(axis)];
    }
  }
}

}  // namespace

REQUANT_REGISTER_OP(_zeros)
    .describe("Zeros.")
    .alias({"_zeros_without_dtype"})
    .family(OfShape)
    .set_attr<FCompute>(Zeros);

// No alias: in `_zeros`, an extent of 0 may stand for an unknown one.
REQUANT_REGISTER_OP(_npi_zeros).describe("Zeros.").family(OfShape).set_attr<FCompute>(Zeros);

REQUANT_REGISTER_OP(_ones)
    .describe("Ones.")
    .alias({"_npi_ones"})
    .family(OfShape)
    .set_attr<FCompute>(Ones);

REQUANT_REGISTER_OP(_full)
    .describe("One value throughout.")
    .alias({"_npi_full"})
    .family(OfShape)
    .params<FullParam>()
    .ignore_attrs({"value_type"})
    .set_attr<FCompute>(Full);

REQUANT_REGISTER_OP(zeros_like)
    .describe("Zeros in the input's shape.")
    .family(LikeInput)
    .set_attr<FCompute>(Zeros);

REQUANT_REGISTER_OP(ones_like)
    .describe("Ones in the input's shape.")
    .family(LikeInput)
    .set_attr<FCompute>(Ones);

REQUANT_REGISTER_OP(_npi_full_like)
    .describe("One value in the input's shape.")
    .family(LikeInput)
    .params<FullParam>()
    .set_attr<FCompute>(Full);

REQUANT_REGISTER_OP(_eye)
    .describe("A matrix with ones on one diagonal.")
    .alias({"_npi_eye"})
    .family(WithoutInputs)
    .params<EyeParam>()
    .set_attr<FInferShape>(EyeShape)
    .set_attr<FCompute>(Diagonals<std::equal_to<>>);

REQUANT_REGISTER_OP(_npi_identity)
    .describe("A matrix with ones on the main diagonal.")
    .family(OfShape)
    .set_attr<FCompute>(Diagonals<std::equal_to<>>);

REQUANT_REGISTER_OP(_npi_tri)
    .describe("A matrix with ones on and below one diagonal.")
    .family(WithoutInputs)
    .params<EyeParam>()
    .set_attr<FInferShape>(EyeShape)
    .set_attr<FCompute>(Diagonals<std::less_equal<>>);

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
      return Shapes{axis ? Shape{in[0][ResolveAxis(*axis, in[0])]} : in[0]};
    })
    .set_attr<FCompute>(Arange);

REQUANT_REGISTER_OP(_requant_range)
    .describe("Values at equal steps, from three numbers that are tensors.")
    .inputs({"start", "stop", "step"})
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      const double start = OnlyElement(in.value(0));
      const double stop = OnlyElement(in.value(1));
      return Shapes{{StepCount(start, stop, OnlyElement(in.value(2)))}};
    })
    .set_attr<FInferType>(SameTypes)
    .set_attr<FReadsIndices>(EveryInput)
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

REQUANT_REGISTER_OP(shape_array)
    .describe("The input's extents.")
    .alias({"_npx_shape_array"})
    .family(DescribesInput)
    .set_attr<FInferShape>([](const Node&, InputShapes& in) { return Shapes{Shape{in[0].rank()}}; })
    .set_attr<FCompute>([](const OpCall& call) {
      std::copy(call.in[0].shape().begin(), call.in[0].shape().end(), call.out[0].data<int64_t>());
    });

REQUANT_REGISTER_OP(size_array)
    .describe("The number of the input's elements.")
    .family(DescribesInput)
    .set_attr<FInferShape>([](const Node&, InputShapes&) { return Shapes{Shape{1}}; })
    .set_attr<FCompute>([](const OpCall& call) {
      *call.out[0].data<int64_t>() = call.in[0].size();
    });

REQUANT_REGISTER_OP(_contrib_index_array)
    .describe("The indices of each of the input's elements, on a new last axis.")
    .params<IndexArrayParam>()
    .family(DescribesInput)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      Shape shape = in[0];
      shape.push_back(ListedAxes(node, in[0]).rank());
      return Shapes{shape};
    })
    .set_attr<FCompute>(IndexArray);

}  // namespace requant

#include "operator/vision/resize.h"

#include "operator/quantization/ranges.h"

namespace requant {
namespace {

Interpolation InterpolationOf(const Node& node) {
  return FamilyOf<Resizing>(node)->interpolation(node);
}

Shape ResultShape(const Node& node, const InputShapes& in) {
  Shape shape;
  for (const ResizedAxis& axis : FamilyOf<Resizing>(node)->axes(node, in)) {
    if (!IsOpen(axis.out) && (axis.out < 0 || (axis.in == 0 && axis.out != 0))) {
      Fail("data is {}, which cannot be resized to an extent of {}", in.symbolic(0, 0), axis.out);
    }
    shape.push_back(axis.out);
  }
  return shape;
}

DType ResultType(const Node& node, const DTypes& in) {
  const Interpolation how = InterpolationOf(node);
  if (how.mode == Interpolation::kCubic || how.crops()) {
    RequireType(node, in, 0, {DType::kFloat32});
  } else if (how.mode == Interpolation::kLinear) {
    RequireType(node, in, 0, {DType::kFloat32, DType::kUint8, DType::kInt8});
  }
  return in[0];
}

/// Overwrites the results that a crop takes from beyond the data.
void Extrapolate(Interpolation how, const std::vector<ResizedAxis>& axes, const Tensor& out) {
  const Shape still = Shape::Filled(out.shape().rank(), 0);
  for (int index = 0; index < out.shape().rank(); ++index) {
    Shape slab = out.shape();
    slab[index] = 1;
    for (int64_t output = 0; output < axes[index].out; ++output) {
      const float source = axes[index].Source(how, output);
      if (source >= 0 && source <= static_cast<float>(axes[index].in - 1)) continue;
      CopyStrided(slab, sizeof(float), {&how.extrapolation_value, still},
                  StartingAt(out, index, output));
    }
  }
}

Step BindResize(const OpCall& call) {
  std::vector<std::optional<Shape>> shapes;
  shapes.reserve(call.in.size());
  for (const Tensor& input : call.in) shapes.emplace_back(input.shape());
  const Interpolation how = InterpolationOf(call.node);
  const auto axes = FamilyOf<Resizing>(call.node)->axes(call.node, {call.node, shapes, &call.in});
  std::vector<kernel::AxisTaps> taps(axes.size());
  for (size_t axis = 0; axis < axes.size() && call.out[0].size() > 0; ++axis) {
    taps[axis] = axes[axis].Taps(how);
  }
  const kernel::Resizer resizer(call.in[0], call.out[0], std::move(taps));
  const auto run = [=](const OpCall& now) {
    if (IsQuantized(now.node)) PassRange(now);
    resizer.Run(now.in[0], now.out[0], now.scratch);
    if (how.crops()) Extrapolate(how, axes, now.out[0]);
  };
  return {run, resizer.scratch_bytes(), "", 0};
}

/// Works out the taps once for each shape, and not in each run.
class PreparedResize : public PreparedOp {
 public:
  Step Bind(const OpCall& call) const override { return BindResize(call); }
  bool Absorbs(int /*input*/) const override { return false; }
};

void DescribeForward(Op& op, const Resizing& resizing) {
  op.set_attr<FFamily>(resizing)
      .set_attr<FResourceRequest>([](const OpCall& call) { return BindResize(call).scratch_bytes; })
      .set_attr<FCompute>([](const OpCall& call) { BindResize(call).run(call); })
      .set_attr<FPrepare>([](const Node&, const std::vector<Tensor>&) {
        return std::make_unique<PreparedResize>();
      })
      .family(resizing.reads_inputs);
}

/// A result that stays between its inputs keeps their range.
bool KeepsRange(const Node& node) {
  const Interpolation how = InterpolationOf(node);
  return how.mode != Interpolation::kCubic && !how.crops();
}

void DescribeQuantizedForm(Op& quantized_op, const Op& base) {
  quantized_op.describe(base.name + " of quantized data. The range is handed on.")
      .params_of(base)
      .inputs({"data", "min_data", "max_data"},
              [&base](const Node& node) {
                Names names = base.InputNames(node);
                names.insert(names.end(), {"min_data", "max_data"});
                return names;
              })
      .family(OneQuantizedOutput)
      .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
        ExpectOneRange(in, in.size() - 2);
        return WithRange(ResultShape(node, in));
      })
      .set_attr<FInferType>([](const Node& node, const DTypes& in) {
        if (!KeepsRange(node)) Fail("cubic and cropping modes take only float data");
        RequireQuantized(node, in, 0, static_cast<int>(in.size()) - 2, kByteTypes);
        return WithRange(in[0]);
      })
      .set_attr<FQuantized>(QuantizedFrom::kCodes)
      .set_attr<FInferRange>(PassRange)
      .set_attr<FQuantizedInput>(OnlyFirstIsQuantized)
      .set_attr<FRangeSource>([](const Node& node) {
        // Blending narrows the range, and the peaks that it blends must not be cut off first.
        return InterpolationOf(node).mode == Interpolation::kNearest ? RangeSource::kShared
                                                                     : RangeSource::kInputs;
      });
}

}  // namespace

std::function<void(Op&)> Resizes(const Resizing& resizing, const std::string& quantized_op_name) {
  return [=](Op& op) {
    DescribeForward(op, resizing);
    op.set_attr<FInferShape>(
          [](const Node& node, InputShapes& in) { return Shapes{ResultShape(node, in)}; })
        .set_attr<FInferType>(
            [](const Node& node, const DTypes& in) { return DTypes{ResultType(node, in)}; })
        .family(QuantizedAs(quantized_op_name, QuantizeType::kSupport, KeepsRange));
    Op& quantized_op = Op::Register(quantized_op_name);
    DescribeForward(quantized_op, resizing);
    DescribeQuantizedForm(quantized_op, op);
  };
}

}  // namespace requant

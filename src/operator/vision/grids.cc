// Grids of coordinates from -1 to 1, and sampling at them. ONNX's have the coordinates on the last
// axis, and MXNet's on axis 1.

#include "kernel/vision/sampling.h"
#include "operator/common.h"

namespace requant {
namespace {

struct GridSampleParam : dmlc::Parameter<GridSampleParam>, kernel::GridSampling {
  DMLC_DECLARE_PARAMETER(GridSampleParam) {
    DMLC_DECLARE_FIELD(mode)
        .add_enum("linear", kLinear)
        .add_enum("nearest", kNearest)
        .add_enum("cubic", kCubic)
        .set_default(kLinear)
        .describe("The interpolation.");
    DMLC_DECLARE_FIELD(padding_mode)
        .add_enum("zeros", kZeros)
        .add_enum("border", kBorder)
        .add_enum("reflection", kReflection)
        .set_default(kZeros)
        .describe("What lies outside the data.");
    DMLC_DECLARE_FIELD(align_corners).describe("-1 and 1 are the centres of the outer pixels.");
  }
};
REQUANT_REGISTER_PARAMETER(GridSampleParam);

struct AffineGridParam : dmlc::Parameter<AffineGridParam> {
  bool align_corners;

  DMLC_DECLARE_PARAMETER(AffineGridParam) {
    DMLC_DECLARE_FIELD(align_corners).describe("-1 and 1 are the centres of the outer pixels.");
  }
};
REQUANT_REGISTER_PARAMETER(AffineGridParam);

struct TransformParam : dmlc::Parameter<TransformParam> {
  enum Type { kAffine, kWarp };
  int transform_type;
  Shape target_shape;

  DMLC_DECLARE_PARAMETER(TransformParam) {
    DMLC_DECLARE_FIELD(transform_type)
        .add_enum("affine", kAffine)
        .add_enum("warp", kWarp)
        .describe("From 6 values a picture, or from each pixel's movement.");
    DMLC_DECLARE_FIELD(target_shape).set_default({0, 0}).describe("Height and width, for affine.");
  }

  bool warps() const { return transform_type == kWarp; }
};
REQUANT_REGISTER_PARAMETER(TransformParam);

// ---- ONNX's ----

Shapes SampleShape(const Node& /*node*/, InputShapes& in) {
  const Shape& data = in.symbolic(0);
  const Shape grid = in.symbolic(1, data.rank());
  const int rank = data.rank();
  if (rank < 3 || rank > 5 || CountElements(data, 2) == 0 || grid.rank() != rank ||
      MustDiffer(grid[0], data[0]) || MustDiffer(grid.back(), rank - 2)) {
    Fail("data {} needs 1 to 3 spatial axes, and grid {} a coordinate for each", data, grid);
  }
  Shape shape = data;
  std::copy(grid.begin() + 1, grid.end() - 1, shape.begin() + 2);
  return {shape};
}

Shapes AffineShape(const Node& /*node*/, InputShapes& in) {
  const Shape size(in.symbolic_value(1).ToVector<int64_t>());
  const Shape theta = in.symbolic(0, 3);
  const int axes = size.rank() - 2;
  const auto is_negative = [](int64_t extent) { return extent < 0 && !IsOpen(extent); };
  if (axes < 1 || theta.rank() != 3 || std::any_of(size.begin(), size.end(), is_negative)) {
    Fail("theta is {} and size {}, but they must be matrices and an image's shape", theta, size);
  }
  in.Expect(0, {theta[0], axes, axes + 1});
  Shape shape{theta[0]};
  for (int axis = 2; axis < size.rank(); ++axis) shape.push_back(size[axis]);
  shape.push_back(axes);
  return {shape};
}

void AffineGrid(const OpCall& call) {
  const bool aligns = call.node.param<AffineGridParam>().align_corners;
  const Shape& shape = call.out[0].shape();
  const auto axes = static_cast<int>(shape.back());
  const int64_t per_picture = shape.size(1, shape.rank());
  auto* out = call.out[0].data<float>();
  for (int64_t index = 0; index < call.out[0].size(); ++index) {
    const int64_t row = index / per_picture * axes + index % axes;
    const float* factors = call.in[0].data<float>() + row * (axes + 1);
    float sum = factors[axes];
    int64_t rest = index / axes;
    for (int axis = 0; axis < axes; rest /= shape[axes - axis++]) {
      const auto extent = static_cast<float>(shape[axes - axis]);
      const auto twice = static_cast<float>(2 * (rest % shape[axes - axis]));
      const float from_edge = aligns ? twice / std::max(extent - 1, 1.0F) : (twice + 1) / extent;
      sum += factors[axis] * (from_edge - 1);
    }
    out[index] = sum;
  }
}

// ---- MXNet's ----

Shape CheckedField(const Shape& field) {
  if (field.rank() != 4 || MustDiffer(field[1], 2)) {
    Fail("{} is not (batch, 2, height, width)", field);
  }
  return field;
}

Shape TargetShape(const Node& node) {
  const auto& param = node.param<TransformParam>();
  const Shape& size = param.target_shape;
  if (param.warps() || size.rank() != 2 || size[0] < 1 || size[1] < 1) {
    Fail("it needs the transform_type affine, and a height and width as target_shape");
  }
  return size;
}

/// The grid of an affine transform, from input `input`.
Shape TransformShape(const Node& node, InputShapes& in, int input) {
  in.Expect(input, {in[0][ResolveAxis(0, in[0])], 6});
  return {in[0][0], 2, TargetShape(node)[0], TargetShape(node)[1]};
}

Shape SampledShape(const Shape& data, Shape grid) {
  if (data.rank() != 4 || data[0] != grid[0]) Fail("data {} does not fit the grid {}", data, grid);
  grid[1] = data[1];
  return grid;
}

Edge AddAffineGrid(const Node& node, Edge values, GraphBuilder& graph) {
  const Shape target = TargetShape(node);
  const Tensor size({4}, std::vector<int64_t>{1, 1, target[0], target[1]});
  const Edge theta =
      graph.Call("Reshape", node.name + "_theta", {values}, {{"shape", "(0, 2, 3)"}});
  return graph.Call("_requant_affine_grid", node.name + "_grid",
                    {theta, graph.Parameter(node.name + "_size", size)}, {{"align_corners", "1"}});
}

Edge AddSampler(const Node& node, Edge data, Edge grid, GraphBuilder& graph) {
  return graph.Call("_requant_grid_sample", node.name, {data, grid}, {{"align_corners", "1"}});
}

Edge SpellOutGenerator(GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs) {
  if (node.param<TransformParam>().warps()) {
    return graph.Call("_requant_flow_grid", node.name, inputs);
  }
  return graph.Call("transpose", node.name, {AddAffineGrid(node, inputs[0], graph)},
                    {{"axes", "(0, 3, 1, 2)"}});
}

void FlowGrid(const OpCall& call) {
  const Shape& shape = call.in[0].shape();
  const int64_t pixels = shape[2] * shape[3];
  for (int64_t index = 0; index < call.in[0].size(); ++index) {
    const bool is_x = index / pixels % 2 == 0;
    const int64_t place = is_x ? index % shape[3] : index % pixels / shape[3];
    const float half = static_cast<float>(shape[is_x ? 3 : 2] - 1) / 2;
    call.out[0].data<float>()[index] =
        (call.in[0].data<float>()[index] + static_cast<float>(place)) / half - 1;
  }
}

}  // namespace

REQUANT_REGISTER_OP(_requant_grid_sample)
    .describe("Interpolates the data at the points of a grid, as ONNX's GridSample does.")
    .inputs({"data", "grid"})
    .params<GridSampleParam>()
    .set_attr<FInferShape>(SampleShape)
    .set_attr<FInferType>(FloatTypes)
    .set_attr<FChannelsLast>(DataInput)
    .set_attr<FCompute>([](const OpCall& call) {
      kernel::SampleGrid(call.node.param<GridSampleParam>(), call.in[0], call.in[1], call.out[0]);
    });

REQUANT_REGISTER_OP(_requant_affine_grid)
    .describe("Maps the points of an image of this size by matrices, as ONNX's AffineGrid does.")
    .inputs({"theta", "size"})
    .params<AffineGridParam>()
    .set_attr<FInferShape>(AffineShape)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      return FloatTypes(node, {in[0]});
    })
    .set_attr<FCompute>(AffineGrid);

REQUANT_REGISTER_OP(_requant_flow_grid)
    .describe("GridGenerator's warp: where each pixel lies after it has moved by (x, y).")
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      return Shapes{CheckedField(in.symbolic(0, 4))};
    })
    .set_attr<FInferType>(FloatTypes)
    .set_attr<FCompute>(FlowGrid);

REQUANT_REGISTER_OP(GridGenerator)
    .describe("A grid for BilinearSampler.")
    .params<TransformParam>()
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      const bool warps = node.param<TransformParam>().warps();
      return Shapes{warps ? CheckedField(in[0]) : TransformShape(node, in, 0)};
    })
    .set_attr<FInferType>(FloatTypes)
    .family(ShorthandFor(SpellOutGenerator));

REQUANT_REGISTER_OP(BilinearSampler)
    .describe("Interpolates images at a grid of (batch, 2, height, width). Outside they are zero.")
    .inputs({"data", "grid"})
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      return Shapes{SampledShape(in[0], CheckedField(in[1]))};
    })
    .set_attr<FInferType>(FloatTypes)
    .family(ShorthandFor([](GraphBuilder& graph, const Node& node,
                            const std::vector<Edge>& inputs) {
      const Edge grid =
          graph.Call("transpose", node.name + "_grid", {inputs[1]}, {{"axes", "(0, 2, 3, 1)"}});
      return AddSampler(node, inputs[0], grid, graph);
    }));

REQUANT_REGISTER_OP(SpatialTransformer)
    .describe("BilinearSampler at the grid of an affine transform.")
    .inputs({"data", "loc"})
    .params<TransformParam>()
    .ignore_attrs({"sampler_type", "cudnn_off"})  // MXNet has only one sampler.
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      return Shapes{SampledShape(in[0], TransformShape(node, in, 1))};
    })
    .set_attr<FInferType>(FloatTypes)
    .family(ShorthandFor([](GraphBuilder& graph, const Node& node,
                            const std::vector<Edge>& inputs) {
      return AddSampler(node, inputs[0], AddAffineGrid(node, inputs[1], graph), graph);
    }));

}  // namespace requant

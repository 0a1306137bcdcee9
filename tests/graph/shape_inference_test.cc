#include <map>

#include "graph/inference/inference.h"
#include "requant/plugin/extend.h"
#include "support/errors.h"
#include "support/random_graph.h"

namespace requant::test {
namespace {

constexpr int64_t kOpenExtent = Shape::kOpen;

/// What inference says with some extents open must be true of each tensor of a run.
void ExpectFactsHold(const Graph& graph, const Feed& feed, unsigned open_axes) {
  std::map<std::string, Shape> given;
  std::map<std::string, Shape> opened;
  for (const auto& [name, tensor] : feed) {
    Shape& shape = opened[name] = given[name] = tensor.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if ((open_axes >> axis & 1) != 0) shape[axis] = kOpenExtent;
    }
  }
  const auto actual = InferShapes(graph, given);
  const ShapeInference facts = InferFacts(graph, opened);
  std::map<int64_t, int64_t> named;
  for (int id = 0; id < graph.size(); ++id) {
    for (Edge edge{id, 0}; edge.index < graph.nodes[id].num_outputs; ++edge.index) {
      const Shape shape = actual[edge].value();
      const std::optional<Shape>& claimed = facts[edge].shape;
      ASSERT_TRUE(claimed && claimed->rank() == shape.rank()) << graph.TensorName(edge);
      for (int axis = 0; axis < shape.rank(); ++axis) {
        const int64_t extent = (*claimed)[axis];
        EXPECT_EQ(IsOpen(extent) ? named.emplace(extent, shape[axis]).first->second : extent,
                  shape[axis])
            << graph.TensorName(edge) << ", axis " << axis;
      }
    }
  }
}

TEST(ShapeInference, OpenExtentsNeverContradictARunOfARandomGraph) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const RandomGraph random = MakeRandomGraph(seed);
    const Model quantized =
        Quantize(random.model, OpenData(random.batches).get(), random.options).model;
    for (unsigned open_axes = 1; open_axes < 16; ++open_axes) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", open axes " << open_axes);
      ExpectFactsHold(random.model.graph(), random.feed(), open_axes);
      ExpectFactsHold(quantized.graph(), random.feed(), open_axes);
    }
  }
}

/// The facts of one node's result, and of its input.
std::pair<std::optional<Shape>, Shape> ResultAndData(const std::string& op, const Attrs& attrs,
                                                     const std::optional<Shape>& data) {
  GraphBuilder builder;
  const Edge x = builder.Add(Node::Input("x", DType::kFloat32, data));
  const Edge y = builder.Call(op, "y", {x}, attrs);
  const ShapeInference facts = InferFacts(std::move(builder).Finish({{"y", y}}));
  return {facts[y].shape, facts[x].shape.value_or(Shape())};
}

TEST(ShapeInference, AnExtentCancelsInAReshape) {
  const Shape data{kOpenExtent, kOpenExtent, 12};
  const auto [heads, x] = ResultAndData("Reshape", {{"shape", "(0, 0, 3, -1)"}}, data);
  EXPECT_EQ(heads, (Shape{x[0], x[1], 3, 4}));
  const auto [rows, pooled] =
      ResultAndData("Reshape", {{"shape", "(-1, 12)"}}, Shape{kOpenExtent, 12, 1, 1});
  EXPECT_EQ(rows, (Shape{pooled[0], 12}));
  const auto [halves, same] =
      ResultAndData("Reshape", {{"shape", "(-1, 6)"}}, Shape{kOpenExtent, 12});
  EXPECT_TRUE(IsOpen(halves.value()[0]));
  EXPECT_NE(halves.value()[0], same[0]);
}

TEST(ShapeInference, AnOperatorOfOneRankNeedsNoShape) {
  const Attrs window{{"kernel", "(2, 2)"}};
  EXPECT_EQ(WithoutNames(ResultAndData("Pooling", window, std::nullopt).first),
            Shape::Filled(4, kOpenExtent));
  EXPECT_EQ(ResultAndData("relu", {}, std::nullopt).first, std::nullopt);
}

TEST(ShapeInference, AMisfitAtEverySizeIsAnError) {
  EXPECT_THAT(ErrorOf([] {
                ResultAndData("Reshape", {{"shape", "(0, 5)"}}, Shape{kOpenExtent, 2, 3});
              }),
              Mentions("[?,2,3]", "(0, 5)"));
}

// As a plugin's: its rule knows nothing of open extents.
Shapes DoubledRows(const Node& /*node*/, InputShapes& in) { return {{2 * in[0][0], in[0][1]}}; }

TEST(ShapeInference, APlainRuleIsNeverShownAnOpenExtent) {
  Op op;
  op.name = "doubled";
  op.set_attr<FInferShape>(DoubledRows).set_attr<FInferType>([](const Node&, const DTypes& in) {
    return in;
  });
  const auto result = [&](const Shape& data) {
    ShapeInference facts;
    facts.AddVariable(DType::kFloat32, data);
    Node node;
    node.op = &op;
    node.inputs = {{0, 0}};
    facts.AddCall(node, true);
    return WithoutNames(facts[{1, 0}].shape);
  };
  EXPECT_EQ(result({3, 5}), (Shape{6, 5}));
  EXPECT_EQ(result({kOpenExtent, 5}), std::nullopt);

  op.set_attr<FPortableForm>([](GraphBuilder& graph, const Node&, const std::vector<Edge>& in) {
    return std::vector{graph.Call("Concat", "", {in[0], in[0]}, {{"num_args", "2"}, {"dim", "0"}})};
  });
  EXPECT_EQ(result({kOpenExtent, 5}), (Shape{kOpenExtent, 5}));
}

}  // namespace
}  // namespace requant::test

#include "runtime/binder.h"

#include <gmock/gmock.h>

#include <map>

#include "runtime/plan.h"
#include "runtime/plan_cache.h"
#include "support/network.h"

namespace requant::test {
namespace {

/// Makes one plan after another for a graph as it is.
class Plans {
 public:
  explicit Plans(const Model& model) : program_(model.graph()), binder_(program_) {}

  /// The bindings of the steps, by their nodes' names.
  std::map<std::string, std::shared_ptr<const Binding>> For(const std::vector<Shape>& shapes) {
    std::vector<Tensor> inputs;
    inputs.reserve(shapes.size());
    for (const Shape& shape : shapes) inputs.emplace_back(DType::kFloat32, shape);
    const Plan plan(binder_, Progress::AtStart(program_, inputs));
    std::map<std::string, std::shared_ptr<const Binding>> bindings;
    for (const PlannedStep& step : plan.steps) {
      bindings[program_.graph.nodes[step.node].name] = step.binding;
    }
    return bindings;
  }

 private:
  Program program_;
  Binder binder_;
};

TEST(Binder, BindsOnlyTheNodesWhoseInputsHaveChanged) {
  Network net;
  const Edge other = net.Op("abs", {net.Add(Node::Input("other"))}, {}, "beside");
  const Edge sum = net.Op("sum", {net.data}, {{"axis", "1"}}, "sum");
  Plans plans(net.Done({net.Dense(sum, net.random.Normal({3, 4}), {}, "after"), other}));
  const auto first = plans.For({{2, 5, 4}, {7}});
  const auto second = plans.For({{2, 6, 4}, {7}});
  EXPECT_EQ(second.at("sum")->in[0].shape(), (Shape{2, 6, 4}));
  EXPECT_EQ(second.at("after"), first.at("after"));
  EXPECT_EQ(second.at("beside"), first.at("beside"));
  EXPECT_EQ(plans.For({{3, 6, 4}, {7}}).at("after")->out[0].shape(), (Shape{3, 3}));
}

TEST(Binder, TwinsShareABindingAndNearTwinsDoNot) {
  Network net;
  const auto times = [&](Edge x, double factor, const std::string& name) {
    return net.Op("broadcast_mul", {x, net.Constant(Floats({factor}))}, {}, name);
  };
  const Edge product = times(times(times(net.data, 2, "first"), 2, "twin"), 3, "other constant");
  const Edge plus_one = net.Op("_plus_scalar", {product}, {{"scalar", "1"}}, "one");
  const Model model = net.Done({net.Op("_plus_scalar", {plus_one}, {{"scalar", "2"}}, "two")});
  const auto bindings = Plans(model).For({{2}});
  EXPECT_EQ(bindings.at("twin"), bindings.at("first"));
  EXPECT_NE(bindings.at("other constant"), bindings.at("first"));
  EXPECT_NE(bindings.at("two"), bindings.at("one"));
  EXPECT_THAT(Values(RunOn(model, Floats({1, -1}))), testing::ElementsAre(15, -9));
}

TEST(Binder, FollowsAValueThatChangesWhileItsShapeStays) {
  Network net;
  const Edge extents = net.Op("Cast", {net.Op("shape_array", {net.data})}, {{"dtype", "float32"}});
  const Session session(net.Done({net.Op("broadcast_mul", {net.Op("sum", {net.data}), extents})}));
  for (const int length : {2, 3, 5, 2}) {
    const Tensor ones(Shape{length}, std::vector<float>(length, 1));
    EXPECT_THAT(Values(session.Run({{"data", ones}})[0].tensor),
                testing::ElementsAre(length * length));
  }
}

TEST(Binder, ALayerFollowsARangeThatChangesWithTheShape) {
  Network net;
  const Edge rows = net.Op("Cast", {net.Op("size_array", {net.data})}, {{"dtype", "float32"}});
  const Edge low = net.Constant(End(-1));
  const Edge high = net.Constant(End(1));
  const Edge sums = net.Op("_contrib_quantized_fully_connected",
                           {net.Op("Cast", {net.data}, {{"dtype", "int8"}}),
                            net.Constant(Of(DType::kInt8, {127}).Reshaped({1, 1})),
                            net.Constant(Of(DType::kInt8, {127})), net.Op("negative", {rows}), rows,
                            low, high, low, high},
                           {{"num_hidden", "1"}});
  const Edge real = net.Op("_contrib_dequantize", {sums, {sums.node, 1}, {sums.node, 2}});
  const Session session(net.Done({real}), {1, false});
  for (const int count : {2, 5, 3}) {
    // Each code stands for `count`, and the weight and the bias for 1.
    const Tensor codes(Shape{count, 1}, std::vector<float>(count, 127));
    EXPECT_NEAR(Values(session.Run({{"data", codes}})[0].tensor)[0], count + 1, 0.01);
  }
}

TEST(PlanCache, KeepsItsLeastCountAndMoreWhileTheyAreSmall) {
  PlanCache<int> cache(2, 100);
  const auto has = [&](int key) {
    return cache.Find(key, [&](int entry) { return entry == key; }) != nullptr;
  };
  for (int key = 0; key < 10; ++key) cache.Add(key, key, 10);
  EXPECT_TRUE(has(0));
  cache.Add(10, 10, 10);
  EXPECT_TRUE(has(0) && has(2));
  EXPECT_FALSE(has(1));
  cache.Add(11, 11, 1000);
  EXPECT_TRUE(has(2) && has(11));
  EXPECT_FALSE(has(0));
  cache.Add(11, -1, 10);  // Another entry with the same hash.
  EXPECT_FALSE(has(11));
  EXPECT_TRUE(has(2));
}

}  // namespace
}  // namespace requant::test

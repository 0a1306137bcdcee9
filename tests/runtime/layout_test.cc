#include <algorithm>

#include "graph/forward.h"
#include "requant/plugin/op_attrs.h"
#include "support/network.h"

namespace requant::test {
namespace {

/// Walks the memory of its tensors in step, as the manual's plugin does. The second is repeated.
void SubtractInStep(const OpCall& call) {
  for (int64_t i = 0; i < call.out[0].size(); ++i) {
    call.out[0].data<float>()[i] =
        call.in[0].data<float>()[i] - call.in[1].data<float>()[i % call.in[1].size()];
  }
}

REQUANT_REGISTER_OP(test_subtract_in_step)
    .describe("lhs - rhs")
    .inputs({"lhs", "rhs"})
    .set_attr<FInferShape>([](const Node&, InputShapes& in) { return Shapes{in[0]}; })
    .set_attr<FInferType>([](const Node&, const DTypes& in) { return DTypes{in[0]}; })
    .set_attr<FCompute>(SubtractInStep)
    .set_attr<FFollowsLayout>(true);

TEST(FollowsLayout, GivesAnOperatorItsInputsInOneOrder) {
  const Tensor data = Random(1).Normal({2, 3, 4, 5});
  // The first operand comes from a convolution, unless there is no shape for a constant second.
  for (const Shape& shape : {Shape{2, 3, 4, 5}, Shape{1, 3, 4, 5}, Shape{3, 4, 5}, Shape{}}) {
    const auto result_of = [&](const char* op) {
      Network net;
      const Edge image = net.Conv(net.data, 3, 3);
      const Edge out = shape.rank() == 0
                           ? net.Op(op, {net.data, image})
                           : net.Op(op, {image, net.Constant(net.random.Normal(shape))});
      return RunOn(net.Done({out}), data);
    };
    EXPECT_TRUE(SameBits(result_of("test_subtract_in_step"), result_of("broadcast_sub")))
        << ToString(shape);
  }
}

/// The steps that copy a tensor into the other layout.
int ChangesOfLayout(const Model& model, const Tensor& data) {
  const std::vector<StepProfile> steps = Session(model).Profile({{"data", data}});
  return static_cast<int>(std::count_if(steps.begin(), steps.end(), [](const StepProfile& step) {
    return step.op == "(change of layout)";
  }));
}

/// A dense layer on the last axis, which must lie side by side.
Edge OnRows(Network& net, Edge rows, int64_t inputs) {
  return net.Op("FullyConnected", {rows, net.Constant(net.random.Normal({7, inputs}))},
                {{"num_hidden", "7"}, {"flatten", "False"}, {"no_bias", "True"}});
}

TEST(Transposing, TheChannelsOfAnImageToTheEndNeedsNoChangeOfLayout) {
  Network net;
  const Edge pixels = net.Op("transpose", {net.Conv(net.data, 3, 6)}, {{"axes", "(0,2,3,1)"}});
  // Only the input is copied.
  EXPECT_EQ(ChangesOfLayout(net.Done({OnRows(net, pixels, 6)}), Random(1).Normal({2, 3, 4, 5})), 1);
}

TEST(Transposing, RowMajorDataKeepsItsLayout) {
  Network net;
  const Edge rows = net.Op("transpose", {net.data}, {{"axes", "(0,3,1,2)"}});
  EXPECT_EQ(ChangesOfLayout(net.Done({OnRows(net, rows, 4)}), Random(1).Normal({2, 3, 4, 5})), 0);
}

TEST(Transposing, PutsEachElementInItsPlaceInEitherLayout) {
  // The larger ones take several blocks in each direction.
  for (const Shape& shape : {Shape{2, 3, 4, 5}, Shape{1, 70, 19, 21}, Shape{1, 3, 90, 70}}) {
    const Tensor data = Random(1).Normal(shape);
    const Shape strides = data.strides();
    Shape order{0, 1, 2, 3};
    do {
      const auto axis = [&](int place) { return static_cast<int>(order[place]); };
      std::vector<float> expected;
      for (int64_t index = 0; index < data.size(); ++index) {
        int64_t from = 0;
        int64_t rest = index;
        for (int place = 3; place >= 0; rest /= shape[axis(place--)]) {
          from += rest % shape[axis(place)] * strides[axis(place)];
        }
        expected.push_back(data.data<float>()[from]);
      }
      for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
        const Node node = Node::Call("transpose", "", {{"axes", ToString(order)}}, {Edge{}});
        const Tensor result = Evaluate(node, {data.As(layout)})[0].As(Layout::kRowMajor);
        EXPECT_TRUE(std::equal(expected.begin(), expected.end(), result.data<float>()))
            << ToString(shape) << ToString(order);
      }
    } while (std::next_permutation(order.begin(), order.end()));
  }
}

}  // namespace
}  // namespace requant::test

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

}  // namespace
}  // namespace requant::test

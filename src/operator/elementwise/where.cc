// Takes each element from one of two tensors.

#include "kernel/elementwise/cast.h"
#include "operator/elementwise/elementwise.h"

namespace requant {
namespace {

struct TwoScalarsParam : dmlc::Parameter<TwoScalarsParam> {
  double x;
  double y;

  DMLC_DECLARE_PARAMETER(TwoScalarsParam) {
    DMLC_DECLARE_FIELD(x).set_default(0).describe("The value where the condition holds.");
    DMLC_DECLARE_FIELD(y).set_default(0).describe("The value elsewhere.");
  }
};
REQUANT_REGISTER_PARAMETER(TwoScalarsParam);

Shapes BroadcastAll(const Node& /*node*/, InputShapes& in) {
  Shape shape = in.symbolic(0);
  for (int input = 1; input < in.size(); ++input)
    shape = BroadcastShapes(shape, in.symbolic(input));
  return {shape};
}

DType TypeNeededAt(const OpCall& call, size_t input) {
  return input == 0 ? DType::kBool : call.out[0].dtype();
}

size_t ConvertedBytes(const OpCall& call, size_t input) {
  const DType dtype = TypeNeededAt(call, input);
  return call.in[input].dtype() == dtype ? 0 : Aligned(call.in[input].size() * SizeOf(dtype));
}

size_t ScratchBytes(const OpCall& call) {
  size_t bytes = 2 * ScratchPieces::BytesFor<int64_t>(1);
  for (size_t input = 0; input < call.in.size(); ++input) bytes += ConvertedBytes(call, input);
  return bytes;
}

/// Gives the operands the types that the kernel needs.
class WhereOperands {
 public:
  explicit WhereOperands(const OpCall& call) : call_(call), scratch_(call.scratch) {}

  Tensor Input(size_t input) {
    const Tensor& given = call_.in[input];
    const DType dtype = TypeNeededAt(call_, input);
    if (given.dtype() == dtype) return given;
    void* room = scratch_.Take<std::byte>(static_cast<int64_t>(ConvertedBytes(call_, input)));
    Tensor converted = Tensor::View(room, dtype, given.shape(), given.layout());
    kernel::Cast(given, converted);
    return converted;
  }

  Tensor Constant(double value) {
    Tensor constant = Tensor::View(scratch_.Take<int64_t>(1), call_.out[0].dtype(), {});
    Fill(constant, value);
    return constant;
  }
  Tensor Scalar() { return Constant(call_.node.param<ScalarParam>().scalar); }

 private:
  const OpCall& call_;
  ScratchPieces scratch_;
};

/// `gather` gives the condition, x and y.
std::function<void(Op&)> Selects(std::array<Tensor, 3> (*gather)(const OpCall&, WhereOperands&)) {
  return [=](Op& op) {
    op.set_attr<FInferShape>(BroadcastAll)
        .set_attr<FInferType>([](const Node&, const DTypes& in) {
          return DTypes{in.size() == 1 ? DType::kFloat32 : CommonType(in[1], in.back())};
        })
        .set_attr<FResourceRequest>(ScratchBytes)
        .set_attr<FCompute>([=](const OpCall& call) {
          WhereOperands operands(call);
          const auto [condition, x, y] = gather(call, operands);
          kernel::Select(condition, x, y, call.out[0]);
        })
        .set_attr<FInputUse>(OnInput(0, InputUse::kIndices))
        .set_attr<FFollowsLayout>(true)
        .set_attr<FMixesLayouts>(true);
  };
}

}  // namespace

REQUANT_REGISTER_OP(where)
    .describe("x where the condition is not 0, else y. A condition with one axis chooses rows.")
    .inputs({"condition", "x", "y"})
    .family(Selects([](const OpCall& call, WhereOperands& operands) {
      Tensor condition = operands.Input(0);
      if (condition.shape().rank() == 1) {
        condition = condition.Reshaped(ChannelShape(call.out[0].shape(), 0));
      }
      return std::array{condition, operands.Input(1), operands.Input(2)};
    }))
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      const Shape& x = in.symbolic(1);
      const Shape& condition = in.symbolic(0);
      in.Expect(2, x);
      if (MustDiffer(condition, x) && (x.rank() == 0 || MustDiffer(condition, Shape{x[0]}))) {
        Fail("the condition {} must have the shape of x, {}, or of its first axis", condition, x);
      }
      return Shapes{x};
    })
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireType(node, in, 2, {in[1]});
      return DTypes{in[1]};
    });

REQUANT_REGISTER_OP(_npi_where)
    .describe("x where the condition is not 0, else y, with broadcasting.")
    .inputs({"condition", "x", "y"})
    .family(Selects([](const OpCall&, WhereOperands& operands) {
      return std::array{operands.Input(0), operands.Input(1), operands.Input(2)};
    }))
    .family(OfKind(OpKind::kElementwise));

REQUANT_REGISTER_OP(_npi_where_lscalar)
    .describe("scalar where the condition is not 0, else the data.")
    .inputs({"condition", "x"})
    .params<ScalarParam>()
    .family(Selects([](const OpCall&, WhereOperands& operands) {
      return std::array{operands.Input(0), operands.Scalar(), operands.Input(1)};
    }));

REQUANT_REGISTER_OP(_npi_where_rscalar)
    .describe("The data where the condition is not 0, else scalar.")
    .inputs({"condition", "y"})
    .params<ScalarParam>()
    .family(Selects([](const OpCall&, WhereOperands& operands) {
      return std::array{operands.Input(0), operands.Input(1), operands.Scalar()};
    }));

REQUANT_REGISTER_OP(_npi_where_scalar2)
    .describe("The constant x where the condition is not 0, else the constant y.")
    .inputs({"condition"})
    .params<TwoScalarsParam>()
    .family(Selects([](const OpCall& call, WhereOperands& operands) {
      const auto& param = call.node.param<TwoScalarsParam>();
      return std::array{operands.Input(0), operands.Constant(param.x), operands.Constant(param.y)};
    }));

}  // namespace requant

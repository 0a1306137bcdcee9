// topk, sort and argsort. Equal elements keep their order.

#include "operator/reduction/order.h"

#include <cstring>

#include "kernel/elementwise/cast.h"
#include "kernel/recurrent/sequences.h"
#include "operator/reduction/reduce.h"

namespace requant {
namespace {

struct SortParam : dmlc::Parameter<SortParam> {
  std::optional<int> axis;
  std::optional<bool> is_ascend;
  std::string dtype;

  DMLC_DECLARE_PARAMETER(SortParam) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("None means all elements.");
    DMLC_DECLARE_FIELD(is_ascend).set_default({}).describe("Default: true, except for topk.");
    DMLC_DECLARE_ALIAS(is_ascend, is_ascend_s);  // As MXNet 2.0 writes it.
    DMLC_DECLARE_FIELD(dtype).set_default("float32").describe("The type of indices.");
  }
};
REQUANT_REGISTER_PARAMETER(SortParam);

struct TopParam : dmlc::Parameter<TopParam> {
  int k;
  int ret_typ;

  DMLC_DECLARE_PARAMETER(TopParam) {
    DMLC_DECLARE_FIELD(k).set_default(1).describe("How many to take. Less than 1 means all.");
    DMLC_DECLARE_FIELD(ret_typ)
        .add_enum("value", Ordering::kValues)
        .add_enum("indices", Ordering::kIndices)
        .add_enum("both", Ordering::kBoth)
        .add_enum("mask", Ordering::kMask)
        .set_default(Ordering::kIndices)
        .describe("What to give. A mask has the data's shape, and 1 at those elements.");
  }
};
REQUANT_REGISTER_PARAMETER(TopParam);

template <Ordering::Result kResult>
Ordering Sorting(const Node& node) {
  const auto& param = node.param<SortParam>();
  return {param.axis, param.is_ascend.value_or(kResult != Ordering::kBoth), kResult, std::nullopt,
          NamedType(param.dtype, DType::kFloat32)};
}

Ordering Top(const Node& node) {
  const auto& param = node.param<TopParam>();
  Ordering ordering = Sorting<Ordering::kBoth>(node);
  ordering.result = static_cast<Ordering::Result>(param.ret_typ);
  if (param.k > 0) ordering.count = param.k;
  return ordering;
}

/// An ordering, for data of one shape.
struct Choice : Ordering {
  Choice(const Node& node, const Shape& data, const Tensor* given_count)
      : Ordering((*FamilyOf<OrderingRule>(node))(node)),
        shape(axis ? data : Shape{CountElements(data)}) {
    const int along = ResolveAxis(axis.value_or(0), shape);
    const int64_t length = shape[along];
    if (!HasOpen(shape)) lines = kernel::Lines::Across(shape, along, along + 1);
    if (given_count != nullptr) {
      if (given_count->size() != 1) Fail("k is {}, but must be one number", given_count->shape());
      count = *given_count->data<int64_t>();
    }
    kept = count.value_or(length);
    if (!IsOpen(kept) && !IsOpen(length) && (kept < 0 || kept > length)) {
      Fail("k is {}, but there are {} elements to choose from", kept, length);
    }
    shape[along] = kept;
  }
  explicit Choice(const OpCall& call)
      : Choice(call.node, call.in[0].shape(), call.in.size() > 1 ? &call.in[1] : nullptr) {}

  Shape shape;
  kernel::Lines lines = {};
  int64_t kept;
};

void Order(const OpCall& call) {
  const Choice choice(call);
  const Tensor& in = call.in[0];
  const Tensor places = ScratchPieces(call.scratch).TakeTensor<int64_t>(choice.shape);
  kernel::FindOrder(choice.lines, choice.kept, choice.ascending, in, places.data<int64_t>());
  if (choice.result == Ordering::kIndices || choice.result == Ordering::kBoth) {
    kernel::Cast(places, call.out.back());
  }
  if (choice.result == Ordering::kIndices) return;
  if (choice.result == Ordering::kMask) Fill(call.out[0], 0);
  const auto [outer, length, inner] = choice.lines;
  const size_t bytes = SizeOf(in.dtype());
  const int64_t* place = places.data<int64_t>();
  for (int64_t index = 0, count = places.size(); index < count; ++index) {
    const int64_t source =
        (index / inner / choice.kept * length + place[index]) * inner + index % inner;
    if (choice.result == Ordering::kMask) {
      const float one = 1;
      kernel::Store(&one, 1, call.out[0], source);
    } else {
      std::memcpy(static_cast<std::byte*>(call.out[0].raw()) + index * bytes,
                  static_cast<const std::byte*>(in.raw()) + source * bytes, bytes);
    }
  }
}

std::function<void(Op&)> Orders(OrderingRule describe) {
  return [=](Op& op) {
    op.params<SortParam>()
        .set_attr<FFamily>(describe)
        .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
          const Tensor count = in.size() > 1 ? in.symbolic_value(1) : Tensor();
          const Shape& data = in.symbolic(0);
          const Choice choice(node, data, in.size() > 1 ? &count : nullptr);
          return Shapes(node.num_outputs, choice.result == Ordering::kMask ? data : choice.shape);
        })
        .set_attr<FInferType>([=](const Node& node, const DTypes& in) {
          if (in.size() > 1) RequireType(node, in, 1, {DType::kInt64});
          const Ordering ordering = describe(node);
          if (ordering.result == Ordering::kBoth) return DTypes{in[0], ordering.index_type};
          return DTypes{ordering.result == Ordering::kIndices ? ordering.index_type : in[0]};
        })
        .set_attr<FResourceRequest>([](const OpCall& call) {
          return ScratchPieces::BytesFor<int64_t>(Choice(call).shape.size());
        })
        .family(OfKind(OpKind::kSelection))
        .set_attr<FCompute>(Order);
  };
}

}  // namespace

REQUANT_REGISTER_OP(sort)
    .describe("Sorts along an axis.")
    .alias({"_npi_sort"})
    .family(Orders(Sorting<Ordering::kValues>));

REQUANT_REGISTER_OP(argsort)
    .describe("The indices that sort along an axis.")
    .alias({"_npi_argsort"})
    .family(Orders(Sorting<Ordering::kIndices>));

REQUANT_REGISTER_OP(topk)
    .describe("The k largest or smallest elements along an axis, in order.")
    .alias({"_npx_topk"})
    .params<TopParam>()
    .outputs({"output"},
             [](const Node& node) {
               return Top(node).result == Ordering::kBoth ? NumberedNames("output", 2)
                                                          : Names{"output"};
             })
    .family(Orders(Top));

REQUANT_REGISTER_OP(_requant_topk)
    .describe("topk's values and indices, for a k that is a tensor.")
    .inputs({"data", "k"})
    .outputs({"values", "indices"})
    .family(Orders(Sorting<Ordering::kBoth>));

}  // namespace requant

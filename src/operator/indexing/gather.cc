// Operators that read at indices.

#include "operator/indexing/rows.h"

namespace requant {
namespace {

struct TakeParam : dmlc::Parameter<TakeParam> {
  int axis;
  int mode;

  DMLC_DECLARE_PARAMETER(TakeParam) {
    DMLC_DECLARE_FIELD(axis).set_default(0).describe("The axis that is indexed.");
    DMLC_DECLARE_FIELD(mode)
        .add_enum("clip", kClip)
        .add_enum("wrap", kWrap)
        .add_enum("raise", kRaise)
        .set_default(kClip)
        .describe("For an index outside. With raise, a negative one counts from the end.");
  }
};
REQUANT_REGISTER_PARAMETER(TakeParam);

struct PickParam : dmlc::Parameter<PickParam> {
  int axis;
  bool keepdims;
  int mode;

  DMLC_DECLARE_PARAMETER(PickParam) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis that is indexed.");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keeps it, with extent 1.");
    DMLC_DECLARE_FIELD(mode)
        .add_enum("clip", kClip)
        .add_enum("wrap", kWrap)
        .set_default(kClip)
        .describe("For an index outside.");
  }
};
REQUANT_REGISTER_PARAMETER(PickParam);

struct BatchAxesParam : dmlc::Parameter<BatchAxesParam> {
  int batch_dims;

  DMLC_DECLARE_PARAMETER(BatchAxesParam) {
    DMLC_DECLARE_FIELD(batch_dims)
        .set_default(0)
        .set_lower_bound(0)
        .describe("So many first axes are shared by data and indices.");
  }
};
REQUANT_REGISTER_PARAMETER(BatchAxesParam);

struct RepeatsParam : dmlc::Parameter<RepeatsParam> {
  OptionalInts repeats;
  std::optional<int> axis;

  DMLC_DECLARE_PARAMETER(RepeatsParam) {
    DMLC_DECLARE_FIELD(repeats).describe("How often a slice stands: one number, or one for each.");
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("Default: that of the flattened data.");
  }
};
REQUANT_REGISTER_PARAMETER(RepeatsParam);

struct ExtentParam : dmlc::Parameter<ExtentParam> {
  int extent;

  DMLC_DECLARE_PARAMETER(ExtentParam) {
    DMLC_DECLARE_FIELD(extent).set_lower_bound(0).describe("That of the axis that they index.");
  }
};
REQUANT_REGISTER_PARAMETER(ExtentParam);

int GatherAxis(const Node& node, const Shape& data) {
  return ResolveAxis(node.param<TakeParam>().axis, data);
}

void Take(const OpCall& call) {
  const Shape& data = call.in[0].shape();
  const Rows rows = SlicesAt(data, GatherAxis(call.node, data), ReadIndices(call),
                             call.in[1].size(), call.node.param<TakeParam>().mode);
  GatherRows(call.in[0], rows, call.out[0]);
}

Shapes PickShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<PickParam>();
  const int axis = ResolveAxis(param.axis, in.symbolic(0));
  const Shape kept = Spliced(in.symbolic(0), axis, axis + 1, {1});
  if (MustDiffer(in.symbolic(1), kept)) in.Expect(1, Without(kept, axis));
  // Outside NumPy mode, MXNet has no scalars.
  return {param.keepdims ? kept : kept.rank() == 1 ? in.symbolic(1) : Without(kept, axis)};
}

void PickAlong(const OpCall& call, int axis, int mode) {
  const Shape places = Spliced(call.in[0].shape(), axis, axis + 1, {1});
  GatherRows(call.in[0], ElementsAt(call, places, axis, mode), call.out[0]);
}

Shapes BatchTakeShape(const Node& /*node*/, InputShapes& in) {
  if (MustDiffer(CountElements(in.symbolic(0), 0, ResolveAxis(-1, in.symbolic(0))),
                 CountElements(in.symbolic(1)))) {
    Fail("indices {} must hold one index for each row of data {}", in.symbolic(1), in.symbolic(0));
  }
  return {in.symbolic(1)};
}

Tuples TuplesOf(const Node& node, const Operands& in) {
  const auto* param = node.find_param<BatchAxesParam>();
  return param != nullptr ? Tuples::Trailing(in.symbolic(0), in.symbolic(1), param->batch_dims)
                          : Tuples::Leading(in.symbolic(0), in.symbolic(1));
}

void GathersTuples(Op& op) {
  op.inputs({"data", "indices"})
      .family(Indexes)
      .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
        return Shapes{TuplesOf(node, Operands(in)).Picked()};
      })
      .set_attr<FCompute>([](const OpCall& call) {
        GatherRows(call.in[0], TuplesOf(call.node, Operands(call)).RowsIn(call), call.out[0]);
      });
}

Shape RepeatedData(const RepeatsParam& param, const Shape& data) {
  return param.axis ? data : Shape{CountElements(data)};
}

int64_t TimesOf(const RepeatsParam& param, int64_t slice) {
  const int64_t times = param.repeats[slice % param.repeats.size()].value_or(-1);
  if (times < 0 || times > INT32_MAX) Fail("repeats holds {}", times);
  return times;
}

Shapes RepeatsShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<RepeatsParam>();
  Shape shape = RepeatedData(param, in.symbolic(0));
  int64_t& extent = shape[ResolveAxis(param.axis.value_or(0), shape)];
  const auto given = static_cast<int64_t>(param.repeats.size());
  if (given != 1 && MustDiffer(given, extent)) {
    Fail("repeats has {} values for {} slices", given, extent);
  }
  int64_t sum = 0;
  for (int64_t slice = 0; slice < given; ++slice) sum += TimesOf(param, slice);
  extent = MultiplyExtents(sum, given == 1 ? extent : 1);
  return {shape};
}

int RepeatedAxis(const OpCall& call) {
  return ResolveAxis(call.node.param<RepeatsParam>().axis.value_or(0), call.out[0].shape());
}

void Repeats(const OpCall& call) {
  const auto& param = call.node.param<RepeatsParam>();
  const Shape data = RepeatedData(param, call.in[0].shape());
  const int axis = RepeatedAxis(call);
  const int64_t count = call.out[0].shape()[axis];
  auto* indices = ScratchPieces(call.scratch).Take<int64_t>(count);
  int64_t* next = indices;
  for (int64_t slice = 0; slice < data[axis]; ++slice) {
    next = std::fill_n(next, TimesOf(param, slice), slice);
  }
  GatherRows(call.in[0], SlicesAt(data, axis, indices, count, kRaise), call.out[0]);
}

}  // namespace

REQUANT_REGISTER_OP(take)
    .describe("Takes a slice across an axis for each index.")
    .alias({"_npi_take"})
    .inputs({"a", "indices"})
    .params<TakeParam>()
    .family(Indexes)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      const int axis = GatherAxis(node, in.symbolic(0));
      return Shapes{Spliced(in.symbolic(0), axis, axis + 1, in.symbolic(1))};
    })
    .family(OfKind(OpKind::kMove))
    .set_attr<FCompute>(Take)
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(pick)
    .describe("Takes one element from each line along an axis.")
    .alias({"choose_element_0index", "_npx_pick"})
    .inputs({"data", "index"})
    .params<PickParam>()
    .family(Indexes)
    .set_attr<FInferShape>(PickShape)
    .set_attr<FCompute>([](const OpCall& call) {
      const auto& param = call.node.param<PickParam>();
      PickAlong(call, ResolveAxis(param.axis, call.in[0].shape()), param.mode);
    });

REQUANT_REGISTER_OP(batch_take)
    .describe("Takes one element from each row. An index outside takes the nearest.")
    .inputs({"a", "indices"})
    .family(Indexes)
    .set_attr<FInferShape>(BatchTakeShape)
    .set_attr<FCompute>([](const OpCall& call) {
      PickAlong(call, call.in[0].shape().rank() - 1, kClip);
    });

REQUANT_REGISTER_OP(_requant_gather_elements)
    .describe("For each index, the element at its own place on all axes but one.")
    .inputs({"data", "indices"})
    .params<TakeParam>()
    .family(Indexes)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      const Shape& data = in.symbolic(0);
      CheckPlaces(data, in.symbolic(1), GatherAxis(node, data));
      return Shapes{in.symbolic(1)};
    })
    .set_attr<FCompute>([](const OpCall& call) {
      const Rows rows =
          ElementsAt(call, call.in[1].shape(), GatherAxis(call.node, call.in[0].shape()),
                     call.node.param<TakeParam>().mode);
      GatherRows(call.in[0], rows, call.out[0]);
    });

REQUANT_REGISTER_OP(gather_nd)
    .describe("Indexes the first axes with tuples, which run along the first axis of the indices.")
    .alias({"_npi_gather_nd", "_npx_gather_nd", "_npi_advanced_indexing_multiple"})
    .family(GathersTuples);

REQUANT_REGISTER_OP(_requant_gather_nd)
    .describe("gather_nd, with the tuples along the last axis of the indices.")
    .params<BatchAxesParam>()
    .family(GathersTuples);

REQUANT_REGISTER_OP(_npi_repeats)
    .describe("Repeats each slice across an axis, each as often as is given for it.")
    .params<RepeatsParam>()
    .set_attr<FInferShape>(RepeatsShape)
    .set_attr<FInferType>(SameTypes)
    .set_attr<FResourceRequest>([](const OpCall& call) {
      return ScratchPieces::BytesFor<int64_t>(call.out[0].shape()[RepeatedAxis(call)]);
    })
    .set_attr<FCompute>(Repeats)
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_requant_resolve_indices)
    .describe("Counts negative indices from the end of an axis, and refuses those outside it.")
    .params<ExtentParam>()
    .set_attr<FInferShape>(FirstShape)
    .set_attr<FInferType>([](const Node&, const DTypes&) { return DTypes{DType::kInt64}; })
    .set_attr<FInputUse>(OnEveryInput(InputUse::kIndices))
    .set_attr<FCompute>([](const OpCall& call) {
      const int64_t count = call.in[0].size();
      auto* indices = call.out[0].data<int64_t>();
      ConvertElements(call.in[0].raw(), call.in[0].dtype(), indices, DType::kInt64, count);
      SlicesAt({call.node.param<ExtentParam>().extent}, 0, indices, count, kRaise);
    });

}  // namespace requant

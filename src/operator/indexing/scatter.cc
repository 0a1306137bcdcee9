// Operators that write at indices.

#include <cstring>

#include "operator/indexing/rows.h"

namespace requant {
namespace {

struct ScatterNdParam : dmlc::Parameter<ScatterNdParam> {
  Shape shape;

  DMLC_DECLARE_PARAMETER(ScatterNdParam) { DMLC_DECLARE_FIELD(shape).describe("The result's."); }
};
REQUANT_REGISTER_PARAMETER(ScatterNdParam);

struct ReductionParam : dmlc::Parameter<ReductionParam> {
  int reduction;

  DMLC_DECLARE_PARAMETER(ReductionParam) {
    DMLC_DECLARE_FIELD(reduction)
        .add_enum("none", kReplace)
        .add_enum("add", kAdd)
        .add_enum("mul", kMultiply)
        .add_enum("max", kMaximum)
        .add_enum("min", kMinimum)
        .set_default(kReplace)
        .describe("How an update joins what is there.");
  }
};
REQUANT_REGISTER_PARAMETER(ReductionParam);

struct IndexedAxisParam : dmlc::Parameter<IndexedAxisParam> {
  int axis;

  DMLC_DECLARE_PARAMETER(IndexedAxisParam) {
    DMLC_DECLARE_FIELD(axis).describe("The result's axis along which the indices count.");
  }
};
REQUANT_REGISTER_PARAMETER(IndexedAxisParam);

struct OneHotParam : dmlc::Parameter<OneHotParam> {
  int depth;
  double on_value;
  double off_value;
  std::string dtype;

  DMLC_DECLARE_PARAMETER(OneHotParam) {
    DMLC_DECLARE_FIELD(depth).set_lower_bound(0).describe("The extent of the new last axis.");
    DMLC_DECLARE_FIELD(on_value).set_default(1).describe("The value at an index.");
    DMLC_DECLARE_FIELD(off_value).set_default(0).describe("The value elsewhere.");
    DMLC_DECLARE_FIELD(dtype).set_default("float32").describe("NumPy's name for the type.");
  }
};
REQUANT_REGISTER_PARAMETER(OneHotParam);

int ReductionOf(const Node& node) {
  const auto* param = node.find_param<ReductionParam>();
  return param != nullptr ? param->reduction : kReplace;
}

DTypes UpdatedType(const Node& node, const DTypes& in, int reduction) {
  RequireType(node, in, 2, {in[0]});
  if (reduction != kReplace)
    RequireType(node, in, 0, {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64});
  return {in[0]};
}

/// The result is the first input, with the third written at the rows that `rule` gives.
std::function<void(Op&)> Updates(Rows (*rule)(const OpCall&)) {
  return [rule](Op& op) {
    op.family(Indexes)
        .set_attr<FInferType>([](const Node& node, const DTypes& in) {
          return UpdatedType(node, in, ReductionOf(node));
        })
        .set_attr<FInPlace>(FirstInput)
        .set_attr<FCompute>([rule](const OpCall& call) {
          Copy(call.in[0], call.out[0]);
          ScatterRows(call.in[2], rule(call), ReductionOf(call.node), call.out[0]);
        });
  };
}

int ScatterAxis(const Node& node, const Shape& result) {
  return ResolveAxis(node.param<IndexedAxisParam>().axis, result);
}

Rows UpdatedSlices(const OpCall& call) {
  return SlicesAt(call.in[0].shape(), 0, ReadIndices(call), call.in[1].size(), kRaise);
}

Rows UpdatedElements(const OpCall& call) {
  return ElementsAt(call, call.in[1].shape(), ScatterAxis(call.node, call.in[0].shape()), kRaise);
}

Rows UpdatedTuples(const OpCall& call) {
  return Tuples::Trailing(call.in[0].shape(), call.in[1].shape(), 0).RowsIn(call);
}

/// A vector of indices picks on the first axis alone.
Tuples ListedTuples(const Operands& in) {
  const Shape& indices = in.symbolic(1);
  return Tuples::Leading(in.symbolic(0),
                         indices.rank() < 2 ? Shape{1, CountElements(indices)} : indices);
}

std::function<void(Op&)> BroadcastsUpdates(ScatterReduction reduction) {
  return [reduction](Op& op) {
    op.inputs({"a", "ind", "val"})
        .family(Indexes)
        .set_attr<FInferShape>([](const Node&, InputShapes& in) {
          const Shape picked = ListedTuples(Operands(in)).Picked();
          const Shape& values = in.symbolic(2);
          if (!BroadcastsTo(values, picked))
            Fail("val {} does not broadcast to {}", values, picked);
          return Shapes{in.symbolic(0)};
        })
        .set_attr<FInferType>([reduction](const Node& node, const DTypes& in) {
          return UpdatedType(node, in, reduction);
        })
        .set_attr<FResourceRequest>([](const OpCall& call) {
          return ScratchForIndices(call) +
                 ListedTuples(Operands(call)).Picked().size() * SizeOf(call.in[2].dtype());
        })
        .set_attr<FInPlace>(FirstInput)
        .set_attr<FCompute>([reduction](const OpCall& call) {
          const Tuples tuples = ListedTuples(Operands(call));
          const Tensor updates = Tensor::View(call.scratch + ScratchForIndices(call),
                                              call.in[2].dtype(), tuples.Picked());
          Copy(call.in[2], updates);
          Copy(call.in[0], call.out[0]);
          ScatterRows(updates, tuples.RowsIn(call), reduction, call.out[0]);
        });
  };
}

/// `values` holds the one for elsewhere, and the one for an index. One outside marks nothing.
void MarkIndices(const OpCall& call, const Tensor& values, int axis, bool counts_from_end) {
  const Tensor& out = call.out[0];
  Copy(Tensor::View(values.raw(), out.dtype(), {}), out);
  const int64_t count = call.in[0].size();
  auto* indices = ScratchPieces(call.scratch).Take<int64_t>(count);
  ConvertElements(call.in[0].raw(), call.in[0].dtype(), indices, DType::kInt64, count);
  const int64_t depth = out.shape()[axis];
  const int64_t inner = out.strides()[axis];
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = indices[i] + (counts_from_end && indices[i] < 0 ? depth : 0);
    if (index < 0 || index >= depth) continue;
    std::memcpy(ElementAt(out, (i / inner * depth + index) * inner + i % inner),
                ElementAt(values, 1), SizeOf(out.dtype()));
  }
}

void OneHot(const OpCall& call) {
  const auto& param = call.node.param<OneHotParam>();
  const DType dtype = call.out[0].dtype();
  const std::array given{param.off_value, param.on_value};
  std::array<uint64_t, 2> values{};
  ConvertElements(given.data(), DType::kFloat64, values.data(), dtype, 2);
  MarkIndices(call, Tensor::View(values.data(), dtype, {2}), call.in[0].shape().rank(), false);
}

Shapes DynamicOneHotShape(const Node& node, InputShapes& in) {
  in.Expect(2, {2});
  if (in[1].size() != 1) Fail("depth is {}, but must be one number", in[1]);
  const int axis = ScatterAxis(node, Shape::Filled(in.symbolic(0).rank() + 1, 1));
  return {Spliced(in.symbolic(0), axis, axis, Operands(in).list(1))};
}

void MarksIndices(Op& op) {
  op.set_attr<FInputUse>(OnEveryInput(InputUse::kIndices))
      .set_attr<FResourceRequest>(
          [](const OpCall& call) { return ScratchPieces::BytesFor<int64_t>(call.in[0].size()); });
}

}  // namespace

REQUANT_REGISTER_OP(scatter_nd)
    .describe("Zeros, with the data where gather_nd would read it.")
    .inputs({"data", "indices"})
    .params<ScatterNdParam>()
    .family(Indexes)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      const Shape& shape = node.param<ScatterNdParam>().shape;
      in.Expect(0, Tuples::Leading(shape, in.symbolic(1)).Picked());
      return Shapes{shape};
    })
    .set_attr<FCompute>([](const OpCall& call) {
      Fill(call.out[0], 0);
      const Rows rows = Tuples::Leading(call.out[0].shape(), call.in[1].shape()).RowsIn(call);
      ScatterRows(call.in[0], rows, kReplace, call.out[0]);
    });

REQUANT_REGISTER_OP(_contrib_index_copy)
    .describe("Replaces slices across the first axis.")
    .inputs({"old_tensor", "index_vector", "new_tensor"})
    .family(Updates(UpdatedSlices))
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      in.Expect(2, Spliced(in.symbolic(0), ResolveAxis(0, in.symbolic(0)), 1, in.symbolic(1)));
      return Shapes{in.symbolic(0)};
    });

REQUANT_REGISTER_OP(_requant_scatter_elements)
    .describe("Updates the elements that _requant_gather_elements would read.")
    .inputs({"data", "indices", "updates"})
    .params<IndexedAxisParam, ReductionParam>()
    .family(Updates(UpdatedElements))
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      CheckPlaces(in.symbolic(0), in.symbolic(1), ScatterAxis(node, in.symbolic(0)));
      in.Expect(2, in.symbolic(1));
      return Shapes{in.symbolic(0)};
    });

REQUANT_REGISTER_OP(_requant_scatter_nd)
    .describe("Updates the elements that _requant_gather_nd would read.")
    .inputs({"data", "indices", "updates"})
    .params<ReductionParam>()
    .family(Updates(UpdatedTuples))
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      in.Expect(2, Tuples::Trailing(in.symbolic(0), in.symbolic(1), 0).Picked());
      return Shapes{in.symbolic(0)};
    });

REQUANT_REGISTER_OP(_npx_index_update)
    .describe("Replaces the elements that gather_nd would read.")
    .family(BroadcastsUpdates(kReplace));

REQUANT_REGISTER_OP(_npx_index_add)
    .describe("Adds to the elements that gather_nd would read.")
    .family(BroadcastsUpdates(kAdd));

REQUANT_REGISTER_OP(one_hot)
    .describe("Marks each index along a new last axis. One outside marks nothing.")
    .alias({"_npx_one_hot"})
    .inputs({"indices"})
    .params<OneHotParam>()
    .family(MarksIndices)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      Shape shape = in.symbolic(0);
      shape.push_back(node.param<OneHotParam>().depth);
      return Shapes{shape};
    })
    .set_attr<FInferType>([](const Node& node, const DTypes&) {
      return DTypes{NamedType(node.param<OneHotParam>().dtype)};
    })
    .set_attr<FCompute>(OneHot);

REQUANT_REGISTER_OP(_requant_dynamic_one_hot)
    .describe("one_hot along any axis, with tensors for its numbers. Negative indices count back.")
    .inputs({"indices", "depth", "values"})
    .params<IndexedAxisParam>()
    .family(MarksIndices)
    .set_attr<FInferShape>(DynamicOneHotShape)
    .set_attr<FInferType>([](const Node&, const DTypes& in) { return DTypes{in[2]}; })
    .set_attr<FCompute>([](const OpCall& call) {
      MarkIndices(call, call.in[2], ScatterAxis(call.node, call.out[0].shape()), true);
    });

}  // namespace requant

// Operators that join tensors, float and quantized.

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct PartsParam : dmlc::Parameter<PartsParam> {
  int num_args;

  DMLC_DECLARE_PARAMETER(PartsParam) {
    DMLC_DECLARE_FIELD(num_args).set_lower_bound(1).describe("The number of tensors.");
  }
};
REQUANT_REGISTER_PARAMETER(PartsParam);

struct ConcatParam : dmlc::Parameter<ConcatParam> {
  std::optional<int> dim;

  DMLC_DECLARE_PARAMETER(ConcatParam) {
    DMLC_DECLARE_FIELD(dim).set_default(1).describe(
        "The axis along which they are joined. None flattens them.");
  }
};
REQUANT_REGISTER_PARAMETER(ConcatParam);

struct JoinedAxisParam : dmlc::Parameter<JoinedAxisParam> {
  std::optional<int> axis;

  DMLC_DECLARE_PARAMETER(JoinedAxisParam) {
    DMLC_DECLARE_FIELD(axis).set_default(0).describe("The result's axis along which they lie.");
  }
};
REQUANT_REGISTER_PARAMETER(JoinedAxisParam);

/// A tensor as it is joined: flattened or with more axes of extent 1, and along which of them.
struct Piece {
  Shape shape;
  int axis;
};

using PieceRule = Piece (*)(const Node&, const Shape& part);

Piece Concatenated(const Node& node, const Shape& part) {
  const auto* param = node.find_param<ConcatParam>();
  const std::optional<int> axis =
      param != nullptr ? param->dim : node.param<JoinedAxisParam>().axis;
  return axis ? Piece{part, ResolveAxis(*axis, part)} : Piece{{CountElements(part)}, 0};
}

Piece Stacked(const Node& node, const Shape& part) {
  const int axis = ResolveAxis(node.param<JoinedAxisParam>().axis.value_or(0),
                               Shape::Filled(part.rank() + 1, 1));
  return {Spliced(part, axis, axis, {1}), axis};
}

Piece AsRows(const Node& /*node*/, const Shape& part) {
  return {part.rank() < 2 ? Shape{1, CountElements(part)} : part, 0};
}

Piece SideBySide(const Node& /*node*/, const Shape& part) {
  return part.rank() < 2 ? Piece{{CountElements(part)}, 0} : Piece{part, 1};
}

Piece AsColumns(const Node& /*node*/, const Shape& part) {
  return {part.rank() < 2 ? Shape{CountElements(part), 1} : part, 1};
}

Piece InDepth(const Node& node, const Shape& part) {
  return {part.rank() < 3 ? Spliced(AsRows(node, part).shape, 2, 2, {1}) : part, 2};
}

int PartCount(const Node& node) { return node.param<PartsParam>().num_args; }

Names PartNames(const Node& node) { return NumberedNames("arg", PartCount(node)); }

Piece PieceOf(const Node& node, const Shape& part) {
  return (*FamilyOf<PieceRule>(node))(node, part);
}

Shapes ConcatShape(const Node& node, InputShapes& in) {
  auto [joined, axis] = PieceOf(node, in.symbolic(0));
  for (int part = 1; part < PartCount(node); ++part) {
    const Shape piece = PieceOf(node, in.symbolic(part)).shape;
    if (piece.rank() != joined.rank() || MustDiffer(Without(piece, axis), Without(joined, axis))) {
      Fail("arg{} is {}, but must equal arg0 {} beside the axis along which they are joined", part,
           in.symbolic(part), in.symbolic(0));
    }
    for (int other = 0; other < piece.rank(); ++other) {
      joined[other] = (other == axis ? AddExtents : MergeExtents)(joined[other], piece[other]);
    }
  }
  return {joined};
}

/// The strides of a part within a result whose axes are those of `piece`.
Shape StridesWithin(const Shape& part, const Shape& piece, const Shape& result_strides) {
  if (piece.rank() == 1) return Strides(part, Layout::kRowMajor);
  Shape strides = part;
  for (int axis = 0, place = 0; axis < part.rank(); ++axis) {
    while (piece[place] != part[axis]) ++place;
    strides[axis] = result_strides[place++];
  }
  return strides;
}

/// Calls `write(part, its place in the output)`.
template <class Write>
void ForEachPart(const OpCall& call, const Write& write) {
  int64_t start = 0;
  for (int part = 0; part < PartCount(call.node); ++part) {
    const Shape& shape = call.in[part].shape();
    const Piece piece = PieceOf(call.node, shape);
    const StridedData place = StartingAt(call.out[0], piece.axis, start);
    write(part, StridedData{place.data, StridesWithin(shape, piece.shape, place.strides)});
    start += piece.shape[piece.axis];
  }
}

void CopyPart(const Tensor& part, const StridedData& place) {
  CopyStrided(part.shape(), SizeOf(part.dtype()), {part.raw(), part.strides()}, place);
}

int RangeInput(const Node& node, int part) { return PartCount(node) + 2 * part; }

Quantized Part(const OpCall& call, int part) {
  return Quantized::In(call, part, RangeInput(call.node, part));
}

Names QuantizedNames(const Node& node) {
  Names names = PartNames(node);
  for (const std::string& part : PartNames(node)) {
    names.insert(names.end(), {part + "_min", part + "_max"});
  }
  return names;
}

DTypes QuantizedTypes(const Node& node, const DTypes& in) {
  for (int part = 0; part < PartCount(node); ++part) {
    RequireQuantized(node, in, part, RangeInput(node, part), kByteTypes);
  }
  return WithRange(std::count(in.begin(), in.end(), DType::kInt8) > 0 ? DType::kInt8
                                                                      : DType::kUint8);
}

bool JoinRanges(const OpCall& call) {
  Range all;
  for (int part = 0; part < PartCount(call.node); ++part) {
    if (!Part(call, part).range_is_known()) return false;
    all = {std::min(all.min, Part(call, part).range().min),
           std::max(all.max, Part(call, part).range().max)};
  }
  Quantized::Out(call).SetRange(all);
  return true;
}

void QuantizedConcat(const OpCall& call) {
  JoinRanges(call);
  const DType dtype = call.out[0].dtype();
  const Encoding out = Quantized::Out(call).encoding();
  ForEachPart(call, [&](int part, const StridedData& place) {
    const Tensor& codes = call.in[part];
    const Encoding in = Part(call, part).encoding();
    float factor = FactorBetween(in, out.scale);
    if (codes.dtype() == dtype && factor == 1 && in.zero_point == out.zero_point) {
      return CopyPart(codes, place);
    }
    kernel::Combine(kernel::Formula::kScale, {codes, in.zero_point, kernel::OneFactor(factor)}, {},
                    codes.shape(), dtype, place, out);
  });
}

void TakesParts(Op& op) {
  op.params<PartsParam>()
      .inputs({"arg0", "arg1"}, PartNames)
      .set_attr<FInferShape>(ConcatShape)
      .family(OfKind(OpKind::kJoin))
      .set_attr<FInferType>(SameTypes)
      .set_attr<FCompute>([](const OpCall& call) {
        ForEachPart(call,
                    [&](int part, const StridedData& place) { CopyPart(call.in[part], place); });
      })
      .set_attr<FFollowsLayout>(true)
      .set_attr<FMixesLayouts>(true);
}

/// For Op::family: the quantized form of a joining operator, which must be registered already.
std::function<void(Op&)> JoinsCodesLike(const std::string& float_op) {
  return [=](Op& op) {
    const Op& base = Op::Extend(float_op).family(QuantizedAs(op.name));
    op.describe(float_op +
                " of 8-bit tensors, in a range that holds all of theirs. The result is int8 if any "
                "of them is.")
        .params_of(base)
        .set_attr<FFamily>(*base.attr<FFamily>())
        .inputs({"arg0", "arg1", "arg0_min", "arg0_max", "arg1_min", "arg1_max"}, QuantizedNames)
        .family(OneQuantizedOutput)
        .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
          for (int part = 0; part < PartCount(node); ++part) {
            ExpectOneRange(in, RangeInput(node, part));
          }
          return WithRange(ConcatShape(node, in)[0]);
        })
        .set_attr<FInferType>(QuantizedTypes)
        .set_attr<FQuantized>(QuantizedFrom::kCodes)
        .set_attr<FInferRange>(JoinRanges)
        .set_attr<FCompute>(QuantizedConcat)
        .set_attr<FFollowsLayout>(true)
        .set_attr<FMixesLayouts>(true)
        .set_attr<FRangeSource>(Constantly(RangeSource::kShared));
  };
}

}  // namespace

REQUANT_REGISTER_OP(Concat)
    .describe("Joins tensors along an axis.")
    .alias({"concat"})
    .family(TakesParts)
    .params<ConcatParam>()
    .set_attr<FFamily>(PieceRule{Concatenated});

REQUANT_REGISTER_OP(_npi_concatenate)
    .describe("Joins tensors along an axis. None flattens them.")
    .family(TakesParts)
    .params<JoinedAxisParam>()
    .set_attr<FFamily>(PieceRule{Concatenated});

REQUANT_REGISTER_OP(stack)
    .describe("Joins tensors of one shape along a new axis.")
    .alias({"_npi_stack"})
    .family(TakesParts)
    .params<JoinedAxisParam>()
    .set_attr<FFamily>(PieceRule{Stacked});

REQUANT_REGISTER_OP(_npi_vstack)
    .describe("NumPy's vstack.")
    .family(TakesParts)
    .set_attr<FFamily>(PieceRule{AsRows});

REQUANT_REGISTER_OP(_npi_hstack)
    .describe("NumPy's hstack.")
    .family(TakesParts)
    .ignore_attrs({"dim"})
    .set_attr<FFamily>(PieceRule{SideBySide});

REQUANT_REGISTER_OP(_npi_column_stack)
    .describe("NumPy's column_stack.")
    .family(TakesParts)
    .set_attr<FFamily>(PieceRule{AsColumns});

REQUANT_REGISTER_OP(_npi_dstack)
    .describe("NumPy's dstack.")
    .family(TakesParts)
    .ignore_attrs({"dim"})
    .set_attr<FFamily>(PieceRule{InDepth});

REQUANT_REGISTER_OP(_contrib_quantized_concat).family(JoinsCodesLike("Concat"));
REQUANT_REGISTER_OP(_requant_quantized_npi_concatenate).family(JoinsCodesLike("_npi_concatenate"));
REQUANT_REGISTER_OP(_requant_quantized_stack).family(JoinsCodesLike("stack"));

}  // namespace requant

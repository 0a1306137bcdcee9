// Operators that add borders, float and quantized. A negative width cuts off instead.

#include "operator/tensor/pad.h"

#include <cstring>

#include "operator/tensor/moves.h"

namespace requant {
namespace {

/// Before and after each axis in turn. NumPy mode writes them in pairs.
struct PadWidths {
  OptionalInts values;
};

bool ParseField(std::string text, PadWidths& widths) {
  const auto is_bracket = [](char letter) { return std::strchr("()[]", letter) != nullptr; };
  text.erase(std::remove_if(text.begin(), text.end(), is_bracket), text.end());
  return requant::ParseField(text, widths.values);
}

std::string FieldText(const PadWidths& widths) { return requant::FieldText(widths.values); }

}  // namespace
}  // namespace requant

REQUANT_DECLARE_FIELD_TYPE(requant::PadWidths, "tuple of int");

namespace requant {
namespace {

struct BorderParam : dmlc::Parameter<BorderParam> {
  enum Mode { kConstant, kEdge, kReflect, kSymmetric, kWrap };
  int mode;
  double constant_value;
  int reflect_type;

  DMLC_DECLARE_PARAMETER(BorderParam) {
    DMLC_DECLARE_FIELD(mode)
        .add_enum("constant", kConstant)
        .add_enum("edge", kEdge)
        .add_enum("reflect", kReflect)
        .add_enum("symmetric", kSymmetric)
        .add_enum("wrap", kWrap)
        .set_default(kConstant)
        .describe("What the border holds, as in NumPy.");
    DMLC_DECLARE_FIELD(constant_value).set_default(0).describe("For the mode constant.");
    DMLC_DECLARE_ALIAS(constant_value, constant_values);
    DMLC_DECLARE_FIELD(reflect_type).add_enum("even", 0).set_default(0).describe("NumPy's.");
  }
};
REQUANT_REGISTER_PARAMETER(BorderParam);

struct WidthsParam : dmlc::Parameter<WidthsParam> {
  PadWidths pad_width;

  DMLC_DECLARE_PARAMETER(WidthsParam) {
    DMLC_DECLARE_FIELD(pad_width).describe("For each axis, the width before and the width after.");
  }
};
REQUANT_REGISTER_PARAMETER(WidthsParam);

struct ValueInputParam : dmlc::Parameter<ValueInputParam> {
  bool use_value;

  DMLC_DECLARE_PARAMETER(ValueInputParam) {
    DMLC_DECLARE_FIELD(use_value).set_default(false).describe("An input replaces constant_value.");
  }
};
REQUANT_REGISTER_PARAMETER(ValueInputParam);

constexpr int kValueInput = 3;

bool HasValueInput(const Node& node) {
  const auto* param = node.find_param<ValueInputParam>();
  return param != nullptr && param->use_value;
}

struct Borders {
  explicit Borders(const Shape& data) : before(Shape::Filled(data.rank(), 0)), after(before) {}

  static Borders Unknown(const Shape& data) {
    Borders borders(data);
    borders.before = Shape::Filled(data.rank(), kUnknownExtent);
    return borders;
  }

  void Set(int64_t axis, int64_t first, int64_t second) {
    const auto is_absurd = [](int64_t width) {
      return !IsOpen(width) && (width < INT32_MIN || width > INT32_MAX);
    };
    if (is_absurd(first) || is_absurd(second)) {
      Fail("axis {} gets the absurd widths {} and {}", axis, first, second);
    }
    before[static_cast<int>(axis)] = first;
    after[static_cast<int>(axis)] = second;
  }
  /// What is left of an extent when negative widths are cut off.
  int64_t Kept(int axis, int64_t extent) const {
    return extent + std::min<int64_t>(before[axis], 0) + std::min<int64_t>(after[axis], 0);
  }

  Shape before;
  Shape after;
};

using BordersRule = Borders (*)(const Node&, const Operands&);

Borders GivenBorders(const Node& node, const Operands& in) {
  const OptionalInts& widths = node.param<WidthsParam>().pad_width.values;
  const Shape data = in.symbolic(0, static_cast<int>(widths.size() / 2));
  if (static_cast<int>(widths.size()) != 2 * data.rank()) {
    Fail("pad_width has {} values, but data {} needs two for each axis", widths.size(), data);
  }
  Borders borders(data);
  for (size_t i = 0; i < widths.size(); i += 2) {
    borders.Set(static_cast<int64_t>(i / 2), widths[i].value_or(0), widths[i + 1].value_or(0));
  }
  return borders;
}

/// The axes in the third input. None stands for all.
Shape PaddedAxes(const Operands& in) {
  const Shape& data = in.symbolic(0);
  return in.shape(2).size() == 0 ? AxesOf(data) : ResolveAxes(in.list(2), data);
}

Borders ListedBorders(const Node& /*node*/, const Operands& in) {
  if (HasOpen(in.list(2))) return Borders::Unknown(in.symbolic(0));
  const Shape axes = PaddedAxes(in);
  if (in.shape(1) != Shape{2 * int64_t{axes.rank()}}) {
    Fail("pads is {}, but must hold two values for each of {} axes", in.shape(1), axes.rank());
  }
  const Tensor listed = in.symbolic_value(1);
  const int64_t* widths = listed.data<int64_t>();
  Borders borders(in.symbolic(0));
  for (int i = 0; i < axes.rank(); ++i) borders.Set(axes[i], widths[i], widths[axes.rank() + i]);
  return borders;
}

Borders CenteringBorders(const Node& /*node*/, const Operands& in) {
  if (HasOpen(in.list(2))) return Borders::Unknown(in.symbolic(0));
  const Shape axes = PaddedAxes(in);
  const Shape extents = in.list(1);
  if (extents.rank() != axes.rank() ||
      std::any_of(extents.begin(), extents.end(), [](int64_t n) { return n < 0 && !IsOpen(n); })) {
    Fail("shape is {}, but must hold an extent for each of {} axes", extents, axes.rank());
  }
  Borders borders(in.symbolic(0));
  for (int i = 0; i < axes.rank(); ++i) {
    const int64_t extent = in.symbolic(0)[static_cast<int>(axes[i])];
    if (IsOpen(extent) || IsOpen(extents[i])) {
      borders.Set(axes[i], kUnknownExtent, kUnknownExtent);
      continue;
    }
    const int64_t growth = extents[i] - extent;
    borders.Set(axes[i], growth / 2, growth - growth / 2);
  }
  return borders;
}

Shape PaddedShape(const Node& node, const Shape& data, const Borders& borders) {
  const bool needs_data = node.param<BorderParam>().mode != BorderParam::kConstant;
  Shape shape = data;
  for (int axis = 0; axis < data.rank(); ++axis) {
    shape[axis] = AddExtents(data[axis], AddExtents(borders.before[axis], borders.after[axis]));
    if (IsOpen(shape[axis])) continue;
    const int64_t kept = borders.Kept(axis, data[axis]);
    if (shape[axis] < 0 || (kept <= 0 && needs_data && shape[axis] > 0)) {
      Fail("axis {} of data {} is too short for the widths {} and {}", axis, data,
           borders.before[axis], borders.after[axis]);
    }
  }
  return shape;
}

/// Writes `width` slices across `axis` of the block `filled`, outwards from the slice at `edge`.
/// `outwards` is a stride with a sign.
void Grow(const Tensor& out, Shape filled, int axis, int64_t edge, int64_t outwards, int64_t width,
          int mode, void* constant) {
  const int64_t extent = filled[axis];
  if (mode == BorderParam::kReflect && extent == 1) mode = BorderParam::kEdge;
  // Mirrors and copies repeat after so many slices, each time from those written last.
  const int64_t period = mode == BorderParam::kReflect  ? extent - 1
                         : mode > BorderParam::kReflect ? extent
                                                        : width;
  for (; width > 0; width -= period, edge += period * outwards) {
    StridedData from{ElementAt(out, edge), out.strides()};
    StridedData to{ElementAt(out, edge + outwards), out.strides()};
    to.strides[axis] = outwards;
    from.strides[axis] = mode == BorderParam::kEdge   ? 0
                         : mode == BorderParam::kWrap ? outwards
                                                      : -outwards;
    if (mode == BorderParam::kReflect) from.data = ElementAt(out, edge - outwards);
    if (mode == BorderParam::kWrap) from.data = ElementAt(out, edge - (extent - 1) * outwards);
    if (mode == BorderParam::kConstant) from = {constant, Shape::Filled(filled.rank(), 0)};
    filled[axis] = std::min(width, period);
    CopyStrided(filled, SizeOf(out.dtype()), from, to);
  }
}

/// Copies the data into the middle, and then grows it by its two borders, axis after axis.
void Pad(const OpCall& call, const Borders& borders) {
  const auto& param = call.node.param<BorderParam>();
  const Tensor& in = call.in[0];
  const Tensor& out = call.out[0];
  if (out.size() == 0) return;
  uint64_t element = 0;
  Fill(Tensor::View(&element, in.dtype(), {}),
       IsQuantized(call.node) ? Quantized::Out(call).encoding().zero_point : param.constant_value);
  void* constant = HasValueInput(call.node) ? call.in[kValueInput].raw() : &element;

  const Shape strides = out.strides();
  const Shape in_strides = in.strides();
  Shape filled = in.shape();
  int64_t corner = 0;
  int64_t first_kept = 0;
  for (int axis = 0; axis < filled.rank(); ++axis) {
    filled[axis] = borders.Kept(axis, filled[axis]);
    if (filled[axis] <= 0) return Copy(Tensor::View(constant, in.dtype(), {}), out);
    corner += std::max<int64_t>(borders.before[axis], 0) * strides[axis];
    first_kept += std::max<int64_t>(-borders.before[axis], 0) * in_strides[axis];
  }
  CopyStrided(filled, SizeOf(in.dtype()), {ElementAt(in, first_kept), in_strides},
              {ElementAt(out, corner), strides});
  for (int axis = 0; axis < filled.rank(); ++axis) {
    const int64_t last = corner + (filled[axis] - 1) * strides[axis];
    Grow(out, filled, axis, corner, -strides[axis], borders.before[axis], param.mode, constant);
    Grow(out, filled, axis, last, strides[axis], borders.after[axis], param.mode, constant);
    corner -= std::max<int64_t>(borders.before[axis], 0) * strides[axis];
    filled[axis] = out.shape()[axis];
  }
}

/// Only zero is sure to lie in the data's range.
bool KeepsRange(const Node& node) {
  const auto& param = node.param<BorderParam>();
  return param.mode != BorderParam::kConstant ||
         (param.constant_value == 0 && !HasValueInput(node));
}

std::function<void(Op&)> Pads(BordersRule rule, const std::string& quantized_op) {
  return [=](Op& op) {
    op.params<BorderParam>()
        .set_attr<FInferShape>([rule](const Node& node, InputShapes& in) {
          if (IsQuantized(node) && !KeepsRange(node))
            Fail("quantized data can only be padded with zero");
          if (HasValueInput(node) && in[kValueInput].size() != 1) in.Expect(kValueInput, {});
          const Borders borders = rule(node, Operands(in));
          return Shapes{PaddedShape(node, in.symbolic(0, borders.before.rank()), borders)};
        })
        .set_attr<FInferType>([](const Node& node, const DTypes& in) {
          if (HasValueInput(node)) RequireType(node, in, kValueInput, {in[0]});
          return DTypes{in[0]};
        })
        .set_attr<FCompute>(
            [rule](const OpCall& call) { Pad(call, rule(call.node, Operands(call))); })
        .set_attr<FFollowsLayout>(true);
    Op::Register(quantized_op).family(MovesCodesLike(op.name));
    op.family(QuantizedAs(quantized_op, QuantizeType::kSupport, [](const Node& node) {
      return KeepsRange(node) && !HasValueInput(node);
    }));
  };
}

}  // namespace

std::vector<int64_t> PadWidthsOf(const Node& node) {
  const OptionalInts& given = node.param<WidthsParam>().pad_width.values;
  std::vector<int64_t> widths(given.size());
  for (size_t i = 0; i < given.size(); ++i) widths[i] = given[i].value_or(0);
  return widths;
}

REQUANT_REGISTER_OP(Pad)
    .describe("Adds a border: a constant, the edge, a reflection, or the other end.")
    .alias({"pad"})
    .params<WidthsParam>()
    .family(Pads(GivenBorders, "_requant_quantized_pad"));

REQUANT_REGISTER_OP(_npi_pad)
    .describe("NumPy's pad.")
    .params<WidthsParam>()
    .family(Pads(GivenBorders, "_requant_quantized_npi_pad"));

REQUANT_REGISTER_OP(_requant_dynamic_pad)
    .describe("Pad, with a tensor of all widths before and then all after. Empty axes are all.")
    .params<ValueInputParam>()
    .inputs({"data", "pads", "axes"},
            [](const Node& node) {
              return HasValueInput(node) ? Names{"data", "pads", "axes", "value"}
                                         : Names{"data", "pads", "axes"};
            })
    .family(Pads(ListedBorders, "_requant_quantized_dynamic_pad"));

REQUANT_REGISTER_OP(_requant_center_crop_pad)
    .describe("Cuts or pads axes evenly at both ends, to given extents. Empty axes are all.")
    .inputs({"data", "shape", "axes"})
    .family(Pads(CenteringBorders, "_requant_quantized_center_crop_pad"));

}  // namespace requant

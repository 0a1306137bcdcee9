// argmax and argmin.

#include "operator/reduction/reduce.h"

namespace requant {
namespace {

using kernel::Reduction;

struct ArgParam : dmlc::Parameter<ArgParam> {
  std::optional<int> axis;
  bool keepdims;
  bool select_last_index;

  DMLC_DECLARE_PARAMETER(ArgParam) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("Default: all elements, in order.");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keeps it, with extent 1.");
    DMLC_DECLARE_FIELD(select_last_index)
        .set_default(false)
        .describe("Takes the last of equal elements. MXNet lacks this.");
  }
};
REQUANT_REGISTER_PARAMETER(ArgParam);

void RegisterPlaceOf(const std::string& extreme, Reduction first, Reduction last) {
  for (const bool numpy : {false, true}) {
    Op& op = Op::Register((numpy ? "_npi_arg" : "arg") + extreme);
    op.describe(Format("The place of the {}imum, {}.", extreme,
                       numpy ? "as int64" : "in the data's type"))
        .family(OfKind(OpKind::kSelection))
        .params<ArgParam>()
        .family(Reduces([=](const Node& node) {
          const auto& param = node.param<ArgParam>();
          return Reducing{param.select_last_index ? last : first,
                          param.axis ? std::optional(Shape{*param.axis}) : std::nullopt,
                          param.keepdims, false, !numpy};
        }));
    if (!numpy) continue;
    op.set_attr<FInferType>([](const Node&, const DTypes&) { return DTypes{DType::kInt64}; });
  }
}

[[maybe_unused]] const bool kPlaces = [] {
  RegisterPlaceOf("max", Reduction::kFirstMaxAt, Reduction::kLastMaxAt);
  RegisterPlaceOf("min", Reduction::kFirstMinAt, Reduction::kLastMinAt);
  return true;
}();

}  // namespace

REQUANT_REGISTER_OP(argmax_channel)
    .describe("The place of the maximum along axis 1, in the data's type.")
    .family(OfKind(OpKind::kSelection))
    .family(Reduces([](const Node&) {
      return Reducing{Reduction::kFirstMaxAt, Shape{1}};
    }));

}  // namespace requant

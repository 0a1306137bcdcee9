// An operator in a shared library: requant ops reverse_sign --plugin libexample_plugin.so

#include <algorithm>
#include <functional>

#include "requant/error.h"
#include "requant/plugin/op.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

Shapes ReverseSignShape(const Node& /*node*/, InputShapes& in) { return {in[0]}; }

DTypes ReverseSignType(const Node& /*node*/, const DTypes& in) {
  if (in[0] != DType::kFloat32) throw Error("takes float32, not " + ToString(in[0]));
  return in;
}

void ReverseSignCompute(const OpCall& call) {
  const float* data = call.in[0].data<float>();
  std::transform(data, data + call.in[0].size(), call.out[0].data<float>(), std::negate<>());
}

}  // namespace

REQUANT_REGISTER_OP(reverse_sign)
    .describe("Gives -x for each x.")
    .set_attr<FInferShape>(ReverseSignShape)
    .set_attr<FInferType>(ReverseSignType)
    .set_attr<FCompute>(ReverseSignCompute);

}  // namespace requant

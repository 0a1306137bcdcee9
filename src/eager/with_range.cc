#include "core/encoding.h"
#include "requant/plugin/extend.h"
#include "requant/plugin/format.h"

namespace requant {

QTensor WithRange(const Tensor& codes, const Tensor& min, const Tensor& max) {
  if (min.size() != 1 || max.size() != 1) {
    Fail("the range is {} to {}, but must be one number to another", min.shape(), max.shape());
  }
  const Encoding encoding = EncodingOf({*min.data<float>(), *max.data<float>()}, codes.dtype());
  return {codes, encoding.scale, encoding.zero_point};
}

}  // namespace requant

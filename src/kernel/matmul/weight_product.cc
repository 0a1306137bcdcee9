#include "kernel/matmul/weight_product.h"

#include <algorithm>
#include <utility>

#include "core/memory.h"
#include "kernel/elementwise/bytes.h"
#include "kernel/onednn/float_conv.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

Window WindowOver(int64_t rows) {
  Window window;
  window.x.in = window.x.out = rows;
  return window;
}

}  // namespace

ScaledProduct::ScaledProduct(Filter filter, std::vector<float> scales, std::vector<float> bias,
                             bool takes_int16, const Window& sliding)
    : scales_(std::move(scales)),
      bias_(std::move(bias)),
      weight_sums_(RowSums(filter)),
      zeros_(bias_.size()),
      conv_((takes_int16 ? PackInt16Conv : PackConv)(std::move(filter), sliding, ActiveIsa())) {}

void ScaledProduct::Run(const Window& window, const void* codes, DType dtype,
                        const Encoding* encodings, Epilogue epilogue, std::byte* scratch) const {
  const FloatScaling scaling{encodings, dtype == DType::kInt16 ? 0 : 1, weight_sums_.data(),
                             scales_.data(), bias_.data()};
  epilogue.bias = zeros_.data();
  epilogue.scaling = &scaling;
  conv_->Run(window, {codes, dtype, 0}, epilogue, scratch);
}

WeightProduct::WeightProduct(const WeightRows& weights, int64_t first, int64_t outputs,
                             const float* bias)
    : inputs_(weights.values.shape().back()), outputs_(outputs), first_(first), bias_(outputs) {
  if (bias != nullptr) std::copy_n(bias, outputs, bias_.begin());
  if (weights.values.dtype() == DType::kFloat32) {
    floats_ = weights.values;
    return;
  }
  const int8_t* codes = weights.values.data<int8_t>() + first * inputs_;
  Filter filter{1, outputs, 1, inputs_, {codes, codes + outputs * inputs_}};
  if (SumBound(filter) > INT32_MAX) {
    Fail("a sum of {} products could overflow int32. Exclude this node", inputs_);
  }
  const auto scales = weights.scales.begin() + first;
  integers_.emplace(std::move(filter), std::vector<float>(scales, scales + outputs), bias_);
}

size_t WeightProduct::ScratchBytes(int64_t rows) const {
  if (!integers_) return 0;
  return Aligned(rows * sizeof(Encoding)) + Aligned(rows * inputs_) +
         integers_->ScratchBytes(WindowOver(rows));
}

void WeightProduct::Run(const float* in, int64_t rows, float* out, std::byte* scratch) const {
  if (rows == 0) return;
  if (!integers_) {
    for (int64_t row = 0; row < rows; ++row)
      std::copy(bias_.begin(), bias_.end(), out + row * outputs_);
    const FloatMatrix weights{floats_.data<float>() + first_ * inputs_, true};
    return MultiplyFloats(rows, outputs_, inputs_, {in, false}, weights, out, /*adds_to_c=*/true);
  }
  auto* encodings = TakeScratch<Encoding>(scratch, rows);
  auto* codes = TakeScratch<uint8_t>(scratch, rows * inputs_);
  ParallelFor(rows, GrainFor(inputs_), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const Range range =
          QuantizeRow(in + row * inputs_, inputs_, DType::kUint8, codes + row * inputs_);
      encodings[row] = EncodingOf(range, DType::kUint8);
    }
  });
  Epilogue to_floats;
  to_floats.out = {out, DType::kFloat32, outputs_, {}};
  integers_->Run(WindowOver(rows), codes, DType::kUint8, encodings, to_floats, scratch);
}

}  // namespace requant::kernel

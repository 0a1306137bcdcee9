// Pictures as columns of patches, and back.

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct SlideParam : dmlc::Parameter<SlideParam> {
  Shape stride;
  Shape dilate;
  Shape pad;

  DMLC_DECLARE_PARAMETER(SlideParam) {
    DMLC_DECLARE_FIELD(stride).set_default({}).describe("From one patch to the next. Default: 1.");
    DMLC_DECLARE_FIELD(dilate).set_default({}).describe("From one tap to the next. Default: 1.");
    DMLC_DECLARE_FIELD(pad).set_default({}).describe(
        "Zeros at both ends of each axis; or those before each, and then those after.");
  }
};
REQUANT_REGISTER_PARAMETER(SlideParam);

struct KernelParam : dmlc::Parameter<KernelParam> {
  Shape kernel;

  DMLC_DECLARE_PARAMETER(KernelParam) { DMLC_DECLARE_FIELD(kernel).describe("A patch's extents."); }
};
REQUANT_REGISTER_PARAMETER(KernelParam);

struct PictureParam : dmlc::Parameter<PictureParam> {
  Shape output_size;

  DMLC_DECLARE_PARAMETER(PictureParam) {
    DMLC_DECLARE_FIELD(output_size).describe("The result's extents after batch and channels.");
  }
};
REQUANT_REGISTER_PARAMETER(PictureParam);

/// How patches lie in pictures. Columns are (batch, channels * taps, places).
class Patches {
 public:
  Patches(const Node& node, const Shape& extents, const Shape& kernel)
      : extents_(extents), kernel_(kernel), places_(extents) {
    const auto& param = node.param<SlideParam>();
    const int rank = extents.rank();
    stride_ = param.stride.rank() > 0 ? param.stride : Shape::Filled(rank, 1);
    dilate_ = param.dilate.rank() > 0 ? param.dilate : Shape::Filled(rank, 1);
    pad_ = param.pad.rank() > 0 ? param.pad : Shape::Filled(rank, 0);
    if (kernel.rank() != rank || stride_.rank() != rank || dilate_.rank() != rank ||
        (pad_.rank() != rank && pad_.rank() != 2 * rank) || pad_.has_open_extent() ||
        stride_.size() == 0 || dilate_.size() == 0 || CountElements(kernel) == 0 ||
        CountElements(extents) == 0) {
      Fail("kernel, stride, dilate and pad must each suit the extents {}", extents);
    }
    for (int axis = 0; axis < rank; ++axis) {
      places_[axis] = kUnknownExtent;
      if (IsOpen(extents[axis]) || IsOpen(kernel[axis])) continue;
      const int64_t padded = extents[axis] + pad_[axis] + pad_[pad_.rank() - rank + axis];
      const int64_t travel = padded - Shape{kernel[axis] - 1, dilate_[axis]}.size() - 1;
      if (travel < 0) Fail("the kernel {} does not fit the extents {}", kernel, extents);
      places_[axis] = travel / stride_[axis] + 1;
    }
  }

  Shape Columns(int64_t batch, int64_t channels) const {
    return {batch, MultiplyExtents(channels, CountElements(kernel_)), CountElements(places_)};
  }
  Shape Pictures(int64_t batch, int64_t rows) const {
    const int64_t taps = CountElements(kernel_);
    return Spliced(extents_, 0, 0,
                   {batch, IsOpen(taps) ? kUnknownExtent : DivideExtent(rows, taps)});
  }

  /// For each tap, calls `visit(shape, in the pictures, in the columns)` with the block of places
  /// at which it misses the padding.
  template <class Visit>
  void ForEachTap(const Tensor& pictures, const Tensor& columns, const Visit& visit) const {
    const int64_t taps = kernel_.size();
    const Shape tap_strides = Strides(kernel_, Layout::kRowMajor);
    const Shape to_strides =
        Spliced(Strides(places_, Layout::kRowMajor), 0, 0, {taps * places_.size()});
    for (int64_t tap = 0; tap < taps; ++tap) {
      Shape block{pictures.shape().size(0, 2)};
      Shape from_strides = Part(pictures.strides(), 1);
      int64_t from = 0;
      int64_t to = tap * places_.size();
      for (int axis = 0; axis < kernel_.rank(); ++axis) {
        const int64_t start = tap / tap_strides[axis] % kernel_[axis] * dilate_[axis] - pad_[axis];
        const auto places_before = [&](int64_t index) {
          return std::min(CeilDiv(std::max<int64_t>(index - start, 0), stride_[axis]),
                          places_[axis]);
        };
        const int64_t first = places_before(0);
        block.push_back(places_before(extents_[axis]) - first);
        from += (start + first * stride_[axis]) * from_strides[axis + 1];
        to += first * to_strides[axis + 1];
        from_strides[axis + 1] *= stride_[axis];
      }
      if (block.size() == 0) continue;
      visit(block, StridedData{ElementAt(pictures, from), from_strides},
            StridedData{ElementAt(columns, to), to_strides});
    }
  }

 private:
  Shape extents_;
  Shape kernel_;
  Shape places_;
  Shape stride_;
  Shape dilate_;
  Shape pad_;
};

Patches PatchesOfData(const Node& node, const Shape& data) {
  return {node, Part(data, ResolveAxis(2, data)), node.param<KernelParam>().kernel};
}

Patches PatchesOfResult(const Node& node, const Operands& in) {
  const auto* param = node.find_param<PictureParam>();
  if (param == nullptr) return {node, in.list(1), in.list(2)};
  return {node, param->output_size, node.param<KernelParam>().kernel};
}

void ToColumns(const OpCall& call) {
  const size_t bytes = SizeOf(call.in[0].dtype());
  Fill(call.out[0], 0);
  PatchesOfData(call.node, call.in[0].shape())
      .ForEachTap(call.in[0], call.out[0],
                  [&](const Shape& block, const StridedData& pictures, const StridedData& columns) {
                    CopyStrided(block, bytes, pictures, columns);
                  });
}

void AddBlock(const Shape& shape, const StridedData& sums, const StridedData& terms) {
  BlockLoop(shape, {sums.strides, terms.strides}).Run([&](const BlockLoop::Block& block) {
    const Placement to = block.at[0];
    const Placement from = block.at[1];
    for (int64_t row = 0; row < block.rows; ++row) {
      float* sum = static_cast<float*>(sums.data) + to.offset + row * to.row_stride;
      const float* term = static_cast<float*>(terms.data) + from.offset + row * from.row_stride;
      for (int64_t col = 0; col < block.cols; ++col) {
        sum[col * to.col_stride] += term[col * from.col_stride];
      }
    }
  });
}

void SumsColumns(Op& op) {
  op.params<SlideParam>()
      .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
        const Patches patches = PatchesOfResult(node, Operands(in));
        const Shape columns = in.symbolic(0, 3);
        const Shape pictures = patches.Pictures(columns[0], columns[ResolveAxis(1, columns)]);
        in.Expect(0, patches.Columns(pictures[0], pictures[1]));
        return Shapes{pictures};
      })
      .set_attr<FInferType>(
          [](const Node& node, const DTypes& in) { return FloatTypes(node, {in[0]}); })
      .set_attr<FCompute>([](const OpCall& call) {
        Fill(call.out[0], 0);
        PatchesOfResult(call.node, Operands(call)).ForEachTap(call.out[0], call.in[0], AddBlock);
      });
}

}  // namespace

REQUANT_REGISTER_OP(im2col)
    .describe("A column for each patch that a convolution would read.")
    .params<KernelParam, SlideParam>()
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      const Shape& data = in.symbolic(0);
      return Shapes{PatchesOfData(node, data).Columns(data[0], data[1])};
    })
    .set_attr<FInferType>(SameTypes)
    .set_attr<FCompute>(ToColumns);

REQUANT_REGISTER_OP(col2im)
    .describe("Adds each element of the columns to the place where im2col would read it.")
    .params<PictureParam, KernelParam>()
    .family(SumsColumns);

REQUANT_REGISTER_OP(_requant_dynamic_col2im)
    .describe("col2im, with tensors for the extents of result and kernel.")
    .inputs({"data", "output_size", "kernel"})
    .family(SumsColumns);

}  // namespace requant

#include "kernel/onednn/float_conv.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "kernel/onednn/engine.h"

namespace requant::kernel {
namespace {

using onednn::Engine;
using onednn::Guarded;
using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;

/// A window in oneDNN's terms.
struct Geometry {
  Geometry(const Window& window, int spatial_rank, bool transposed) {
    const auto axes = window.axes();
    for (size_t index = axes.size() - spatial_rank; index < axes.size(); ++index) {
      const WindowAxis& axis = *axes[index];
      in.push_back(axis.in);
      out.push_back(axis.out);
      strides.push_back(axis.stride);
      gaps.push_back(axis.dilation - 1);
      pad_before.push_back(axis.pad);
      const int64_t reach = ((transposed ? axis.in : axis.out) - 1) * axis.stride + axis.span();
      const int64_t needed = reach - axis.pad - (transposed ? axis.out : axis.in);
      pad_after.push_back(transposed ? needed : std::max<int64_t>(needed, 0));
    }
  }

  Dims in, out, strides, gaps, pad_before, pad_after;
};

Desc ChannelsLast(int64_t batch, int64_t channels, Dims dims) {
  dims.insert(dims.begin(), {batch, channels});
  return {dims, kFloat, dims.size() == 4 ? Tag::nhwc : Tag::ndhwc};
}

// What differs in version 2, which is all that some systems have for Arm.
#if DNNL_VERSION_MAJOR >= 3
template <class Primitive, class... Layer>
auto Describe(const dnnl::primitive_attr& attributes, const Layer&... layer) {
  return typename Primitive::primitive_desc(Engine(), layer..., attributes);
}

void AppendFunction(dnnl::post_ops& steps, dnnl::algorithm function, float alpha, float beta) {
  steps.append_eltwise(function, alpha, beta);
}
#else
template <class Primitive, class... Layer>
auto Describe(const dnnl::primitive_attr& attributes, const Layer&... layer) {
  return
      typename Primitive::primitive_desc(typename Primitive::desc(layer...), attributes, Engine());
}

void AppendFunction(dnnl::post_ops& steps, dnnl::algorithm function, float alpha, float beta) {
  steps.append_eltwise(1, function, alpha, beta);
}
#endif

dnnl::primitive_attr Attributes(const FloatEpilogue& epilogue) {
  dnnl::post_ops steps;
  if (epilogue.adds_to_output) steps.append_sum();
  if (epilogue.lower == 0 && epilogue.upper == INFINITY) {
    AppendFunction(steps, dnnl::algorithm::eltwise_relu, 0, 0);
  } else if (epilogue.lower != -INFINITY || epilogue.upper != INFINITY) {
    AppendFunction(steps, dnnl::algorithm::eltwise_clip, epilogue.lower, epilogue.upper);
  }
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(steps);
  // With its own scratch memory, a primitive could not run on two threads at once.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

}  // namespace

class FloatConv::Impl {
 public:
  explicit Impl(const FloatFilter& filter)
      : transposed_(filter.transposed), plain_(filter.weights), bias_(filter.bias) {
    const Shape& shape = plain_.shape();
    spatial_rank_ = std::max(shape.rank() - 2, 2);
    in_channels_ = transposed_ ? shape[0] : shape[1] * filter.groups;
    out_channels_ = transposed_ ? shape[1] * filter.groups : shape[0];
    Dims dims{filter.groups, shape[0] / filter.groups, shape[1]};
    dims.resize(3 + spatial_rank_ - (shape.rank() - 2), 1);
    dims.insert(dims.end(), shape.begin() + 2, shape.end());
    const Shape dense = Tensor::View(nullptr, DType::kFloat32, Shape(dims)).strides();
    Dims strides(dense.begin(), dense.end());
    if (transposed_) {
      std::swap(dims[1], dims[2]);
      std::swap(strides[1], strides[2]);
    }
    if (filter.groups == 1) {
      dims.erase(dims.begin());
      strides.erase(strides.begin());
    }
    plain_desc_ = Desc(dims, kFloat, strides);
    any_desc_ = Desc(dims, kFloat, Tag::any);
  }

  Bound Bind(const Window& window, const FloatEpilogue& epilogue) {
    return transposed_ ? BindAs<dnnl::deconvolution_forward>(dnnl::algorithm::deconvolution_direct,
                                                             window, epilogue)
                       : BindAs<dnnl::convolution_forward>(dnnl::algorithm::convolution_direct,
                                                           window, epilogue);
  }

 private:
  template <class Primitive>
  Bound BindAs(dnnl::algorithm algorithm, const Window& window, const FloatEpilogue& epilogue) {
    const Geometry geometry(window, spatial_rank_, transposed_);
    const Desc in = ChannelsLast(window.batch, in_channels_, geometry.in);
    const Desc out = ChannelsLast(window.batch, out_channels_, geometry.out);
    const Desc bias_desc = bias_.has_data() ? Desc({out_channels_}, kFloat, Tag::a) : Desc();
    const auto description = Describe<Primitive>(
        Attributes(epilogue), dnnl::prop_kind::forward_inference, algorithm, in, any_desc_,
        bias_desc, out, geometry.strides, geometry.gaps, geometry.pad_before, geometry.pad_after);
    const Desc scratch_desc = description.scratchpad_desc();
    auto run = [in, out, scratch_desc, primitive = Primitive(description),
                weights = WeightsAs(description.weights_desc()),
                bias = dnnl::memory(bias_desc, Engine(), bias_.raw())](const float* from, float* to,
                                                                       std::byte* scratch) {
      Guarded([&] {
        dnnl::stream stream(Engine());
        primitive.execute(stream, {{DNNL_ARG_SRC, {in, Engine(), const_cast<float*>(from)}},
                                   {DNNL_ARG_WEIGHTS, weights},
                                   {DNNL_ARG_BIAS, bias},
                                   {DNNL_ARG_DST, {out, Engine(), to}},
                                   {DNNL_ARG_SCRATCHPAD, {scratch_desc, Engine(), scratch}}});
        stream.wait();
      });
    };
    return {run, scratch_desc.get_size(), std::string("oneDNN ") + description.impl_info_str()};
  }

  dnnl::memory WeightsAs(const Desc& desc) {
    const std::lock_guard lock(mutex_);
    for (const dnnl::memory& packed : packed_) {
      if (packed.get_desc() == desc) return packed;
    }
    dnnl::memory from =
        packed_.empty() ? dnnl::memory(plain_desc_, Engine(), plain_.raw()) : packed_[0];
    dnnl::memory to(desc, Engine());
    dnnl::stream stream(Engine());
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
    plain_ = Tensor();
    return packed_.emplace_back(to);
  }

  bool transposed_;
  int spatial_rank_;
  int64_t in_channels_;
  int64_t out_channels_;
  Desc plain_desc_;
  Desc any_desc_;
  Tensor plain_;
  Tensor bias_;
  std::mutex mutex_;
  std::vector<dnnl::memory> packed_;
};

FloatConv::FloatConv(const FloatFilter& filter)
    : impl_(Guarded([&] { return std::make_unique<Impl>(filter); })) {}

FloatConv::~FloatConv() = default;

FloatConv::Bound FloatConv::Bind(const Window& window, const FloatEpilogue& epilogue) const {
  if (window.out_pixels() == 0) return {[](const float*, float*, std::byte*) {}, 0, "empty"};
  return Guarded([&] { return impl_->Bind(window, epilogue); });
}

void MultiplyFloats(int64_t m, int64_t n, int64_t k, FloatMatrix a, FloatMatrix b, float* c,
                    bool adds_to_c) {
  if (m == 0 || n == 0 || k == 0) {
    if (!adds_to_c) std::fill_n(c, m * n, 0);
    return;
  }
  if (dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, 1, a.data,
                 a.transposed ? m : k, b.data, b.transposed ? k : n, adds_to_c ? 1 : 0, c,
                 n) != dnnl_success) {
    Fail("oneDNN cannot multiply a {} by {} matrix with a {} by {} one", m, k, k, n);
  }
}

}  // namespace requant::kernel

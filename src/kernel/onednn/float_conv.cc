#include "kernel/onednn/float_conv.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "core/memory.h"
#include "kernel/onednn/engine.h"
#include "kernel/onednn/split_conv.h"
#include "kernel/vectorized.h"
#include "requant/plugin/parallel.h"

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
#else
template <class Primitive, class... Layer>
auto Describe(const dnnl::primitive_attr& attributes, const Layer&... layer) {
  return
      typename Primitive::primitive_desc(typename Primitive::desc(layer...), attributes, Engine());
}
#endif

dnnl::primitive_attr Attributes(bool adds_to_output) {
  dnnl::post_ops steps;
  if (adds_to_output) steps.append_sum();
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(steps);
  // With its own scratch memory, a primitive could not run on two threads at once.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

void Reorder(dnnl::memory from, dnnl::memory to) {
  dnnl::stream stream(Engine());
  dnnl::reorder(from, to).execute(stream, from, to);
  stream.wait();
}

/// Not left to oneDNN, whose clamps turn NaN into a number.
void Clamp(float* values, int64_t count, const FloatEpilogue& epilogue) {
  if (epilogue.lower == -INFINITY && epilogue.upper == INFINITY) return;
  Vectorized([values, count, lower = epilogue.lower, upper = epilogue.upper] {
    for (int64_t i = 0; i < count; ++i) {
      const float raised = values[i] < lower ? lower : values[i];
      values[i] = raised > upper ? upper : raised;
    }
  });
}

void CopyRows(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
              int64_t cols) {
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(from + row * from_stride, cols, to + row * to_stride);
  }
}

/// Some output channels, and the layout of their weights.
struct Slice {
  int64_t first;
  int64_t channels;
  Desc layout;

  bool operator==(const Slice& other) const {
    return first == other.first && channels == other.channels && layout == other.layout;
  }
};

/// What one thread computes of a layer.
struct Task {
  ConvPart part;
  Slice slice;
  Desc in, out, scratch;
  dnnl::primitive primitive;
  dnnl::memory weights, bias;
  std::string name;

  void Execute(const float* from, float* to, std::byte* room) const {
    Guarded([&] {
      dnnl::stream stream(Engine());
      primitive.execute(stream, {{DNNL_ARG_SRC, {in, Engine(), const_cast<float*>(from)}},
                                 {DNNL_ARG_WEIGHTS, weights},
                                 {DNNL_ARG_BIAS, bias},
                                 {DNNL_ARG_DST, {out, Engine(), to}},
                                 {DNNL_ARG_SCRATCHPAD, {scratch, Engine(), room}}});
      stream.wait();
    });
  }
};

struct BoundLayer {
  /// oneDNN writes whole pixels, so a slice of their channels is made apart.
  size_t SliceBytes(const Task& task) const {
    return task.slice.channels == out_channels ? 0 : Aligned(task.out.get_size());
  }

  void Run(const Task& task, const float* in, float* out, std::byte* room) const {
    const int64_t pixels = task.part.window.out_pixels();
    const int64_t channels = task.slice.channels;
    in += task.part.first_in_pixel * in_channels;
    out += task.part.first_out_pixel * out_channels + task.slice.first;
    for (int64_t image = 0; image < task.part.repeats; ++image) {
      const float* const from = in + image * (window.in_pixels() / window.batch) * in_channels;
      float* const to = out + image * (window.out_pixels() / window.batch) * out_channels;
      float* const own = channels == out_channels ? to : reinterpret_cast<float*>(room);
      if (own != to && epilogue.adds_to_output) {
        CopyRows(to, out_channels, own, channels, pixels, channels);
      }
      task.Execute(from, own, room + SliceBytes(task));
      Clamp(own, pixels * channels, epilogue);
      if (own != to) CopyRows(own, channels, to, out_channels, pixels, channels);
    }
  }

  void operator()(const float* in, float* out, std::byte* scratch) const {
    ParallelFor(static_cast<int64_t>(tasks.size()), 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) Run(tasks[i], in, out, scratch + i * task_bytes);
    });
  }

  Window window;
  FloatEpilogue epilogue;
  int64_t in_channels;
  int64_t out_channels;
  std::vector<Task> tasks = {};
  size_t task_bytes = 0;
};

}  // namespace

class FloatConv::Impl {
 public:
  explicit Impl(const FloatFilter& filter)
      : transposed_(filter.transposed),
        groups_(filter.groups),
        shape_(filter.weights.shape()),
        spatial_rank_(std::max(shape_.rank() - 2, 2)),
        in_channels_(transposed_ ? shape_[0] : shape_[1] * groups_),
        out_channels_(transposed_ ? shape_[1] * groups_ : shape_[0]),
        plain_(filter.weights),
        bias_(filter.bias) {}

  int64_t out_channels() const { return out_channels_; }

  Bound Bind(const Window& window, const FloatEpilogue& epilogue) {
    BoundLayer layer{window, epilogue, in_channels_, out_channels_};
    // A thread pays for itself from a few microseconds of work. An output costs 32 products.
    constexpr double kProductsPerThread = 2e5;
    const double products =
        static_cast<double>(transposed_ ? window.in_pixels() : window.out_pixels()) *
            shape_.size() +
        32.0 * window.out_pixels() * out_channels_;
    const auto threads =
        static_cast<int64_t>(std::clamp<double>(products / kProductsPerThread, 1, WorkerCount()));
    const int64_t slice = SliceWidth();
    const int64_t parts = std::max<int64_t>(threads / CeilDiv(out_channels_, slice), 1);
    for (const ConvPart& part : SplitByPixels(window, transposed_, parts)) {
      for (int64_t first = 0; first < out_channels_; first += slice) {
        const int64_t channels = std::min(slice, out_channels_ - first);
        layer.tasks.push_back(
            transposed_
                ? MakeTask<dnnl::deconvolution_forward>(dnnl::algorithm::deconvolution_direct, part,
                                                        first, channels, epilogue)
                : MakeTask<dnnl::convolution_forward>(dnnl::algorithm::convolution_direct, part,
                                                      first, channels, epilogue));
        const Task& task = layer.tasks.back();
        layer.task_bytes =
            std::max(layer.task_bytes, layer.SliceBytes(task) + Aligned(task.scratch.get_size()));
      }
    }
    GiveWeights(layer.tasks);
    return {layer, layer.tasks.size() * layer.task_bytes, "oneDNN " + layer.tasks.at(0).name};
  }

 private:
  struct Packed {
    Slice slice;
    dnnl::memory weights;
  };

  /// The output channels of a task. Of large weights, each thread should read only a part. It is
  /// the same for all shapes, so that the weights are packed once.
  int64_t SliceWidth() const {
    constexpr int64_t kLeastWeights = 1 << 17;
    constexpr int64_t kBlock = 16;
    if (transposed_ || groups_ > 1) return out_channels_;
    const int64_t most = std::min(shape_.size() / kLeastWeights, out_channels_ / (2 * kBlock));
    int64_t slices = std::clamp<int64_t>(most, 1, WorkerCount());
    while (WorkerCount() % slices != 0) --slices;
    return std::min(out_channels_, RoundUp(CeilDiv(out_channels_, slices), kBlock));
  }

  /// The weights of so many output channels, as the model has them or else in any layout.
  Desc WeightsOf(int64_t channels, bool is_plain) const {
    Dims dims{groups_, (transposed_ ? shape_[0] : channels) / groups_, shape_[1]};
    dims.resize(3 + spatial_rank_ - (shape_.rank() - 2), 1);
    dims.insert(dims.end(), shape_.begin() + 2, shape_.end());
    const Shape dense = Tensor::View(nullptr, DType::kFloat32, Shape(dims)).strides();
    Dims strides(dense.begin(), dense.end());
    if (transposed_) {
      std::swap(dims[1], dims[2]);
      std::swap(strides[1], strides[2]);
    }
    if (groups_ == 1) {
      dims.erase(dims.begin());
      strides.erase(strides.begin());
    }
    return is_plain ? Desc(dims, kFloat, strides) : Desc(dims, kFloat, Tag::any);
  }

  dnnl::memory PlainView(const Tensor& plain, const Slice& slice) const {
    return {WeightsOf(slice.channels, true), Engine(),
            plain.data<float>() + slice.first * (shape_.size() / out_channels_)};
  }

  template <class Primitive>
  Task MakeTask(dnnl::algorithm algorithm, const ConvPart& part, int64_t first, int64_t channels,
                const FloatEpilogue& epilogue) const {
    const Geometry geometry(part.window, spatial_rank_, transposed_);
    const Desc in = ChannelsLast(part.window.batch, in_channels_, geometry.in);
    const Desc out = ChannelsLast(part.window.batch, channels, geometry.out);
    const Desc bias = bias_.has_data() ? Desc({channels}, kFloat, Tag::a) : Desc();
    const auto description =
        Describe<Primitive>(Attributes(epilogue.adds_to_output), dnnl::prop_kind::forward_inference,
                            algorithm, in, WeightsOf(channels, false), bias, out, geometry.strides,
                            geometry.gaps, geometry.pad_before, geometry.pad_after);
    return {part,
            {first, channels, description.weights_desc()},
            in,
            out,
            description.scratchpad_desc(),
            Primitive(description),
            {},
            {bias, Engine(), bias_.has_data() ? bias_.data<float>() + first : nullptr},
            description.impl_info_str()};
  }

  void GiveWeights(std::vector<Task>& tasks) {
    const std::lock_guard lock(mutex_);
    Tensor plain = plain_;
    for (Task& task : tasks) {
      auto found = std::find_if(packed_.begin(), packed_.end(),
                                [&](const Packed& packed) { return packed.slice == task.slice; });
      if (found == packed_.end()) {
        if (!plain.has_data()) plain = Unpacked();
        const dnnl::memory weights(task.slice.layout, Engine());
        Reorder(PlainView(plain, task.slice), weights);
        found = packed_.insert(packed_.end(), {task.slice, weights});
      }
      task.weights = found->weights;
    }
    plain_ = Tensor();
  }

  Tensor Unpacked() const {
    Tensor plain(DType::kFloat32, shape_);
    for (const Packed& packed : packed_) Reorder(packed.weights, PlainView(plain, packed.slice));
    return plain;
  }

  bool transposed_;
  int64_t groups_;
  Shape shape_;
  int spatial_rank_;
  int64_t in_channels_;
  int64_t out_channels_;
  Tensor plain_;
  Tensor bias_;
  std::mutex mutex_;
  std::vector<Packed> packed_;
};

FloatConv::FloatConv(const FloatFilter& filter) : impl_(std::make_unique<Impl>(filter)) {}

FloatConv::~FloatConv() = default;

FloatConv::Bound FloatConv::Bind(const Window& window, const FloatEpilogue& epilogue) const {
  if (window.out_pixels() == 0 || impl_->out_channels() == 0)
    return {[](const float*, float*, std::byte*) {}, 0, "empty"};
  return Guarded([&] { return impl_->Bind(window, epilogue); });
}

}  // namespace requant::kernel

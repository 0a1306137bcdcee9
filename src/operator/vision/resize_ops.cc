// MXNet's BilinearResize2D, and the general resize of ONNX.

#include "operator/vision/resize_params.h"

namespace requant {

REQUANT_REGISTER_PARAMETER(BilinearResizeParam);
REQUANT_REGISTER_PARAMETER(ResizeParam);

namespace {

int64_t Scaled(int64_t extent, float scale, float rounding = 0) {
  if (IsOpen(extent)) return scale == 1 ? extent : kUnknownExtent;
  const float scaled = scale * static_cast<float>(extent) + rounding;
  if (!(scale > 0 && scaled < 0x1p31F)) Fail("the extent {} cannot be scaled by {}", extent, scale);
  return static_cast<int64_t>(scaled);
}

std::vector<ResizedAxis> UnchangedAxes(const Shape& data) {
  std::vector<ResizedAxis> axes;
  axes.reserve(data.rank());
  for (const int64_t extent : data) axes.push_back({extent, extent});
  return axes;
}

// ---- BilinearResize2D ----

int64_t BilinearExtent(const BilinearResizeParam& param, const InputShapes& in, int axis) {
  const int64_t extent = in.symbolic(0, 4)[axis];
  const bool by_extent = param.mode != BilinearResizeParam::kLike &&
                         (param.mode != BilinearResizeParam::kSize || param.scale_height);
  if (by_extent && IsOpen(extent)) return kUnknownExtent;
  const int64_t odd = extent % 2;
  const auto scale = [&] {
    if (!param.scale_height || !param.scale_width) Fail("it needs scale_height and scale_width");
    return axis == 2 ? *param.scale_height : *param.scale_width;
  };
  switch (param.mode) {
    case BilinearResizeParam::kLike:
      return in.symbolic(1, 4)[axis];
    case BilinearResizeParam::kOddScale:
      return Scaled(extent - odd, scale()) + odd;
    case BilinearResizeParam::kEvenDown:
      return extent - odd;
    case BilinearResizeParam::kEvenUp:
      return extent + odd;
    case BilinearResizeParam::kOddDown:
      return extent - 1 + odd;
    case BilinearResizeParam::kOddUp:
      return extent + 1 - odd;
    default:
      if (param.scale_height) return Scaled(extent, scale());
      return axis == 2 ? param.height : param.width;
  }
}

bool TakesLike(const Node& node) {
  return node.param<BilinearResizeParam>().mode == BilinearResizeParam::kLike;
}

std::vector<ResizedAxis> BilinearAxes(const Node& node, const InputShapes& in) {
  const Shape data = in.symbolic(0, 4);
  if (data.rank() != 4 || (TakesLike(node) && in.symbolic(1, 4).rank() != 4)) {
    Fail("its inputs must be (batch, channels, height, width)");
  }
  std::vector<ResizedAxis> axes = UnchangedAxes(data);
  for (const int axis : {2, 3}) {
    axes[axis] = ResizedAxis::Between(data[axis],
                                      BilinearExtent(node.param<BilinearResizeParam>(), in, axis));
  }
  return axes;
}

Interpolation BilinearInterpolation(const Node& node) {
  const bool aligns = node.param<BilinearResizeParam>().align_corners;
  return {Interpolation::kLinear,
          aligns ? Interpolation::kAlignCorners : Interpolation::kHalfPixel};
}

void ReadsImages(Op& op) {
  op.set_attr<FChannelsLast>(DataInput).set_attr<FInputUse>([](const Node& node, int input) {
    return input == 1 && TakesLike(node) ? InputUse::kShape : InputUse::kValues;
  });
}

// ---- The general one ----

std::vector<double> ValuesOf(const Node& node, const InputShapes& in, int input, size_t count) {
  if (in[input] != Shape{static_cast<int64_t>(count)}) {
    Fail("{} is {}, but must hold {} values", node.op->InputNames(node)[input], in[input], count);
  }
  return in.value(input).ToVector<double>();
}

/// The scales or sizes as ValuesOf gives them, and NaN for each that only a run will tell.
std::vector<double> TargetsOf(const Node& node, const InputShapes& in, size_t count) {
  if (in.optional_value(1) != nullptr) return ValuesOf(node, in, 1, count);
  std::vector<double> targets(count, NAN);
  if (in.symbolic(1, 0) != Shape{static_cast<int64_t>(count)}) return targets;
  const std::vector<int64_t> known = in.symbolic_value(1).ToVector<int64_t>();
  for (size_t i = 0; i < count; ++i) {
    if (!IsOpen(known[i])) targets[i] = static_cast<double>(known[i]);
  }
  return targets;
}

/// Gives the axes one scale: the smallest or the largest of theirs.
void KeepAspectRatio(const std::vector<ResizedAxis*>& axes, bool smallest) {
  if (std::any_of(axes.begin(), axes.end(),
                  [](const ResizedAxis* axis) { return IsOpen(axis->in) || IsOpen(axis->out); })) {
    for (ResizedAxis* axis : axes) axis->out = kUnknownExtent;
    return;
  }
  float scale = axes[0]->scale;
  for (const ResizedAxis* axis : axes) {
    scale = smallest ? std::min(scale, axis->scale) : std::max(scale, axis->scale);
  }
  for (ResizedAxis* axis : axes) *axis = {axis->in, Scaled(axis->in, scale, 0.5F), scale};
}

std::vector<ResizedAxis> GeneralAxes(const Node& node, const InputShapes& in) {
  const auto& param = node.param<ResizeParam>();
  const bool lists_all = !in.known(0) && param.axes.rank() == 0;
  const Shape data =
      lists_all ? in.symbolic(0, static_cast<int>(std::min<int64_t>(in[1].size(), INT32_MAX)))
                : in.symbolic(0);
  std::vector<ResizedAxis> axes = UnchangedAxes(data);
  std::vector<ResizedAxis*> chosen(param.axes.rank() > 0 ? param.axes.rank() : axes.size());
  if (chosen.empty()) Fail("data is a scalar");
  const std::vector<double> targets = TargetsOf(node, in, chosen.size());
  const bool are_known = in.optional_value(1) != nullptr;
  for (int i = 0; i < static_cast<int>(chosen.size()); ++i) {
    ResizedAxis& axis = axes[param.axes.rank() > 0 ? ResolveAxis(param.axes[i], data) : i];
    if (std::count(chosen.begin(), chosen.end(), &axis) > 0) Fail("axes names an axis twice");
    chosen[i] = &axis;
    axis.out = kUnknownExtent;
    if (!are_known && std::isnan(targets[i])) continue;
    if (!(targets[i] >= 0 && targets[i] <= INT32_MAX)) Fail("it cannot resize to {}", targets[i]);
    const auto scale = static_cast<float>(targets[i]);
    axis = param.by_sizes ? ResizedAxis::Between(axis.in, static_cast<int64_t>(targets[i]))
                          : ResizedAxis{axis.in, Scaled(axis.in, scale), scale};
  }
  if (param.by_sizes && param.keep_aspect_ratio_policy != ResizeParam::kStretch) {
    KeepAspectRatio(chosen, param.keep_aspect_ratio_policy == ResizeParam::kNotLarger);
  }
  if (param.crops() && in.optional_value(2) != nullptr) {
    const std::vector<double> roi = ValuesOf(node, in, 2, 2 * chosen.size());
    for (size_t i = 0; i < chosen.size(); ++i) {
      chosen[i]->start = static_cast<float>(roi[i]);
      chosen[i]->end = static_cast<float>(roi[chosen.size() + i]);
      if (!(std::abs(roi[i]) + std::abs(roi[chosen.size() + i]) < 1e9)) Fail("roi is not finite");
    }
  }
  return axes;
}

Interpolation GeneralInterpolation(const Node& node) {
  return static_cast<const Interpolation&>(node.param<ResizeParam>());
}

void ReadsAnyLayout(Op& op) { op.set_attr<FFollowsLayout>(true).set_attr<FMixesLayouts>(true); }

}  // namespace

REQUANT_REGISTER_OP(_contrib_BilinearResize2D)
    .describe("Resizes images by bilinear interpolation.")
    .params<BilinearResizeParam>()
    .inputs({"data"},
            [](const Node& node) {
              return TakesLike(node) ? Names{"data", "like"} : Names{"data"};
            })
    .family(Resizes({BilinearInterpolation, BilinearAxes, ReadsImages},
                    "_requant_quantized_bilinear_resize"));

REQUANT_REGISTER_OP(_requant_resize)
    .describe("Resizes any axes by scales or to sizes, as ONNX's Resize does.")
    .params<ResizeParam>()
    .inputs({"data", "scales"},
            [](const Node& node) {
              const auto& param = node.param<ResizeParam>();
              Names names{"data", param.by_sizes ? "sizes" : "scales"};
              if (param.crops()) names.emplace_back("roi");
              return names;
            })
    .family(Resizes({GeneralInterpolation, GeneralAxes, ReadsAnyLayout},
                    "_requant_quantized_resize"));

}  // namespace requant

#include "data/pictures/preprocess.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/inference/inference.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

/// The border that YOLO's detectors are trained with.
constexpr uint8_t kLetterboxGrey = 114;

bool HasSize(const PictureOptions& options) {
  return options.resize_shorter || options.resize || options.crop || options.letterbox;
}

void CheckSide(const std::string& option, int64_t side) {
  if (side < 1 || side > Picture::kMaxSide) {
    Fail(ErrorKind::kInvalidOption, "{} has a side of {} pixels. Give one from 1 to {}", option,
         side, Picture::kMaxSide);
  }
}

void Check(const PictureOptions& options) {
  if (options.resize_shorter)
    CheckSide(OptionName("PictureOptions::resize_shorter"), *options.resize_shorter);
  for (const auto& [option, size] :
       {std::pair{OptionName("PictureOptions::resize"), options.resize},
        {OptionName("PictureOptions::crop"), options.crop},
        {OptionName("PictureOptions::letterbox"), options.letterbox}}) {
    if (!size) continue;
    CheckSide(option, size->height);
    CheckSide(option, size->width);
  }
  if (options.resize && options.resize_shorter) {
    Fail(ErrorKind::kInvalidOption,
         "a size is given with {}, and a shorter side with {}. Give one of them",
         OptionName("PictureOptions::resize"), OptionName("PictureOptions::resize_shorter"));
  }
  if (options.crop && options.letterbox) {
    Fail(ErrorKind::kInvalidOption,
         "{} and {} exclude each other. Give one of them (a preset may crop)",
         OptionName("PictureOptions::crop"), OptionName("PictureOptions::letterbox"));
  }
  for (const float mean : options.mean) {
    if (!std::isfinite(mean)) {
      Fail(ErrorKind::kInvalidOption, "{} holds {}. Give finite numbers",
           OptionName("PictureOptions::mean"), mean);
    }
  }
  for (const float deviation : options.std) {
    if (!std::isnormal(deviation) || deviation < 0) {
      Fail(ErrorKind::kInvalidOption,
           "{} holds {}, and values are divided by it. Give positive numbers",
           OptionName("PictureOptions::std"), deviation);
    }
  }
}

/// Copies between the centres of two pictures, one of which fits inside the other.
void CopyCentre(const Picture& from, const Picture& to) {
  const int height = std::min(from.height(), to.height());
  const int width = std::min(from.width(), to.width());
  const auto row_of = [&](const Picture& picture, int row) {
    return picture.at((picture.height() - height) / 2 + row, (picture.width() - width) / 2);
  };
  for (int row = 0; row < height; ++row) {
    std::copy_n(row_of(from, row), width * from.channels(), row_of(to, row));
  }
}

Picture Crop(const Picture& picture, PictureSize size) {
  if (size.height > picture.height() || size.width > picture.width()) {
    Fail(ErrorKind::kInvalidInput,
         "it is {} high and {} wide, too small to crop {} by {}. Enlarge it with {}",
         picture.height(), picture.width(), size.height, size.width,
         OptionName("PictureOptions::resize"));
  }
  Picture cropped(size.height, size.width, picture.channels());
  CopyCentre(picture, cropped);
  return cropped;
}

Picture Letterbox(const Picture& picture, PictureSize size) {
  const double scale = std::min(static_cast<double>(size.height) / picture.height(),
                                static_cast<double>(size.width) / picture.width());
  const auto scaled = [&](int side) { return std::max<int64_t>(std::llround(side * scale), 1); };
  Picture boxed(size.height, size.width, picture.channels());
  std::fill(boxed.at(0), boxed.at(size.height), kLetterboxGrey);
  CopyCentre(Resize(picture, scaled(picture.height()), scaled(picture.width())), boxed);
  return boxed;
}

float ForChannel(const std::vector<float>& values, int channel, float otherwise) {
  return values.empty() ? otherwise : values[values.size() == 1 ? 0 : channel];
}

}  // namespace

PictureOptions PictureOptions::Preset(const std::string& name) {
  if (name != "imagenet")
    Fail(ErrorKind::kInvalidOption, "there is no preset '{}'. The only one is 'imagenet'", name);
  PictureOptions options;
  options.resize_shorter = 256;
  options.crop = PictureSize{224, 224};
  options.mean = {123.675F, 116.28F, 103.53F};
  options.std = {58.395F, 57.12F, 57.375F};
  return options;
}

bool HasAny(const PictureOptions& options) {
  return HasSize(options) || !options.mean.empty() || !options.std.empty() || options.bgr;
}

Preprocessor::Preprocessor(const Model& model, PictureOptions options)
    : options_(std::move(options)), model_(model) {
  Check(options_);
  const std::vector<TensorInfo> inputs = model.inputs();
  if (inputs.size() != 1) {
    std::vector<std::string> names(inputs.size());
    std::transform(inputs.begin(), inputs.end(), names.begin(),
                   [](const TensorInfo& input) { return input.name; });
    Fail(ErrorKind::kInvalidInput,
         "pictures fill one input, but the model has {} ({}). Give an .npz with an array for each",
         inputs.size(), QuoteList(names));
  }
  input_name_ = inputs[0].name;
  if (inputs[0].shape) FollowDeclaredShape(*inputs[0].shape);
}

void Preprocessor::FollowDeclaredShape(const Shape& shape) {
  if (shape.rank() != 4 || (shape[1] != 1 && shape[1] != 3 && shape[1] != Shape::kOpen)) {
    Fail(ErrorKind::kInvalidInput,
         "pictures come as [batch, 1 or 3 channels, height, width], but the input '{}' is {}. "
         "Correct that with {}, or give the data as an .npy",
         input_name_, shape, OptionName("LoadOptions::shapes"));
  }
  if (shape[1] != Shape::kOpen) SetChannels(static_cast<int>(shape[1]));
  if (!HasSize(options_) && shape[2] != Shape::kOpen && shape[3] != Shape::kOpen) {
    for (const int axis : {2, 3}) CheckSide("the input's shape", shape[axis]);
    options_.resize = PictureSize{static_cast<int>(shape[2]), static_cast<int>(shape[3])};
  }
}

void Preprocessor::SetChannels(int channels) {
  for (const auto& [option, count] :
       {std::pair{OptionName("PictureOptions::mean"), options_.mean.size()},
        {OptionName("PictureOptions::std"), options_.std.size()}}) {
    if (count > 1 && count != static_cast<size_t>(channels)) {
      Fail(ErrorKind::kInvalidOption,
           "{} has {} values, but the model reads {} pictures. Give one value{}", option, count,
           channels == 1 ? "grey" : "colour", channels == 1 ? "" : " or three");
    }
  }
  channels_ = channels;
  model_.reset();
}

int Preprocessor::ProbeChannels(const Picture& sized) const {
  std::string causes;
  for (const int channels : {3, 1}) {
    const Shape shape = {1, channels, sized.height(), sized.width()};
    try {
      InferShapes(model_->graph(), {{input_name_, shape}});
      return channels;
    } catch (const Error& error) {
      causes += Format("\n  as {}: {}", shape, error.what());
    }
  }
  Fail(ErrorKind::kInvalidInput,
       "at {} by {} it fits the model neither in colour nor in grey. Set the size with {}, {} or "
       "{}{}",
       sized.height(), sized.width(), OptionName("PictureOptions::resize"),
       OptionName("PictureOptions::crop"), OptionName("PictureOptions::Preset()"), causes);
}

Picture Preprocessor::Sized(Picture picture) const {
  if (options_.resize_shorter) {
    const int64_t wanted = *options_.resize_shorter;
    const int shorter = std::min(picture.height(), picture.width());
    picture =
        Resize(picture, picture.height() * wanted / shorter, picture.width() * wanted / shorter);
  }
  if (options_.resize) picture = Resize(picture, options_.resize->height, options_.resize->width);
  if (options_.crop) picture = Crop(picture, *options_.crop);
  if (options_.letterbox) picture = Letterbox(picture, *options_.letterbox);
  return picture;
}

Tensor Preprocessor::Normalized(const Picture& picture) const {
  Tensor sample(DType::kFloat32, {1, channels_, picture.height(), picture.width()});
  const int64_t pixels = int64_t{picture.height()} * picture.width();
  const int stride = picture.channels();
  for (int channel = 0; channel < channels_; ++channel) {
    const int colour = options_.bgr ? 2 - channel : channel;
    const uint8_t* from = picture.at(0) + (stride == 1 ? 0 : colour);
    float* to = sample.data<float>() + channel * pixels;
    const float mean = ForChannel(options_.mean, channel, 0);
    const float deviation = ForChannel(options_.std, channel, 1);
    for (int64_t i = 0; i < pixels; ++i) {
      to[i] = (static_cast<float>(from[i * stride]) - mean) / deviation;
    }
  }
  return sample;
}

Tensor Preprocessor::Apply(const Picture& picture) {
  if (channels_ == 0) SetChannels(ProbeChannels(Sized(picture)));
  return Normalized(Sized(channels_ == 1 ? ToGrey(picture) : picture));
}

}  // namespace requant

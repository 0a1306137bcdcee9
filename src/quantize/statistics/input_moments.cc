#include "quantize/statistics/input_moments.h"

#include <cstring>
#include <numeric>

#include "kernel/onednn/float_conv.h"
#include "operator/nn/layer.h"

namespace requant {
namespace {

using Block = InputMoments::Block;

constexpr int64_t kMostWidth = 256;
constexpr int64_t kWindowsPerImage = 128;

std::vector<Block> EmptyBlocks(int64_t groups, int64_t cols) {
  const int64_t even_width = RoundUp<int64_t>(CeilDiv(cols, CeilDiv(cols, kMostWidth)), 2);
  std::vector<Block> blocks;
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t first = 0; first < cols; first += even_width) {
      const int64_t width = std::min(even_width, cols - first);
      blocks.push_back(
          {group, first, width, std::vector<double>(width), std::vector<float>(width * width)});
    }
  }
  return blocks;
}

void RequireAlike(const std::vector<Block>& one, const std::vector<Block>& other) {
  const auto is_alike = [](const Block& a, const Block& b) {
    return a.group == b.group && a.first == b.first && a.width == b.width;
  };
  if (!std::equal(one.begin(), one.end(), other.begin(), other.end(), is_alike)) {
    Fail("the statistics are of another layer. Gather them again");
  }
}

/// A number from 0 to 1 that some of the values decide.
double HashOf(const float* values, int64_t count) {
  constexpr int64_t kMostValues = 512;
  constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;
  const int64_t step = (count / kMostValues) | 1;
  uint64_t hash = 0;
  for (int64_t i = 0; i < count; i += step) {
    uint32_t bits = 0;
    std::memcpy(&bits, values + i, sizeof(bits));
    hash = (hash ^ (hash >> 32) ^ bits) * kMixer;
  }
  return std::ldexp(static_cast<double>(hash >> 32), -32);
}

/// The output pixels whose windows count. Each image's own values choose them, so that its place in
/// the data does not matter.
std::vector<int64_t> ChooseWindows(const kernel::Window& window, const Tensor& data) {
  constexpr double kGoldenRatio = 0.6180339887498949;
  const int64_t images = std::gcd(data.shape()[0], window.out_pixels());
  const int64_t windows = window.out_pixels() / images;
  const int64_t values = data.size() / images;
  const int64_t count = std::min(windows, kWindowsPerImage);
  std::vector<int64_t> chosen;
  for (int64_t image = 0; image < images; ++image) {
    double place = HashOf(data.data<float>() + image * values, values);
    // One from each of equal parts, at a place that never settles on a row or a border.
    for (int64_t part = 0; part < count; ++part, place = std::fmod(place + kGoldenRatio, 1)) {
      const int64_t first = part * windows / count;
      const int64_t length = (part + 1) * windows / count - first;
      chosen.push_back(image * windows + first +
                       static_cast<int64_t>(place * static_cast<double>(length)));
    }
  }
  return chosen;
}

/// For each chosen window and each of its taps, the input pixel, or -1 in the padding.
std::vector<int64_t> InputPixels(const kernel::Window& window, const std::vector<int64_t>& chosen) {
  std::vector<int64_t> pixels;
  for (const int64_t place : chosen) {
    const kernel::Pixel pixel = window.PixelAt(place);
    for (int64_t line = 0; line < window.z.kernel * window.y.kernel; ++line) {
      const int64_t start = window.InputLine(pixel, line / window.y.kernel, line % window.y.kernel);
      for (int64_t tap = 0; tap < window.x.kernel; ++tap) {
        const int64_t x = window.x.InputAt(pixel.x, tap);
        pixels.push_back(start >= 0 && window.x.Holds(x) ? start + x : -1);
      }
    }
  }
  return pixels;
}

}  // namespace

std::vector<InputMoments::Column> InputMoments::Columns() const {
  std::vector<Column> columns;
  const auto count = static_cast<double>(count_);
  for (const Block& block : blocks_) {
    for (int64_t i = 0; i < block.width; ++i) {
      const double mean = block.sums[i] / count;
      columns.push_back(
          {mean, std::max(block.products[i * block.width + i] / count - mean * mean, 0.0)});
    }
  }
  return columns;
}

void InputMoments::RequireFit(int64_t groups, int64_t cols) const {
  if (count_ > 0) RequireAlike(blocks_, EmptyBlocks(groups, cols));
}

void InputMoments::Merge(const InputMoments& other) {
  if (other.blocks_.empty()) return;
  if (blocks_.empty()) return void(*this = other);
  RequireAlike(blocks_, other.blocks_);
  const auto add = [](auto& to, const auto& from) {
    std::transform(to.begin(), to.end(), from.begin(), to.begin(), std::plus<>());
  };
  for (size_t index = 0; index < blocks_.size(); ++index) {
    add(blocks_[index].sums, other.blocks_[index].sums);
    add(blocks_[index].products, other.blocks_[index].products);
  }
  count_ += other.count_;
}

void InputMoments::Add(const Node& layer, const Tensor& data) {
  const WeightInfo info = WeightInfoOf(layer);
  if (data.size() == 0) return;
  kernel::Window window = LayerOf(layer).window(layer, data.shape());
  if (info.transposed) {
    for (kernel::WindowAxis* axis : window.axes()) *axis = {axis->in, axis->in};
  }
  const int64_t channels = data.size() / window.in_pixels();
  const int64_t inputs = channels / info.groups;
  if (blocks_.empty()) blocks_ = EmptyBlocks(info.groups, window.taps() * inputs);

  const std::vector<int64_t> chosen = ChooseWindows(window, data);
  const std::vector<int64_t> pixels = InputPixels(window, chosen);
  const auto count = static_cast<int64_t>(chosen.size());
  count_ += count;
  const float* values = data.data<float>();
  ParallelFor(static_cast<int64_t>(blocks_.size()), 1, [&](int64_t begin, int64_t end, int) {
    std::vector<float> rows;
    for (int64_t index = begin; index < end; ++index) {
      Block& block = blocks_[index];
      rows.assign(count * block.width, 0);
      for (int64_t sample = 0; sample < count; ++sample) {
        float* row = &rows[sample * block.width];
        for (int64_t col = 0, length = 0; col < block.width; col += length) {
          const int64_t channel = (block.first + col) % inputs;
          const int64_t pixel = pixels[sample * window.taps() + (block.first + col) / inputs];
          length = std::min(inputs - channel, block.width - col);
          if (pixel >= 0)
            std::copy_n(values + pixel * channels + block.group * inputs + channel, length,
                        row + col);
        }
        std::transform(block.sums.begin(), block.sums.end(), row, block.sums.begin(),
                       std::plus<>());
      }
      kernel::MultiplyFloats(block.width, block.width, count, {rows.data(), true},
                             {rows.data(), false}, block.products.data(), /*adds_to_c=*/true);
    }
  });
}

}  // namespace requant

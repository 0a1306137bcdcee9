#include "arguments/flag_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string_view>

namespace requant::cli {
namespace {

[[noreturn]] void Reject(const std::string& flag, const std::string& accepted,
                         const std::string& word) {
  throw UsageError(fmt::format("{} takes {}, not '{}'", flag, accepted, word));
}

/// Empty unless all of `text` is numbers with one of `separators` between each two.
template <class Number>
std::vector<Number> SplitNumbers(std::string_view text, std::string_view separators) {
  std::vector<Number> numbers;
  const char* next = text.data();
  const char* const end = next + text.size();
  while (true) {
    const auto [stop, failure] = std::from_chars(next, end, numbers.emplace_back());
    if (failure != std::errc() || !std::isfinite(numbers.back())) return {};
    if (stop == end) return numbers;
    if (separators.find(*stop) == std::string_view::npos) return {};
    next = stop + 1;
  }
}

/// Empty unless `text` is positive numbers, as in "3,224" or "3x224".
std::vector<int> SplitExtents(std::string_view text) {
  std::vector<int> extents = SplitNumbers<int>(text, ",x");
  if (std::any_of(extents.begin(), extents.end(), [](int extent) { return extent < 1; })) return {};
  return extents;
}

std::vector<int> ParseSides(const std::string& flag, const std::string& word) {
  std::vector<int> sides = SplitExtents(word);
  if (sides.empty() || sides.size() > 2) Reject(flag, "a size in pixels, as N or H,W", word);
  return sides;
}

PictureSize ToSize(const std::vector<int>& sides) { return {sides.front(), sides.back()}; }

std::vector<float> ParseChannelValues(const std::string& flag,
                                      const std::vector<std::string>& words) {
  std::vector<float> values;
  for (const std::string& word : words) {
    const std::vector<float> numbers = SplitNumbers<float>(word, ",");
    if (numbers.empty()) Reject(flag, "one number, or one a channel as in 58.4,57.1,57.4", word);
    values.insert(values.end(), numbers.begin(), numbers.end());
  }
  return values;
}

}  // namespace

int ParseCount(const std::string& flag, const std::string& word, int least) {
  const std::vector<int> numbers = SplitNumbers<int>(word, "");
  if (numbers.empty() || numbers[0] < least) {
    Reject(flag, fmt::format("a whole number of at least {}", least), word);
  }
  return numbers[0];
}

ShapesByName ParseShapes(const std::vector<std::string>& words) {
  ShapesByName shapes;
  for (const std::string& word : words) {
    const size_t equals = word.rfind('=');
    const bool named = equals != std::string::npos;
    const std::string name = named ? word.substr(0, equals) : "";
    const auto extents = SplitNumbers<int>(named ? word.substr(equals + 1) : word, ",x");
    const auto is_valid = [](int extent) { return extent >= 0 || extent == Shape::kOpen; };
    if (extents.empty() || !std::all_of(extents.begin(), extents.end(), is_valid)) {
      Reject("--shape", "extents of 0 or more, or -1 for an open one, as in data=1,3,224,224",
             word);
    }
    if (name.empty() && words.size() > 1) Reject("--shape", "a NAME= for each of several", word);
    if (!shapes.emplace(name, Shape(extents.begin(), extents.end())).second) {
      throw UsageError(fmt::format("--shape names '{}' twice", name));
    }
  }
  return shapes;
}

int LargestBatch(const ShapesByName& shapes) {
  int batch = 1;
  for (const auto& [name, shape] : shapes) batch = std::max(batch, static_cast<int>(shape[0]));
  return batch;
}

PictureOptions ParsePictureFlags(const PictureFlags& flags) {
  if (flags.crop && flags.letterbox) throw UsageError("give --crop or --letterbox, not both");
  PictureOptions options = flags.preset ? PictureOptions::Preset(*flags.preset) : PictureOptions{};
  if (flags.resize || flags.letterbox) {
    // Either flag says how to scale, so the preset's way goes.
    options.resize_shorter.reset();
    options.resize.reset();
  }
  if (flags.resize) {
    const std::vector<int> sides = ParseSides("--resize", *flags.resize);
    if (sides.size() == 1) {
      options.resize_shorter = sides[0];
    } else {
      options.resize = ToSize(sides);
    }
  }
  if (flags.crop) {
    options.crop = ToSize(ParseSides("--crop", *flags.crop));
    options.letterbox.reset();
  }
  if (flags.letterbox) {
    options.letterbox = ToSize(ParseSides("--letterbox", *flags.letterbox));
    options.crop.reset();
  }
  if (!flags.mean.empty()) options.mean = ParseChannelValues("--mean", flags.mean);
  if (!flags.std.empty()) options.std = ParseChannelValues("--std", flags.std);
  if (flags.bgr) options.bgr = true;
  return options;
}

}  // namespace requant::cli

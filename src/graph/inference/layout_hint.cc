#include "graph/inference/layout_hint.h"

#include <algorithm>
#include <array>

#include "graph/inference/inference.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

using ShapesByName = std::map<std::string, Shape>;
using MaybeShape = std::optional<Shape>;

bool MayBeColours(int64_t extent) { return extent >= 1 && extent <= 4; }

MaybeShape ChannelsFirst(const Shape& s) {
  if (s.rank() != 4 || !MayBeColours(s[3])) return std::nullopt;
  return Shape{s[0], s[3], s[1], s[2]};
}

MaybeShape ChannelsLast(const Shape& s) {
  if (s.rank() != 4 || !MayBeColours(s[1])) return std::nullopt;
  return Shape{s[0], s[2], s[3], s[1]};
}

MaybeShape WithBatchAxis(const Shape& s) {
  if (s.rank() == 0 || s.rank() == Shape::kMaxRank) return std::nullopt;
  Shape longer{1};
  for (const int64_t extent : s) longer.push_back(extent);
  return longer;
}

MaybeShape WithChannel(const Shape& s) {
  if (s.rank() != 3) return std::nullopt;
  return Shape{s[0], 1, s[1], s[2]};
}

MaybeShape WithBatchAndChannelsFirst(const Shape& s) {
  if (s.rank() == 2) return Shape{1, 1, s[0], s[1]};
  return s.rank() == 3 ? ChannelsFirst({1, s[0], s[1], s[2]}) : std::nullopt;
}

MaybeShape WithoutSecondBatch(const Shape& s) {
  if (s.rank() < 3 || s[0] != 1) return std::nullopt;
  return Shape(s.begin() + 1, s.end());
}

/// One picture that is read as samples comes as a plane, or as a row of a picture that may be
/// square.
MaybeShape WholePicture(const Shape& s) {
  if (s.rank() != 3) return std::nullopt;
  return MayBeColours(s[2]) ? Shape{1, s[2], s[1], s[1]} : Shape{1, 3, s[1], s[2]};
}

struct Rearrangement {
  MaybeShape (*apply)(const Shape&);
  const char* advice;
};

constexpr const char* kToChannelsFirst =
    "The data seems to be channels-last (NHWC): use x.transpose(0, 3, 1, 2)";
constexpr const char* kToChannelsLast =
    "The data seems to be channels-first (NCHW): use x.transpose(0, 2, 3, 1)";

constexpr std::array<Rearrangement, 7> kRearrangements{{
    {ChannelsFirst, kToChannelsFirst},
    {ChannelsLast, kToChannelsLast},
    {WithChannel,
     "The data seems to lack an axis: x[:, None] adds one for channels, and x[None] one for the "
     "batch"},
    {WithBatchAxis, "The data seems to lack a batch axis: use x[None]"},
    {WithBatchAndChannelsFirst,
     "The data seems to be one picture, without axes for the batch and "
     "then the channels ahead of its rows"},
    {WithoutSecondBatch,
     "The data seems to have an axis too many: join batches with "
     "concatenate, not with stack"},
    {WholePicture,
     "The data seems to be one picture, whose first axis was taken to count "
     "samples: it needs a batch axis, and then the channels"},
}};

bool Fits(const Graph& graph, const ShapesByName& shapes) {
  try {
    InferShapes(graph, shapes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool SameSamples(const MaybeShape& a, const Shape& b) {
  return a && a->rank() == b.rank() && std::equal(b.begin() + 1, b.end(), a->begin() + 1);
}

}  // namespace

std::string LayoutHint(const Graph& graph, const ShapesByName& given) {
  // Each trial walks the graph.
  constexpr size_t kMostInputsTriedAlone = 4;
  const auto is_open = [](const auto& input) { return input.second.has_open_extent(); };
  if (std::any_of(given.begin(), given.end(), is_open) || Fits(graph, given)) return "";
  std::vector<ShapesByName> suspects;
  if (given.size() > 1 && given.size() <= kMostInputsTriedAlone) {
    for (const auto& input : given) suspects.push_back({input});
  }
  suspects.push_back(given);
  for (const ShapesByName& inputs : suspects) {
    for (const auto& [apply, advice] : kRearrangements) {
      ShapesByName shapes = given;
      std::string changes;
      for (const auto& [name, shape] : inputs) {
        const MaybeShape changed = apply(shape);
        if (!changed) continue;
        shapes[name] = *changed;
        changes += Format("{}{} {}", changes.empty() ? "" : ", ", name, *changed);
      }
      if (!changes.empty() && Fits(graph, shapes))
        return Format(". The model would take {}. {}", changes, advice);
    }
  }
  return "";
}

std::string ShapeExample(const std::string& name, std::optional<DType> dtype,
                         const std::optional<Shape>& shape) {
  constexpr int64_t kLength = 128;
  constexpr int64_t kSide = 224;
  const bool holds_ids = dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kBool;
  const Shape given = shape.value_or(Shape::Filled(holds_ids ? 2 : 4, Shape::kOpen));
  const bool is_picture = given.rank() == 4 && !holds_ids;
  const bool has_channels_last = is_picture && (given[3] == 1 || given[3] == 3);
  std::string extents;
  for (int axis = 0; axis < given.rank(); ++axis) {
    const int64_t usual = !is_picture ? kLength : axis == 1 && !has_channels_last ? 3 : kSide;
    const bool stays = axis == 0 || given[axis] != Shape::kOpen;
    extents += Format("{}{}", axis > 0 ? "," : "", stays ? given[axis] : usual);
  }
  return Format(OptionName("LoadOptions::shapes[\"{}\"] = {{{}}}"), name, extents);
}

std::optional<std::string> SwappedChannels(const Shape& declared, const Shape& given) {
  if (declared.rank() != 4 || SameSamples(given, declared)) return std::nullopt;
  // With one channel, both orders are the same in memory.
  const bool is_last = SameSamples(ChannelsFirst(given), declared) && declared[1] > 1;
  const bool is_first = SameSamples(ChannelsLast(given), declared) && declared[3] > 1;
  if (!is_last && !is_first) return std::nullopt;
  return Format("is {}, but the model declares {}. {}", given, declared,
                is_last ? kToChannelsFirst : kToChannelsLast);
}

}  // namespace requant

// What requant itself stores: ranges, statistics and a model's bytes. And the texts in attributes.

#include <algorithm>
#include <cstring>

#include "format/file/input_file.h"
#include "fuzz/json_mutator.h"
#include "fuzz/target.h"
#include "kernel/elementwise/function.h"
#include "requant/plugin/parameter.h"
#include "requant/quantize.h"
#include "requant/shards.h"
#include "support/file_bytes.h"

namespace requant::fuzz {
namespace {

using Json = nlohmann::json;
using Texts = std::vector<std::string>;

std::unique_ptr<DataSource> SmallData() {
  const Tensor data({1, 1, 3, 3}, std::vector<float>{1, -2, 3, 0, 5, 1, 2, 2, -1});
  return OpenData({Batch{{{"data", data}}, {}, ""}});
}

// ---- Ranges ----

void ReadRanges(const std::string& bytes) {
  QuantizeOptions options;
  options.ranges = LoadRanges(Store("ranges.json", bytes));
  Exercise(Quantize(SmallModel(), nullptr, options).model);
}

Texts RangeSeeds() {
  return {R"({"requant_ranges": 1, "ranges": {"data": [-2.5, 5], "conv_output": [-9, 9],)"
          R"( "relu_output": [0, 9], "dense_output": [0, 50]}})"};
}

std::optional<std::string> MutateRanges(const std::string& bytes, Dice& dice) {
  Json ranges = Json::parse(bytes, nullptr, false);
  if (ranges.is_discarded() || dice.OneIn(2)) return std::nullopt;
  MutateJson(ranges, dice);
  return ranges.dump();
}

// ---- Statistics ----

/// Most of a statistics file is empty bins, so an input is a list of changes to a sound one.
struct Change {
  uint16_t array;
  uint16_t place;  ///< Counts only the elements that are not 0, and those beside them.
  float value;
};

std::vector<NamedTensor> SoundStatistics() {
  const std::string path = Store("sound.npz", "");
  Calibration::Gather(SmallModel(), *SmallData()).Save(path);
  return LoadArrays(path);
}

std::vector<int64_t> BusyPlaces(const Tensor& array) {
  const std::vector<double> values = array.ToVector<double>();
  std::vector<int64_t> places;
  for (int64_t i = 0; i < array.size(); ++i) {
    if (i == 0 || values[i - 1] != 0 || values[i] != 0) places.push_back(i);
  }
  return places;
}

void ReadStatistics(const std::string& bytes) {
  static const std::vector<NamedTensor> sound = SoundStatistics();
  static const auto places = [] {
    std::vector<std::vector<int64_t>> all(sound.size());
    for (size_t i = 0; i < sound.size(); ++i) all[i] = BusyPlaces(sound[i].tensor);
    return all;
  }();
  std::vector<NamedTensor> arrays = sound;
  for (NamedTensor& array : arrays) array.tensor = array.tensor.Clone();
  for (size_t at = 0; at + sizeof(Change) <= bytes.size(); at += sizeof(Change)) {
    Change change{};
    std::memcpy(&change, &bytes[at], sizeof change);
    const size_t index = change.array % arrays.size();
    const Tensor& array = arrays[index].tensor;
    const Tensor value = Tensor({}, std::vector{change.value}).As(array.dtype());
    const int64_t place = places[index][change.place % places[index].size()];
    std::memcpy(static_cast<char*>(array.raw()) + place * value.bytes(), value.raw(),
                value.bytes());
  }
  test::NamedBytes members;
  for (const auto& [name, array] : arrays) {
    const std::map<DType, std::string> codes{{DType::kInt64, "<i8"},
                                             {DType::kFloat32, "<f4"},
                                             {DType::kFloat64, "<f8"},
                                             {DType::kUint8, "|u1"}};
    members.emplace_back(name + ".npy",
                         test::Npy(codes.at(array.dtype()), Format("({},)", array.size()),
                                   {static_cast<char*>(array.raw()), array.bytes()}));
  }
  const Calibration statistics = Calibration::Load(Store("x.npz", test::Zip(members)));
  QuantizeOptions options;
  options.statistics = bytes.size() % 2 == 0 ? statistics : statistics.MergedWith(statistics);
  Quantize(SmallModel(), nullptr, options);
}

std::optional<std::string> MutateStatistics(const std::string& bytes, Dice& dice) {
  const Change change{static_cast<uint16_t>(1 + dice.Below(4)),
                      static_cast<uint16_t>(dice.Below(UINT16_MAX)), dice.Real()};
  return test::Bytes<Change>({change}) + (dice.OneIn(2) ? bytes : std::string(dice.Below(2), ' '));
}

// ---- A model's bytes ----

/// An input lacks the magic, the version and the checksum, which would hide all else.
constexpr size_t kHeaderBytes = 16;

void ReadModelBytes(const std::string& bytes) {
  const std::string header =
      std::string("requant\0", 8) + test::U32(1) + test::U32(test::Crc32(bytes));
  Exercise(ModelFromBytes(header + bytes));
}

Texts ModelByteSeeds() {
  const Model int8 = Quantize(SmallModel(), SmallData().get()).model;
  return {ToBytes(SmallModel()).substr(kHeaderBytes), ToBytes(int8).substr(kHeaderBytes)};
}

std::optional<std::string> MutateModelBytes(const std::string& bytes, Dice& dice) {
  uint64_t length = 0;
  bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
  if (dice.OneIn(3) || bytes.size() < sizeof length || length > bytes.size() - sizeof length) {
    return std::nullopt;
  }
  Json graph = Json::from_msgpack(bytes.substr(sizeof length, length), true, false);
  if (graph.is_discarded()) return std::nullopt;
  MutateJson(graph, dice);
  const std::string packed = test::Bytes(Json::to_msgpack(graph));
  return test::U64(packed.size()) + packed + bytes.substr(sizeof length + length);
}

// ---- Attributes ----

/// What is read must be written so that it reads the same again.
template <class T>
void ReadField(const std::string& text) {
  T value{};
  if (!ParseField(text, value)) return;
  const std::string written = FieldText(value);
  if (!ParseField(written, value) || FieldText(value) != written) std::abort();
}

void ReadAttribute(const std::string& text) {
  ReadField<Shape>(text);
  ReadField<OptionalInts>(text);
  ReadField<std::vector<float>>(text);
  ReadField<std::optional<Shape>>(text);
  ReadField<std::optional<int>>(text);
  ReadField<std::optional<float>>(text);
  ReadField<std::optional<bool>>(text);
  for (const auto& [op, key] : {std::pair{"_plus_scalar", "scalar"},
                                {"LeakyReLU", "slope"},
                                {"expand_dims", "axis"},
                                {"Dropout", "cudnn_off"}}) {
    try {
      Node::Call(op, "node", {{key, text}});
    } catch (const Error&) {
      continue;
    }
  }
  std::array<float, 3> values{-1, 0, 2};
  kernel::Function::Parse(kernel::Function::Parse(text).ToString())
      .Apply(values.data(), values.size(), values.data());
}

Texts AttributeSeeds() {
  return {"(1, -2L, None)", "[1.5e-3, +inf]",
          "True",           "-7",
          "2.5e10",         "add #0 3;clip #1 0 6;div #2 6;mul #0 #3"};
}

const Registration kRanges({"ranges", ReadRanges, RangeSeeds, MutateRanges});
const Registration kStatistics({"statistics", ReadStatistics,
                                [] {
                                  return Texts{" ", "  "};
                                },
                                MutateStatistics});
const Registration kModelBytes({"model_bytes", ReadModelBytes, ModelByteSeeds, MutateModelBytes});
const Registration kAttributes({"attributes", ReadAttribute, AttributeSeeds});

}  // namespace
}  // namespace requant::fuzz

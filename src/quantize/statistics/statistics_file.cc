#include "quantize/statistics/statistics_file.h"

#include <tuple>

#include "core/dtype.h"
#include "format/file/input_file.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

constexpr const char* kVersionName = "requant_statistics";
constexpr int64_t kVersion = 3;
/// No calibration counts so far, and merging must not overflow.
constexpr int64_t kLargestInteger = int64_t{1} << 52;

template <class T>
struct Stream {
  const char* name;
  std::vector<T> values = {};
  size_t next = 0;
};

[[noreturn]] void FailAsDamaged() { Fail("it is damaged. Gather the statistics again"); }

/// Moves values to the streams, or with kReads from them.
template <bool kReads>
class Archive {
 public:
  std::tuple<Stream<int64_t>, Stream<float>, Stream<double>, Stream<uint8_t>> streams{
      {"integers"}, {"floats"}, {"doubles"}, {"text"}};
  int64_t version = kVersion;

  template <class... Fields>
  void operator()(Fields&... fields) {
    (Visit(fields), ...);
  }

 private:
  template <class T>
  void Visit(T& field) {
    if constexpr (std::is_arithmetic_v<T>) {
      using Stored =
          std::conditional_t<std::is_floating_point_v<T>, T,
                             std::conditional_t<std::is_same_v<T, char>, uint8_t, int64_t>>;
      auto& stream = std::get<Stream<Stored>>(streams);
      if (!kReads) return stream.values.push_back(static_cast<Stored>(field));
      if (stream.next == stream.values.size()) FailAsDamaged();
      field = static_cast<T>(stream.values[stream.next++]);
    } else {
      field.ForEachField(*this);
      if (kReads && !field.IsSound()) FailAsDamaged();
    }
  }

  /// It grows as it is read, so that a wrong length runs out of data before it runs out of memory.
  template <class List>
  void VisitList(List& list) {
    auto length = static_cast<int64_t>(list.size());
    Visit(length);
    for (int64_t index = 0; index < length; ++index) {
      if (kReads) list.push_back({});
      Visit(list[index]);
    }
  }
  template <class T>
  void Visit(std::vector<T>& list) {
    VisitList(list);
  }
  void Visit(std::string& text) { VisitList(text); }

  template <class T>
  void Visit(std::map<std::string, T>& map) {
    std::vector<std::string> names;
    names.reserve(map.size());
    for (const auto& entry : map) names.push_back(entry.first);
    Visit(names);
    for (const std::string& name : names) Visit(map[name]);
  }

  void Visit(std::set<std::string>& set) {
    std::vector<std::string> names(set.begin(), set.end());
    Visit(names);
    set = {names.begin(), names.end()};
  }

  void Visit(TensorInfo& input) {
    auto type = static_cast<int64_t>(input.dtype.value_or(DType::kFloat32));
    bool has_shape = input.shape.has_value();
    const Shape shape = input.shape.value_or(Shape());
    std::vector<int64_t> extents(shape.begin(), shape.end());
    (*this)(input.name, type, has_shape, extents);
    input.dtype = DTypeFromFlag(type);
    if (has_shape) input.shape = Shape(extents);
  }
};

Statistics Read(const std::vector<NamedTensor>& arrays) {
  const auto find = [&](const char* name) -> const Tensor& {
    for (const NamedTensor& array : arrays) {
      if (array.name == name) return array.tensor;
    }
    Fail("it holds no statistics: the array '{}' is missing. {} writes them", name,
         OptionName("Calibration::Save()"));
  };
  const std::vector<int64_t> version = find(kVersionName).ToVector<int64_t>();
  if (version.size() != 1 || version[0] < 1 || version[0] > kVersion) {
    Fail(ErrorKind::kUnsupported,
         "it has format version {}, but this requant reads up to version {}. Upgrade requant",
         version.empty() ? 0 : version[0], kVersion);
  }
  Archive<true> archive;
  archive.version = version[0];
  const auto fill = [&](auto& stream) {
    stream.values =
        find(stream.name).template ToVector<typename decltype(stream.values)::value_type>();
  };
  std::apply([&](auto&... streams) { (fill(streams), ...); }, archive.streams);
  for (const int64_t value : std::get<Stream<int64_t>>(archive.streams).values) {
    if (value < -kLargestInteger || value > kLargestInteger) FailAsDamaged();
  }
  Statistics statistics;
  archive(statistics);
  return statistics;
}

}  // namespace

void SaveStatistics(const Statistics& statistics, const std::string& path) {
  Archive<false> archive;
  Statistics copy = statistics;
  archive(copy);
  std::vector<NamedTensor> arrays{{kVersionName, Tensor({1}, std::vector{kVersion})}};
  const auto append = [&](const auto& stream) {
    arrays.push_back(
        {stream.name, Tensor({static_cast<int64_t>(stream.values.size())}, stream.values)});
  };
  std::apply([&](const auto&... streams) { (append(streams), ...); }, archive.streams);
  SaveArrays(arrays, path);
}

Statistics LoadStatistics(const std::string& path) {
  const std::vector<NamedTensor> arrays = LoadArrays(path);
  return ReadingFile(path, [&] { return Read(arrays); });
}

}  // namespace requant

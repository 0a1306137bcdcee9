#include <algorithm>
#include <set>

#include "core/dtype.h"
#include "format/file/input_file.h"
#include "format/file/text.h"
#include "format/numpy/npy.h"
#include "format/numpy/npz.h"
#include "format/params/params.h"
#include "format/params/sparse.h"

namespace requant::mxnet {
namespace {

constexpr uint64_t kMaxArrays = 1000000;

class MemorySource final : public ByteSource {
 public:
  MemorySource(const std::string& name, std::string_view bytes)
      : ByteSource(name, bytes.size()), bytes_(bytes) {}

 private:
  void ReadBytes(void* to, uint64_t bytes) override {
    bytes_.copy(static_cast<char*>(to), bytes, position());
  }
  void MoveTo(uint64_t /*position*/) override {}

  std::string_view bytes_;
};

[[noreturn]] void Damaged(const ByteSource& file, const std::string& cause) {
  file.Refuse("it is damaged before byte {}: {}. Copy it again", file.position(), cause);
}

template <class Extent>
Shape ReadExtents(ByteSource& file, int64_t rank) {
  if (rank < 0 || rank > Shape::kMaxRank) {
    Damaged(file, Format("an array has {} axes, and the limit is {}", rank, Shape::kMaxRank));
  }
  Shape shape;
  while (shape.rank() < rank) shape.push_back(file.Read<Extent>());
  return shape;
}

Shape ReadShape(ByteSource& file) { return ReadExtents<int64_t>(file, file.Read<int32_t>()); }

DType ReadType(ByteSource& file) {
  const auto flag = file.Read<int32_t>();
  const auto dtype = DTypeFromFlag(flag);
  if (!dtype) Damaged(file, Format("{} is not the number of a type", flag));
  return *dtype;
}

/// The device that an array was saved from does not matter.
DType ReadDeviceAndType(ByteSource& file) {
  file.Read<uint64_t>();
  return ReadType(file);
}

Tensor ReadSparse(ByteSource& file, Storage storage) {
  Shape stored_shape = ReadShape(file);
  const Shape shape = ReadShape(file);
  if (shape.rank() == 0) return {};
  const DType dtype = ReadDeviceAndType(file);
  std::vector<Tensor> indices(storage == Storage::kCsr ? 2 : 1);
  for (Tensor& index : indices) {
    const DType index_type = ReadType(file);
    index = Tensor::View(nullptr, index_type, ReadShape(file));
  }
  // MXNet writes this extent before a pending computation has set it, and ignores it on loading.
  if (stored_shape.rank() > 0 && indices.back().shape().rank() > 0) {
    stored_shape[0] = indices.back().shape()[0];
  }
  const Tensor values = file.ReadTensor(dtype, stored_shape);
  for (Tensor& index : indices) index = file.ReadTensor(index.dtype(), index.shape());
  return InFile(file.name(), [&] {
    return storage == Storage::kCsr ? DenseFromCsr(shape, values, indices[0], indices[1])
                                    : DenseFromRows(shape, values, indices[0]);
  });
}

/// An array that was never given a shape comes back without data.
Tensor ReadRecord(ByteSource& file) {
  const auto version = file.Read<uint32_t>();
  if (version == kRecordV2 || version == kRecordV3) {
    const auto storage = file.Read<Storage>();
    if (storage == Storage::kRowSparse || storage == Storage::kCsr) {
      return ReadSparse(file, storage);
    }
    // An array without a shape has storage type -1.
    if (storage > Storage::kCsr) Damaged(file, "an array has an unknown storage type");
  }
  Shape shape;
  if (version == kRecordV3) {
    const auto rank = file.Read<int32_t>();
    if (rank == -1) return {};
    shape = ReadExtents<int64_t>(file, rank);
    if (shape.has_open_extent()) return {};
  } else {
    const bool is_legacy = version != kRecordV1 && version != kRecordV2;
    shape = is_legacy ? ReadExtents<uint32_t>(file, version) : ReadShape(file);
    if (shape.rank() == 0) return {};
  }
  return file.ReadTensor(ReadDeviceAndType(file), shape);
}

std::vector<NamedTensor> ReadRecords(ByteSource& file) {
  if (file.Read<uint64_t>() != kParamsMagic) {
    file.Refuse("this is not an MXNet parameter file. Name the right one with {}",
                OptionName("LoadOptions::params"));
  }
  file.Read<uint64_t>();  // Reserved.
  const auto count = file.Read<uint64_t>();
  file.Require(count, sizeof(uint32_t));
  if (count > kMaxArrays) file.Refuse("it has {} arrays, and the limit is {}", count, kMaxArrays);
  std::vector<NamedTensor> arrays;
  while (arrays.size() < count) arrays.push_back({"", ReadRecord(file)});

  const auto names = file.Read<uint64_t>();
  if (names != 0 && names != count) Damaged(file, Format("{} arrays have {} names", count, names));
  for (uint64_t i = 0; i < names; ++i) arrays[i].name = file.ReadString(file.Read<uint64_t>());
  const auto is_absent = [](const NamedTensor& array) { return !array.tensor.has_data(); };
  arrays.erase(std::remove_if(arrays.begin(), arrays.end(), is_absent), arrays.end());
  return arrays;
}

/// A sparse array is a folder of members there, as in SciPy.
std::vector<NamedTensor> ReadMembers(const std::string& path) {
  const NpzFile npz(path);
  const std::set<std::string> names(npz.names().begin(), npz.names().end());
  const auto read = [&](const std::string& name) { return npz.Open(name).ReadAll(); };
  std::vector<NamedTensor> arrays;
  for (const std::string& name : npz.names()) {
    const std::string folder = name.substr(0, name.rfind('/') + 1);
    if (names.count(folder + "format") == 0 || names.count(folder + "indices") == 0) {
      arrays.push_back({name, read(name)});
    } else if (name == folder + "format") {
      const Tensor extents = read(folder + "shape");
      const Tensor values = read(folder + "data");
      const Tensor indices = read(folder + "indices");
      const Tensor starts =
          names.count(folder + "indptr") != 0 ? read(folder + "indptr") : Tensor();
      const Tensor dense = InFile(path, [&] {
        const Shape shape(extents.ToVector<int64_t>());
        return starts.has_data() ? DenseFromCsr(shape, values, starts, indices)
                                 : DenseFromRows(shape, values, indices);
      });
      arrays.push_back({WithoutEnd(folder, "/"), dense});
    }
  }
  return arrays;
}

}  // namespace

std::vector<NamedTensor> ReadParams(const std::string& path) {
  if (IsZipFile(path)) return ReadMembers(path);
  InputFile file(path);
  if (StartsWith(ReadStart(path, 32), "version https://git-lfs")) {
    file.Refuse("this is only a Git LFS pointer. Fetch the file with `git lfs pull`");
  }
  return ReadRecords(file);
}

std::vector<NamedTensor> ParseParams(std::string_view bytes, const std::string& name) {
  MemorySource source(name, bytes);
  return ReadRecords(source);
}

}  // namespace requant::mxnet

#include <zlib.h>

#include <algorithm>

#include "format/file/input_file.h"
#include "format/params/params.h"

namespace requant::mxnet {
namespace {

constexpr int32_t kCpuDevice = 1;

uint32_t ExtendCrc32(uint32_t crc, std::string_view bytes) {
  if (bytes.empty()) return crc;
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

class ChecksummedWriter {
 public:
  explicit ChecksummedWriter(OutputFile& file) : file_(file) {}

  void WriteBytes(const void* data, size_t size) {
    const std::string_view bytes(static_cast<const char*>(data), size);
    file_.Write(bytes);
    crc_ = ExtendCrc32(crc_, bytes);
  }
  template <class T>
  void Write(T value) {
    WriteBytes(&value, sizeof value);
  }
  uint32_t crc() const { return crc_; }

 private:
  OutputFile& file_;
  uint32_t crc_ = 0;
};

void WriteRecord(const Tensor& tensor, ChecksummedWriter& out) {
  // V2 has no way to hold a scalar.
  out.Write(tensor.shape().rank() == 0 ? kRecordV3 : kRecordV2);
  out.Write(Storage::kDense);
  out.Write<int32_t>(tensor.shape().rank());
  for (const int64_t extent : tensor.shape()) out.Write(extent);
  out.Write(kCpuDevice);
  out.Write<int32_t>(0);  // The device's number.
  out.Write(static_cast<int32_t>(tensor.dtype()));
  out.WriteBytes(tensor.raw(), tensor.bytes());
}

}  // namespace

uint32_t WriteParams(const std::vector<NamedTensor>& arrays, OutputFile& file) {
  ChecksummedWriter out(file);
  out.Write(kParamsMagic);
  out.Write<uint64_t>(0);  // Reserved.
  out.Write<uint64_t>(arrays.size());
  for (const NamedTensor& array : arrays) WriteRecord(array.tensor.As(Layout::kRowMajor), out);
  out.Write<uint64_t>(arrays.size());
  for (const NamedTensor& array : arrays) {
    out.Write<uint64_t>(array.name.size());
    out.WriteBytes(array.name.data(), array.name.size());
  }
  return out.crc();
}

uint32_t Crc32(std::string_view bytes) { return ExtendCrc32(0, bytes); }

uint32_t Crc32OfFile(const std::string& path) {
  constexpr uint64_t kChunkBytes = 1 << 16;
  InputFile file(path);
  uint32_t crc = 0;
  while (file.remaining() > 0) {
    crc = ExtendCrc32(crc, file.ReadString(std::min(kChunkBytes, file.remaining())));
  }
  return crc;
}

}  // namespace requant::mxnet

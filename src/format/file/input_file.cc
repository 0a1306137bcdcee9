#include "format/file/input_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "format/file/limits.h"
#include "format/file/text.h"

namespace requant {
namespace {

uint64_t SizeOfPlainFile(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) {
    Fail(ErrorKind::kFileAccess, "{}: cannot open it: {}. Check the path", path,
         SystemMessage(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    Fail(ErrorKind::kFileAccess, "{}: this is {}. Name a file", path,
         S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  return status.st_size;
}

}  // namespace

void ByteSource::Require(uint64_t count, uint64_t item_bytes) const {
  if (count > remaining() / item_bytes) {
    Refuse("it is cut off or damaged: it ends after {} bytes, but must hold more. Copy it again",
           size_);
  }
}

void ByteSource::Read(void* to, uint64_t bytes) {
  Require(bytes);
  if (bytes > 0) ReadBytes(to, bytes);
  position_ += bytes;
}

std::string ByteSource::ReadString(uint64_t bytes) {
  Require(bytes);
  std::string text(bytes, '\0');
  Read(text.data(), bytes);
  return text;
}

Tensor ByteSource::ReadTensor(DType dtype, const Shape& shape) {
  Require(ReadingFile(name_, [&] { return shape.size(); }), SizeOf(dtype));
  Tensor tensor = InFile(name_, [&] { return Tensor(dtype, shape); });
  Read(tensor.raw(), tensor.bytes());
  return tensor;
}

void ByteSource::Seek(uint64_t position) {
  if (position == position_) return;
  if (position > position_) Require(position - position_);
  MoveTo(position);
  position_ = position;
}

InputFile::InputFile(const std::string& path)
    : ByteSource(path, SizeOfPlainFile(path)), file_(std::fopen(path.c_str(), "rbe"), std::fclose) {
  if (!file_) {
    Fail(ErrorKind::kFileAccess, "{}: cannot open it: {}. Check its permissions", path,
         SystemMessage(errno));
  }
}

void InputFile::ReadBytes(void* to, uint64_t bytes) {
  if (std::fread(to, 1, bytes, file_.get()) == bytes) return;
  Fail(ErrorKind::kFileAccess, "{}: cannot read it: {}", name(),
       std::feof(file_.get()) != 0 ? "it shrank while it was read" : SystemMessage(errno));
}

void InputFile::MoveTo(uint64_t position) {
  if (fseeko(file_.get(), static_cast<off_t>(position), SEEK_SET) != 0) {
    Fail(ErrorKind::kFileAccess, "{}: cannot read it: {}", name(), SystemMessage(errno));
  }
}

std::string ReadStart(const std::string& path, uint64_t bytes) {
  InputFile file(path);
  return file.ReadString(std::min(bytes, file.remaining()));
}

std::string ReadText(const std::string& path) {
  InputFile file(path);
  if (file.remaining() > kMostTextBytes) {
    file.Refuse("a text file may have at most {} MiB. Check the path", kMostTextBytes >> 20);
  }
  std::string text = file.ReadString(file.remaining());
  if (text.find('\0') != std::string::npos) {
    file.Refuse("this is not UTF-8 text. If it is UTF-16 (\"Unicode\"), save it as UTF-8");
  }
  if (StartsWith(text, "\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

}  // namespace requant

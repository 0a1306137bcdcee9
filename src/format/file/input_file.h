#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <utility>

#include "requant/plugin/format.h"

namespace requant {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read without swapping bytes");

/// Bytes whose number is known, so that a header's claims can be checked before any allocation.
class ByteSource {
 public:
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  /// For messages.
  const std::string& name() const { return name_; }
  uint64_t position() const { return position_; }
  uint64_t remaining() const { return size_ - position_; }

  /// Throws unless `count` items of `item_bytes` each are left.
  void Require(uint64_t count, uint64_t item_bytes = 1) const;
  void Read(void* to, uint64_t bytes);
  template <class T>
  T Read() {
    T value;
    Read(&value, sizeof value);
    return value;
  }
  std::string ReadString(uint64_t bytes);
  Tensor ReadTensor(DType dtype, const Shape& shape);
  void Seek(uint64_t position);

  /// Throws that the contents are invalid, after the source's name.
  template <class... Args>
  [[noreturn]] void Refuse(fmt::string_view pattern, const Args&... args) const {
    Fail(ErrorKind::kInvalidFile, "{}: {}", name_, Format(pattern, args...));
  }

 protected:
  ByteSource(std::string name, uint64_t size) : name_(std::move(name)), size_(size) {}

 private:
  /// Both are called within bounds, and before position() changes.
  virtual void ReadBytes(void* to, uint64_t bytes) = 0;
  virtual void MoveTo(uint64_t position) = 0;

  std::string name_;
  uint64_t size_;
  uint64_t position_ = 0;
};

class InputFile final : public ByteSource {
 public:
  explicit InputFile(const std::string& path);

 private:
  void ReadBytes(void* to, uint64_t bytes) override;
  void MoveTo(uint64_t position) override;

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

/// The first bytes of a file, or all of a shorter one.
std::string ReadStart(const std::string& path, uint64_t bytes);

/// A UTF-8 file, without its byte-order mark.
std::string ReadText(const std::string& path);

/// Runs `action`, whose errors do not name the file, and puts its name in front of them.
template <class Action>
decltype(auto) InFile(const std::string& name, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    Fail(error.kind(), "{}: {}", name, error.what());
  }
}

/// InFile for reading, where an error of no other kind means that the file is invalid.
template <class Action>
decltype(auto) ReadingFile(const std::string& name, const Action& action) {
  return InFile(name,
                [&]() -> decltype(auto) { return WithErrorKind(ErrorKind::kInvalidFile, action); });
}

}  // namespace requant

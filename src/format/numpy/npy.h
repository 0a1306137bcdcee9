#pragma once

// NumPy's file for one array.

#include <memory>
#include <string>

#include "format/file/input_file.h"
#include "requant/tensor.h"

namespace requant {

struct NpyHeader {
  DType dtype = DType::kFloat32;
  Shape shape;
  bool big_endian = false;
  bool fortran_order = false;
};

/// Leaves `source` at the elements, and checks that exactly those follow.
NpyHeader ReadNpyHeader(ByteSource& source);

/// What precedes the elements of a row-major array. NumPy has no bfloat16.
std::string NpyHeaderBytes(DType dtype, const Shape& shape);

bool IsNpyFile(const std::string& path);

/// Gives row-major tensors in this machine's byte order, whatever the file's.
class NpyReader {
 public:
  explicit NpyReader(std::unique_ptr<ByteSource> source);

  const std::string& name() const { return source_->name(); }
  const Shape& shape() const { return header_.shape; }

  Tensor ReadAll();
  /// The next `count` entries of the first axis, which must have that many left.
  Tensor ReadSamples(int64_t count);

 private:
  Tensor ReadFortranSamples(const Shape& shape);
  void LoadWindow(int64_t at_least);

  std::unique_ptr<ByteSource> source_;
  NpyHeader header_;
  uint64_t data_start_;
  int64_t next_sample_ = 0;
  /// In Fortran order a sample is spread over the whole file, so each pass over it gathers many:
  /// those from `window_first_` up to `window_end_`, still in that order.
  Tensor window_;
  int64_t window_first_ = 0;
  int64_t window_end_ = 0;
};

}  // namespace requant

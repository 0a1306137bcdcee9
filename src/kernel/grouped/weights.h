#pragma once

// A matrix whose rows are cut into groups, each with a scale and a zero point: its grid. A weight
// is (code - zero point) * scale.
//
// Files hold the matrix as the kernels read it, so that it is in memory only once. This layout must
// therefore never change. A panel is 16 rows, and its codes are a list of lines:
//
//   | row 0: 4 bytes | row 1: 4 bytes | ... | row 15: 4 bytes |
//
// With 8 bits, the four bytes are four columns. With 4 bits, their low halves are four columns, and
// their high halves the next four. Zeros fill up the last panel and the last group.

#include <cstdint>
#include <cstring>
#include <vector>

#include "core/memory.h"
#include "requant/tensor.h"

namespace requant::kernel {

inline constexpr int64_t kGroupPanelRows = 16;
inline constexpr int64_t kGroupLineBytes = 64;
inline constexpr int kLeastGroup = 16;
inline constexpr int kLargestGroup = 256;

constexpr bool IsGroupSize(int64_t size) {
  return size >= kLeastGroup && size <= kLargestGroup && (size & (size - 1)) == 0;
}

/// How the 16 grids of a panel's group are stored.
enum class GridForm {
  /// A uint16 each: the exponent and first four fraction bits of a float32 scale, and then the top
  /// four bits of the zero point.
  kCompact,
  kScales,  ///< A float32 each. The zero point is the middle code, 8 or 128.
  kFull,    ///< 16 float32 scales, and then 16 float32 zero points.
};

/// From one scale that kCompact holds to the next, in the bits of a float32.
inline constexpr uint32_t kCompactScaleStep = 1U << 19;
inline constexpr int kCompactShift = 15;

template <class To, class From>
To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

struct GroupShape {
  int64_t rows = 0;
  int64_t cols = 0;
  int bits = 4;
  int group = 32;

  int64_t panels() const { return CeilDiv(rows, kGroupPanelRows); }
  /// In one row.
  int64_t groups() const { return CeilDiv<int64_t>(cols, group); }
  int64_t padded_cols() const { return groups() * group; }
  int64_t panel_bytes() const { return kGroupPanelRows * padded_cols() * bits / 8; }
  int middle_code() const { return 1 << (bits - 1); }

  Shape OfCodes() const { return {panels(), panel_bytes()}; }
  Shape OfGrids(GridForm form) const {
    return {panels(), groups(), kGroupPanelRows * (form == GridForm::kFull ? 2 : 1)};
  }
  bool operator==(const GroupShape& other) const {
    return rows == other.rows && cols == other.cols && bits == other.bits && group == other.group;
  }
};

constexpr DType TypeOfGrids(GridForm form) {
  return form == GridForm::kCompact ? DType::kUint16 : DType::kFloat32;
}

/// The matrix row by row, for those who make or convert it.
struct GroupedRows {
  explicit GroupedRows(const GroupShape& given);

  /// Adds `offset` to each of a row's codes, which may be signed.
  void SetCodes(int64_t row, const uint8_t* given, int offset);

  GroupShape shape;
  std::vector<uint8_t> codes;  ///< A byte for each of the padded columns.
  std::vector<float> scales;
  std::vector<float> zero_points;
};

/// Whether each code is from 0 to 15 once `offset` is added.
bool FitNibbles(const uint8_t* codes, int64_t count, int offset);
/// Gives each code a byte. `packed` has 1, 2 or 4 in a byte, from the low bits on.
void SpreadCodes(const uint8_t* packed, int bits, int64_t count, uint8_t* codes);

/// The matrix as it is stored.
struct GroupedWeights {
  struct Grid {
    float scale;
    float zero_point;
  };

  /// Takes the smallest form that holds the grids exactly.
  static GroupedWeights Pack(const GroupedRows& rows);
  GroupedRows Unpack() const;

  Grid GridAt(int64_t row, int64_t group) const;
  /// Writes a byte for each of the padded columns.
  void CodesOfRow(int64_t row, uint8_t* out) const;
  void DequantizeRow(int64_t row, float* out) const;

  GroupShape shape;
  GridForm form = GridForm::kCompact;
  Tensor codes;
  Tensor grids;
};

}  // namespace requant::kernel

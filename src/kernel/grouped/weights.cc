#include "kernel/grouped/weights.h"

#include <algorithm>
#include <array>
#include <optional>

#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

constexpr uint32_t kLowNibbles = 0x0F0F0F0F;

std::optional<uint16_t> CompactGrid(float scale, float zero_point, int bits) {
  const auto scale_bits = BitCast<uint32_t>(scale);
  const float top = zero_point / static_cast<float>(1 << (bits - 4));
  if (scale_bits % kCompactScaleStep != 0 || scale_bits >> 31 != 0 || !(top >= 0 && top <= 15) ||
      top != static_cast<float>(static_cast<int>(top))) {
    return std::nullopt;
  }
  return static_cast<uint16_t>(scale_bits >> kCompactShift | static_cast<uint32_t>(top));
}

GridForm SmallestForm(const GroupedRows& rows) {
  bool is_compact = true;
  bool is_centred = true;
  for (size_t i = 0; i < rows.scales.size(); ++i) {
    is_compact = is_compact && CompactGrid(rows.scales[i], rows.zero_points[i], rows.shape.bits);
    is_centred = is_centred && rows.zero_points[i] == static_cast<float>(rows.shape.middle_code());
  }
  if (is_compact) return GridForm::kCompact;
  return is_centred ? GridForm::kScales : GridForm::kFull;
}

/// Where a row's four bytes of the first line are.
uint8_t* FirstCodes(const GroupedWeights& weights, int64_t row) {
  return static_cast<uint8_t*>(weights.codes.raw()) +
         row / kGroupPanelRows * weights.shape.panel_bytes() + row % kGroupPanelRows * 4;
}

int64_t PlaceOfGrid(const GroupedWeights& weights, int64_t row, int64_t group) {
  const int64_t width = kGroupPanelRows * (weights.form == GridForm::kFull ? 2 : 1);
  return (row / kGroupPanelRows * weights.shape.groups() + group) * width + row % kGroupPanelRows;
}

void UnpackCodes(const uint8_t* line, int bits, int64_t count, uint8_t* out) {
  for (int64_t col = 0; col < count; col += 32 / bits, line += kGroupLineBytes) {
    uint32_t word = 0;
    std::memcpy(&word, line, 4);
    if (bits == 8) {
      std::memcpy(out + col, &word, 4);
    } else {
      const std::array halves{word & kLowNibbles, word >> 4 & kLowNibbles};
      std::memcpy(out + col, halves.data(), 8);
    }
  }
}

void PackRow(const GroupedRows& rows, int64_t row, const GroupedWeights& packed) {
  const GroupShape& shape = rows.shape;
  const int64_t cols = shape.padded_cols();
  const uint8_t* codes = &rows.codes[row * cols];
  uint8_t* line = FirstCodes(packed, row);
  for (int64_t col = 0; col < cols; col += 32 / shape.bits, line += kGroupLineBytes) {
    std::array<uint32_t, 2> halves{};
    std::memcpy(halves.data(), codes + col, 4);
    if (shape.bits == 4) std::memcpy(&halves[1], codes + col + 4, 4);
    const uint32_t word = halves[0] | halves[1] << 4;
    std::memcpy(line, &word, 4);
  }
  for (int64_t group = 0, groups = shape.groups(); group < groups; ++group) {
    const float scale = rows.scales[row * groups + group];
    const float zero_point = rows.zero_points[row * groups + group];
    const int64_t place = PlaceOfGrid(packed, row, group);
    if (packed.form == GridForm::kCompact) {
      static_cast<uint16_t*>(packed.grids.raw())[place] =
          CompactGrid(scale, zero_point, shape.bits).value_or(0);
      continue;
    }
    auto* values = static_cast<float*>(packed.grids.raw());
    values[place] = scale;
    if (packed.form == GridForm::kFull) values[place + kGroupPanelRows] = zero_point;
  }
}

}  // namespace

GroupedRows::GroupedRows(const GroupShape& given)
    : shape(given),
      codes(shape.rows * shape.padded_cols()),
      scales(shape.rows * shape.groups()),
      zero_points(scales.size(), static_cast<float>(shape.middle_code())) {}

void GroupedRows::SetCodes(int64_t row, const uint8_t* given, int offset) {
  std::transform(given, given + shape.cols, &codes[row * shape.padded_cols()],
                 [=](uint8_t code) { return static_cast<uint8_t>(code + offset); });
}

bool FitNibbles(const uint8_t* codes, int64_t count, int offset) {
  uint8_t all_bits = 0;
  for (int64_t i = 0; i < count; ++i) all_bits |= static_cast<uint8_t>(codes[i] + offset);
  return all_bits < 16;
}

void SpreadCodes(const uint8_t* packed, int bits, int64_t count, uint8_t* codes) {
  for (int64_t i = 0; i < count; ++i) {
    codes[i] = static_cast<uint8_t>(packed[i * bits >> 3] >> (i * bits & 7) & ((1 << bits) - 1));
  }
}

GroupedWeights GroupedWeights::Pack(const GroupedRows& rows) {
  const GroupShape& shape = rows.shape;
  const GridForm form = SmallestForm(rows);
  GroupedWeights packed{shape, form, Tensor(DType::kUint8, shape.OfCodes()),
                        Tensor(TypeOfGrids(form), shape.OfGrids(form))};
  std::memset(packed.codes.raw(), 0, packed.codes.bytes());
  std::memset(packed.grids.raw(), 0, packed.grids.bytes());
  ParallelFor(shape.rows, GrainFor(shape.cols), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) PackRow(rows, row, packed);
  });
  return packed;
}

GroupedRows GroupedWeights::Unpack() const {
  GroupedRows rows(shape);
  for (int64_t row = 0, groups = shape.groups(); row < shape.rows; ++row) {
    CodesOfRow(row, &rows.codes[row * shape.padded_cols()]);
    for (int64_t group = 0; group < groups; ++group) {
      const Grid grid = GridAt(row, group);
      rows.scales[row * groups + group] = grid.scale;
      rows.zero_points[row * groups + group] = grid.zero_point;
    }
  }
  return rows;
}

GroupedWeights::Grid GroupedWeights::GridAt(int64_t row, int64_t group) const {
  const int64_t place = PlaceOfGrid(*this, row, group);
  if (form == GridForm::kCompact) {
    const uint32_t word = static_cast<const uint16_t*>(grids.raw())[place];
    return {BitCast<float>((word & 0xFFF0) << kCompactShift),
            static_cast<float>((word & 15) << (shape.bits - 4))};
  }
  const auto* values = static_cast<const float*>(grids.raw());
  return {values[place], form == GridForm::kFull ? values[place + kGroupPanelRows]
                                                 : static_cast<float>(shape.middle_code())};
}

void GroupedWeights::CodesOfRow(int64_t row, uint8_t* out) const {
  UnpackCodes(FirstCodes(*this, row), shape.bits, shape.padded_cols(), out);
}

void GroupedWeights::DequantizeRow(int64_t row, float* out) const {
  std::array<uint8_t, kLargestGroup> unpacked;
  const int64_t group_bytes = kGroupPanelRows * shape.group * shape.bits / 8;
  for (int64_t group = 0; group < shape.groups(); ++group) {
    UnpackCodes(FirstCodes(*this, row) + group * group_bytes, shape.bits, shape.group,
                unpacked.data());
    const Grid grid = GridAt(row, group);
    const int64_t first = group * shape.group;
    const int64_t count = std::min<int64_t>(shape.group, shape.cols - first);
    for (int64_t i = 0; i < count; ++i) {
      out[first + i] = (static_cast<float>(unpacked[i]) - grid.zero_point) * grid.scale;
    }
  }
}

}  // namespace requant::kernel

// The one fast kernel for weights in groups. It is included once for each instruction set, inside a
// namespace that has these, and defines Multiply there:
//
//   REQUANT_GROUPED      the target attribute
//   Ints, Words, Floats  vectors of int32, uint32 and float. A lane is a row of weights.
//   kTileRows            how many rows of data share the unpacked codes
//   kUnrollsBlock        whether the loop's own instructions would hold the products up
//   LoadHalves           widens a uint16 for each lane
//   AddNibbles           adds each lane's four products to partial sums of up to eight steps
//   Complete             turns those into int32
//   AddBytes             adds each lane's four products of (code - kByteOffset) to int32 sums

inline constexpr int64_t kLanes = sizeof(Ints) / sizeof(int32_t);
inline constexpr int kVectors = kGroupPanelRows / kLanes;
/// One row of data leaves a core waiting for memory, unless it asks this far ahead.
inline constexpr uintptr_t kFetchDistance = 4096;

template <class Vector>
REQUANT_GROUPED inline Vector LoadVector(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

REQUANT_GROUPED inline Ints SpreadFour(const int8_t* data) {
  int32_t four_bytes = 0;
  std::memcpy(&four_bytes, data, sizeof(four_bytes));
  return Ints{} + four_bytes;
}

/// It may be past the end, which does no harm.
inline void FetchAhead(const void* now, uintptr_t distance) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(now) + distance));
}

/// The dot products of one block.
template <int kBits, int kBlock, int kRows>
REQUANT_GROUPED inline void DotsOfBlock(const uint8_t* lines, const int8_t* data, int64_t stride,
                                        Ints (&dots)[kRows][kVectors]) {
  constexpr int kStepsOfLine = 8 / kBits;
  constexpr int64_t kSteps = kUnrollsBlock ? kBlock / 4 : kStepsOfLine;
#pragma GCC unroll 1
  for (int64_t col = 0; col < kBlock; col += 4 * kSteps) {
#pragma GCC unroll 8
    for (int64_t step = 0; step < kSteps; ++step) {
      const uint8_t* line =
          lines + col * (kGroupPanelRows * kBits / 8) + step / kStepsOfLine * kGroupLineBytes;
      const bool is_first = step % kStepsOfLine == 0;
      if (is_first) FetchAhead(line, kFetchDistance);
      Ints codes[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        auto words = LoadVector<Words>(line + v * sizeof(Words));
        if constexpr (kBits == 4) words = (is_first ? words : words >> 4) & 0x0F0F0F0FU;
        codes[v] = reinterpret_cast<Ints>(words);
      }
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        const Ints four = SpreadFour(data + row * stride + col + 4 * step);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          Ints& dot = dots[row][v];
          dot = kBits == 4 ? AddNibbles(dot, codes[v], four) : AddBytes(dot, codes[v], four);
        }
      }
    }
  }
}

/// `grids` are those of one group of the panel.
template <int kBits>
REQUANT_GROUPED inline void LoadGrids(GridForm form, const std::byte* grids, int vector,
                                      Floats& scales, Floats& zero_points) {
  if (form == GridForm::kCompact) {
    const Ints words = LoadHalves(grids + vector * kLanes * sizeof(uint16_t));
    scales = reinterpret_cast<Floats>((words & 0xFFF0) << kCompactShift);
    zero_points = __builtin_convertvector((words & 15) << (kBits - 4), Floats);
    return;
  }
  scales = LoadVector<Floats>(grids + vector * sizeof(Floats));
  zero_points = form == GridForm::kFull
                    ? LoadVector<Floats>(grids + (kVectors + vector) * sizeof(Floats))
                    : Floats{} + static_cast<float>(1 << (kBits - 1));
}

template <int kBits, int kBlock, int kRows>
REQUANT_GROUPED __attribute__((flatten)) void MultiplyRows(const GroupedPanel& panel,
                                                           int64_t first_row) {
  const GroupShape& shape = panel.weights.shape;
  const GridForm form = panel.weights.form;
  const int64_t groups = panel.weights.grids.shape()[1];
  const int64_t cols = groups * shape.group;
  const int64_t row_blocks = cols / kBlock;
  const int64_t blocks_of_group = shape.group / kBlock;
  const int64_t grid_bytes = panel.weights.grids.shape()[2] * (form == GridForm::kCompact ? 2 : 4);
  constexpr int64_t kBlockBytes = kGroupPanelRows * kBlock * kBits / 8;
  const uint8_t* lines = static_cast<const uint8_t*>(panel.weights.codes.raw()) +
                         panel.index * row_blocks * kBlockBytes;
  const std::byte* grids =
      static_cast<const std::byte*>(panel.weights.grids.raw()) + panel.index * groups * grid_bytes;
  const int8_t* data = panel.data + first_row * cols;
  const DataBlock* blocks = panel.blocks + first_row * row_blocks;
  Floats sums[kRows][kVectors] = {};
  for (int64_t block = 0; block < row_blocks; ++block) {
    Ints dots[kRows][kVectors] = {};
    DotsOfBlock<kBits, kBlock>(lines + block * kBlockBytes, data + block * kBlock, cols, dots);
    FetchAhead(grids, kFetchDistance / 4);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      Floats scales;
      Floats zero_points;
      LoadGrids<kBits>(form, grids, v, scales, zero_points);
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        const DataBlock& rounded = blocks[row * row_blocks + block];
        const Ints dot = kBits == 4 ? Complete(dots[row][v])
                                    : dots[row][v] + kByteOffset * static_cast<int>(rounded.sum);
        sums[row][v] += (__builtin_convertvector(dot, Floats) - zero_points * rounded.sum) *
                        (scales * rounded.step);
      }
    }
    if (((block + 1) & (blocks_of_group - 1)) == 0) grids += grid_bytes;
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) {
    const Floats sum = sums[i / kVectors][i % kVectors];
    std::memcpy(panel.sums + first_row * kGroupPanelRows + i * kLanes, &sum, sizeof(sum));
  }
}

template <int kBits, int kBlock>
void MultiplyAllRows(const GroupedPanel& panel) {
  int64_t row = 0;
  for (; row + kTileRows <= panel.rows; row += kTileRows) {
    MultiplyRows<kBits, kBlock, kTileRows>(panel, row);
  }
  for (; row < panel.rows; ++row) MultiplyRows<kBits, kBlock, 1>(panel, row);
}

inline void Multiply(const GroupedPanel& panel) {
  const GroupShape& shape = panel.weights.shape;
  if (DataBlockSize(shape) == 16) {
    return shape.bits == 4 ? MultiplyAllRows<4, 16>(panel) : MultiplyAllRows<8, 16>(panel);
  }
  return shape.bits == 4 ? MultiplyAllRows<4, 32>(panel) : MultiplyAllRows<8, 32>(panel);
}

#undef REQUANT_GROUPED

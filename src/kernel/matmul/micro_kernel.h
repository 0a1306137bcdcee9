#pragma once

// The innermost loops of every integer matrix product. The driver, the tester and the benchmark all
// walk one table of them, so a new CPU takes one new file, and a line in that table.

#include <memory>
#include <vector>

#include "kernel/isa.h"
#include "kernel/matmul/panels.h"
#include "requant/tensor.h"

namespace requant::kernel {

struct Epilogue;
struct Filter;
struct SumBlock;

/// A faster way through one layer's panels, for the data that turns out to allow it.
class Shortcut {
 public:
  virtual ~Shortcut() = default;

  virtual const char* name() const = 0;
  /// Whether a look at a block of so many rows pays, for so many panels.
  virtual bool Pays(int64_t rows, int64_t panels) const = 0;
  virtual size_t RoomBytes() const = 0;
  /// Notes in `room` what it needs to know of the data side of `product`.
  virtual void Measure(const PanelProduct& product, std::byte* room) const = 0;
  /// As the kernel's own, with sums that are kSumBlockCols apart.
  virtual void Multiply(PanelProduct product, int64_t panels, const int32_t* weight_sums,
                        const std::byte* room) const = 0;
};

struct MicroKernel {
  const char* name;
  Isa needs;
  /// uint8 or int8 data meets int8 weights, and int16 data int16 weights.
  DType data;
  /// The panels follow one another, as do their starts and sums.
  void (*multiply)(const PanelProduct& product, int64_t panels);
  int64_t tile_rows;
  int64_t tile_panels = 1;
  /// The depth is padded to a multiple of so many steps.
  int64_t step_multiple = 1;
  /// So many steps of one channel lie together, ahead of the next channel's.
  int64_t joined_steps = 1;
  /// Whether it is exact, and worth taking, for these weights. Null if for all.
  bool (*suits)(const Filter& filter) = nullptr;
  /// It has not run on its own CPU in our tests, so each process tries it before it is used.
  bool is_on_trial = false;
  std::unique_ptr<Shortcut> (*make_shortcut)(const std::byte* panels, int64_t count,
                                             int64_t steps) = nullptr;
  /// Takes the place of `multiply` and of the epilogue's Finish, unless it returns false.
  using Finisher = bool (*)(const PanelProduct&, const Epilogue&, const SumBlock&);
  Finisher try_multiply_and_finish = nullptr;
};

/// All for this architecture, the fastest first. The CPU may lack what some need.
const std::vector<const MicroKernel*>& MicroKernels();

/// The first that `isa` includes, that suits the weights, and that has not failed its trial.
const MicroKernel& ChooseMicroKernel(const Filter& filter, Isa isa);

/// The first that `isa` includes for int16 data.
const MicroKernel& ChooseWideMicroKernel(Isa isa);

/// Whether `challenger` gives `holder`'s sums, in less time. They must read the same layout.
bool WinsTrial(const MicroKernel& challenger, const MicroKernel& holder);

namespace x86 {
extern const MicroKernel kAmx, kAvx512Vnni, kAvxVnni, kAvx512VnniWidened, kAvxVnniWidened, kPairs,
    kWidened;
}
namespace arm {
extern const MicroKernel kI8mm, kDotProduct;
}
namespace simd {
extern const MicroKernel kWidened;
}
namespace reference {
extern const MicroKernel kWidened;
}

}  // namespace requant::kernel

#pragma once

#include <string>
#include <vector>

namespace requant::kernel {

/// kPortable is what Highway makes of any CPU, such as NEON on Arm.
enum class Isa { kScalar, kPortable, kAvx2, kAvxVnni, kAvx512Vnni, kAmx, kDotProduct, kI8mm };

/// Whether code that needs `part` may run under `isa`. It is no rank: AVX-512 lacks AVX-VNNI.
constexpr bool Includes(Isa isa, Isa part) {
  if (isa == part) return true;
  switch (isa) {
    case Isa::kScalar:
      return false;
    case Isa::kPortable:
      return part == Isa::kScalar;
    case Isa::kAvx2:
    case Isa::kDotProduct:
      return Includes(Isa::kPortable, part);
    case Isa::kAvxVnni:
    case Isa::kAvx512Vnni:
      return Includes(Isa::kAvx2, part);
    case Isa::kAmx:
      return Includes(Isa::kAvx512Vnni, part);
    case Isa::kI8mm:
      return Includes(Isa::kDotProduct, part);
  }
  return false;
}

std::string ToString(Isa isa);

/// The instruction sets that this CPU runs, the best last.
std::vector<Isa> SupportedIsas();
bool CpuHas(Isa isa);

/// Reads a value of REQUANT_ISA, where the empty text means the best. Refuses what the CPU lacks.
Isa ChooseIsa(const std::string& name);

/// What REQUANT_ISA chooses, unless an IsaOverride lives.
Isa ActiveIsa();

/// Lets a test run the same code on several instruction sets. It holds for the whole process.
class IsaOverride {
 public:
  explicit IsaOverride(Isa isa);
  IsaOverride(const IsaOverride&) = delete;
  IsaOverride& operator=(const IsaOverride&) = delete;
  ~IsaOverride();

 private:
  Isa outer_;
};

}  // namespace requant::kernel

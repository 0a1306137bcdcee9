#pragma once

#include <string>
#include <vector>

namespace requant::kernel {

/// From the slowest to the fastest. kPortable is what Highway makes of any CPU, such as NEON on
/// Arm. All after kAvx2 include it.
enum class Isa { kScalar, kPortable, kAvx2, kAvxVnni, kAvx512Vnni, kAmx };

std::string ToString(Isa isa);

/// The instruction sets that this CPU runs, the best last.
std::vector<Isa> SupportedIsas();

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

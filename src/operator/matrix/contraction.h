#pragma once

// Sums of products in Einstein's notation, which dot, tensordot and gemm2 are cases of.

#include <string>
#include <vector>

#include "operator/common.h"

namespace requant {

/// A letter for each axis. Axes with the same letter run together, and are summed over unless the
/// result has it.
struct Contraction {
  std::vector<std::string> operands;
  std::string result;
  float factor = 1;
  /// Whether an extent of 1 is stretched to that of the other axes with its letter.
  bool broadcasts = false;
  /// MXNet's older operators give [1] where no axis is left.
  bool at_least_one_axis = false;

  /// From NumPy's notation, as in "...ij,jk->...ik". The letters are renamed to a, b, c...
  static Contraction Parse(const std::string& subscripts, const std::vector<int>& ranks);
};

using ContractionRule = Contraction (*)(const Node& node, const std::vector<int>& ranks);

/// For Op::family.
std::function<void(Op&)> Contracts(ContractionRule describe);

inline bool HasLetter(const std::string& letters, char letter) {
  return letters.find(letter) != std::string::npos;
}

}  // namespace requant

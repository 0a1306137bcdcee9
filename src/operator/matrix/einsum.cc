// einsum, and the products that are cases of it.

#include <algorithm>
#include <cctype>
#include <numeric>

#include "operator/matrix/contraction.h"

namespace requant {
namespace {

struct EinsumParam : dmlc::Parameter<EinsumParam> {
  int num_args;
  std::string subscripts;

  DMLC_DECLARE_PARAMETER(EinsumParam) {
    DMLC_DECLARE_FIELD(num_args).describe("The number of inputs.");
    DMLC_DECLARE_FIELD(subscripts).describe("As in 'ij,jk->ik'.");
  }
};
REQUANT_REGISTER_PARAMETER(EinsumParam);

struct TransposesParam : dmlc::Parameter<TransposesParam> {
  bool transpose_a;
  bool transpose_b;

  DMLC_DECLARE_PARAMETER(TransposesParam) {
    DMLC_DECLARE_FIELD(transpose_a).set_default(false).describe("Sums over lhs's rows instead.");
    DMLC_DECLARE_FIELD(transpose_b).set_default(false).describe("Sums over rhs's columns instead.");
  }
};
REQUANT_REGISTER_PARAMETER(TransposesParam);

struct GemmParam : dmlc::Parameter<GemmParam> {
  double alpha;
  int axis;

  DMLC_DECLARE_PARAMETER(GemmParam) {
    DMLC_DECLARE_FIELD(alpha).set_default(1).describe("A factor.");
    DMLC_DECLARE_FIELD(axis).set_default(-2).describe("That of the rows. Columns are the last.");
  }
};
REQUANT_REGISTER_PARAMETER(GemmParam);

struct SummedAxesParam : dmlc::Parameter<SummedAxesParam> {
  Shape a_axes_summed;
  Shape b_axes_summed;

  DMLC_DECLARE_PARAMETER(SummedAxesParam) {
    DMLC_DECLARE_FIELD(a_axes_summed).describe("Axes of lhs.");
    DMLC_DECLARE_FIELD(b_axes_summed).describe("Their partners in rhs.");
  }
};
REQUANT_REGISTER_PARAMETER(SummedAxesParam);

struct SummedCountParam : dmlc::Parameter<SummedCountParam> {
  int axes;

  DMLC_DECLARE_PARAMETER(SummedCountParam) {
    DMLC_DECLARE_FIELD(axes).set_range(0, Shape::kMaxRank).describe("How many axes are summed.");
  }
};
REQUANT_REGISTER_PARAMETER(SummedCountParam);

std::string Letters(char first, int count) {
  std::string letters(count, first);
  std::iota(letters.begin(), letters.end(), first);
  return letters;
}

int EinsumAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) Fail("an input with {} axes has no axis {}", rank, axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

/// The result has the other axes of lhs, and then those of rhs.
Contraction SumOver(const Shape& left, const Shape& right, const std::vector<int>& ranks) {
  if (left.rank() != right.rank()) Fail("the axes {} and {} do not pair up", left, right);
  std::string a = Letters('a', ranks[0]);
  std::string b = Letters(static_cast<char>('a' + ranks[0]), ranks[1]);
  for (int pair = 0; pair < left.rank(); ++pair) {
    const char letter = a[EinsumAxis(left[pair], ranks[0])];
    char& partner = b[EinsumAxis(right[pair], ranks[1])];
    if (HasLetter(b, letter) || HasLetter(a, partner)) Fail("an axis is summed twice");
    partner = letter;
  }
  std::string result;
  for (const char letter : a + b) {
    if (HasLetter(a, letter) != HasLetter(b, letter)) result += letter;
  }
  return {{a, b}, result};
}

Contraction Dot(const Node& node, const std::vector<int>& ranks) {
  const auto& param = node.param<TransposesParam>();
  Contraction dot = SumOver({param.transpose_a ? 0 : -1}, {param.transpose_b ? -1 : 0}, ranks);
  dot.at_least_one_axis = true;
  return dot;
}

Contraction NumpyDot(const Node& /*node*/, const std::vector<int>& ranks) {
  if (ranks[0] == 0 || ranks[1] == 0) return SumOver({}, {}, ranks);
  return SumOver({-1}, {ranks[1] == 1 ? 0 : -2}, ranks);
}

Contraction SumOverEnds(const Node& node, const std::vector<int>& ranks) {
  Shape left = Shape::Filled(node.param<SummedCountParam>().axes, 0);
  Shape right = left;
  std::iota(left.begin(), left.end(), -left.rank());
  std::iota(right.begin(), right.end(), 0);
  return SumOver(left, right, ranks);
}

Contraction Gemm(const Node& node, const std::vector<int>& ranks) {
  const auto& transposes = node.param<TransposesParam>();
  const auto& param = node.param<GemmParam>();
  const int rows = EinsumAxis(param.axis, ranks[0]);
  if (ranks[0] != ranks[1] || rows == ranks[0] - 1) {
    Fail("the inputs must have the same number of axes, and `axis` must not be the last");
  }
  const auto matrices = [&](const char* letters) {
    return Letters('a', ranks[0] - 2).insert(rows, 1, letters[0]) + letters[1];
  };
  return {{matrices(transposes.transpose_a ? "km" : "mk"),
           matrices(transposes.transpose_b ? "nk" : "kn")},
          matrices("mn"),
          static_cast<float>(param.alpha)};
}

/// Puts `stretch` for the dots of a term.
std::string WithoutDots(std::string term, const std::string& stretch) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!std::all_of(term.begin(), term.end(), [](unsigned char c) { return std::isalpha(c); })) {
    Fail("the subscripts may hold only letters, and '...' once in each term");
  }
  return dots == std::string::npos ? term : term.insert(dots, stretch);
}

}  // namespace

Contraction Contraction::Parse(const std::string& subscripts, const std::vector<int>& ranks) {
  std::string text = subscripts;
  text.erase(std::remove(text.begin(), text.end(), ' '), text.end());
  const size_t arrow = std::min(text.find("->"), text.size());
  if (std::count(text.data(), text.data() + arrow, ',') + 1 != static_cast<int>(ranks.size())) {
    Fail("'{}' must have a term for each of the {} inputs", subscripts, ranks.size());
  }
  // The axes that dots stand for get digits, counted from the last so that they broadcast.
  const auto digits = [](int count) { return Letters(static_cast<char>('9' - count), count); };
  Contraction parsed{{}, "", 1, true};
  parsed.operands.reserve(ranks.size());
  int longest = 0;
  std::string all;
  size_t start = 0;
  for (const int rank : ranks) {
    const std::string term = text.substr(start, std::min(text.find(',', start), arrow) - start);
    start += term.size() + 1;
    const int dotted = std::max(rank - static_cast<int>(WithoutDots(term, "").size()), 0);
    all += parsed.operands.emplace_back(WithoutDots(term, digits(dotted)));
    if (static_cast<int>(parsed.operands.back().size()) != rank) {
      Fail("the term '{}' does not fit an input with {} axes", term, rank);
    }
    longest = std::max(longest, dotted);
  }
  std::sort(all.begin(), all.end());
  if (arrow < text.size()) parsed.result = WithoutDots(text.substr(arrow + 2), digits(longest));
  std::string known;
  for (const char letter : all) {
    if (HasLetter(known, letter)) continue;
    known += letter;
    const bool stays = letter <= '9' || all.find(letter) == all.rfind(letter);
    if (arrow == text.size() && stays) parsed.result += letter;
  }
  if (known.size() > 'z' - 'a' + 1) Fail("'{}' has more than 26 letters", subscripts);
  for (const char letter : parsed.result) {
    if (!HasLetter(known, letter) || parsed.result.find(letter) != parsed.result.rfind(letter)) {
      Fail("the result of '{}' has '{}' twice, or no input has it", subscripts, letter);
    }
  }
  const auto rename = [&](std::string& term) {
    for (char& letter : term) letter = static_cast<char>('a' + known.find(letter));
  };
  std::for_each(parsed.operands.begin(), parsed.operands.end(), rename);
  rename(parsed.result);
  return parsed;
}

REQUANT_REGISTER_OP(_npi_einsum)
    .describe("A sum of products in Einstein's notation.")
    .params<EinsumParam>()
    .ignore_attrs({"optimize"})
    .inputs({"arg0", "arg1"},
            [](const Node& node) {
              return NumberedNames("arg", node.param<EinsumParam>().num_args);
            })
    .family(Contracts([](const Node& node, const std::vector<int>& ranks) {
      return Contraction::Parse(node.param<EinsumParam>().subscripts, ranks);
    }));

REQUANT_REGISTER_OP(dot)
    .describe("Sums products over the last axis of lhs and the first of rhs.")
    .inputs({"lhs", "rhs"})
    .params<TransposesParam>()
    .ignore_attrs({"forward_stype"})
    .family(Contracts(Dot));

REQUANT_REGISTER_OP(_np_dot)
    .describe("Sums products over the last axis of lhs and the last but one of rhs.")
    .alias({"_npi_dot"})
    .inputs({"lhs", "rhs"})
    .family(Contracts(NumpyDot));

REQUANT_REGISTER_OP(_npi_tensordot)
    .describe("Sums products over pairs of axes.")
    .inputs({"lhs", "rhs"})
    .params<SummedAxesParam>()
    .family(Contracts([](const Node& node, const std::vector<int>& ranks) {
      const auto& param = node.param<SummedAxesParam>();
      return SumOver(param.a_axes_summed, param.b_axes_summed, ranks);
    }));

REQUANT_REGISTER_OP(_npi_tensordot_int_axes)
    .describe("Sums products over the last axes of lhs and the first of rhs.")
    .inputs({"lhs", "rhs"})
    .params<SummedCountParam>()
    .family(Contracts(SumOverEnds));

REQUANT_REGISTER_OP(_linalg_gemm2)
    .describe("alpha times the products of matrices, one by one.")
    .alias({"linalg_gemm2"})
    .inputs({"A", "B"})
    .params<TransposesParam, GemmParam>()
    .family(Contracts(Gemm))
    .set_attr<FInferType>(FloatTypes);

}  // namespace requant
